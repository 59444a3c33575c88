"""Carrying XLIFF's inline codes through a translation, as tags that a decoder keeps."""

import copy
import itertools
import re
from collections import Counter

from lxml import etree

from hf_knn_diverse.documents.markup import Element, is_protected, name_of, walk
from hf_knn_diverse.text.tags import are_nested

_SPAN = "protected-span"  # our own wrapper, which never reaches a file
_PAIR_ENDS = {"bpt", "ept", "bx", "ex", "sc", "ec", "sm", "em"}


class TaggedText:
    """A source segment as text in which `<x1>`, `</x1>` and `<x2/>` stand for its inline elements."""

    def __init__(self, source: Element) -> None:
        parts = list(walk(_with_marked_spans_wrapped(source), protect=True))
        words = "".join(part for part in parts if isinstance(part, str))
        name = next("x" * n for n in itertools.count(1) if not re.search(f"</?{'x' * n}\\d", words))
        self._tag = re.compile(f"(</?{name}\\d+/?>)")
        self._codes: dict[str, tuple[str, Element]] = {}  # in the source's order

        keys = [None if isinstance(part, str) else _pairing_key(part[1]) for part in parts]
        uses = Counter(keys)
        numbers: dict[object, int] = {}
        pieces = []
        for part, key in zip(parts, keys, strict=True):
            if isinstance(part, str):
                pieces.append(part)
                continue
            is_pair = uses[key] == 2
            closes = is_pair and key in numbers
            number = numbers.setdefault(key if is_pair else part, len(numbers) + 1)
            pieces.append(f"<{'/' * closes}{name}{number}{'/' * (not is_pair)}>")
            self._codes[pieces[-1]] = part

        # A pair around the whole segment cannot move, so the model need not see it.
        self._before, self.text, self._after = "", "".join(pieces), ""
        while around := re.fullmatch(f"(\\s*<({name}\\d+)>)(.*)(</\\2>\\s*)", self.text, re.DOTALL):
            self._before, self.text, self._after = (
                self._before + around[1],
                around[3],
                around[4] + self._after,
            )

    def write(self, translation: str, target: Element) -> None:
        """Replace a target's content by a translation of `text`, with the source's codes for its tags."""
        pieces = self._tag.split(self._before + translation + self._after)
        texts, tags = pieces[::2], pieces[1::2]
        del target[:]
        target.text = texts[0]
        parent = target
        # Pairs that the model crossed or reversed go back to the source's order.
        for tag, text in zip(tags if are_nested(tags) else self._codes, texts[1:], strict=True):
            event, code = self._codes[tag]
            if event == "start":
                parent.append(parent.makeelement(code.tag, code.attrib))
                parent = parent[-1]
                parent.text = text
                continue
            if event == "end":
                parent = parent.getparent()
            else:
                parent.append(copy.deepcopy(code))
            parent[-1].tail = text
        etree.strip_tags(target, _SPAN)

    def without_tags(self, translation: str) -> str:
        """The translation with the text of its protected spans, and no codes."""

        def text_of(tag: re.Match[str]) -> str:
            event, code = self._codes[tag[0]]
            return "".join(code.itertext()) if event == "code" and name_of(code) in (_SPAN, "mrk") else ""

        return self._tag.sub(text_of, translation)


def _with_marked_spans_wrapped(source: Element) -> Element:
    """XLIFF 2 may protect the text between two empty markers, `sm` and `em`. That becomes one element."""
    if not any(map(is_protected, source.iter("{*}sm"))):
        return source
    source = copy.deepcopy(source)
    for start in filter(is_protected, list(source.iter("{*}sm"))):
        following = list(start.itersiblings())
        ends = [each.get("startRef") == start.get("id") and name_of(each) == "em" for each in following]
        span = etree.Element(_SPAN)
        start.addprevious(span)
        span.extend([start, *(following[: ends.index(True) + 1] if any(ends) else following)])
        if any(ends):
            span.tail, span[-1].tail = span[-1].tail, None
    return source


def _pairing_key(code: Element) -> object:
    """What both ends of a pair share: the wrapper itself, or the id of a `bpt` and its `ept`."""
    if name_of(code) in _PAIR_ENDS:
        return code.get("rid") or code.get("startRef") or code.get("id") or code
    return code


def phrase_tags_are_nested(text: str) -> bool:
    """Phrase keeps its pairs in the text, as `{1>` and `<1}`."""
    found = re.findall(r"\{(\w+)>|<(\w+)\}", text.replace("^", "_"))
    return are_nested([f"<{opens}>" if opens else f"</{closes}>" for opens, closes in found])
