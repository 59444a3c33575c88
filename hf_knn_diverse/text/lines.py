"""Telling the line breaks that end something from those of a sentence that was wrapped by hand."""

import itertools
import re

from hf_knn_diverse.text import Span
from hf_knn_diverse.text.lengths import WIDE_LETTER, length_of
from hf_knn_diverse.text.placeholders import masked

_BREAK = re.compile(r"(?<!\s)[^\S\r\n\t]*+[\r\n\t]\s*")  # with the space around it
_SINGLE_BREAK = re.compile(r"[^\S\r\n]*(?:\r\n?|\n)[^\S\r\n]*")
_SENTENCE_END = re.compile(r"[.!?…。！？](?:</\w+>|[\"'”’»«“)\]*])*$")
_OPEN_END = re.compile(r"[,、，]$|\b(?:a|an|and|are|as|be|by|for|from|is|not|of|or|that|the|to|with)$")
_ITEM = re.compile(r"[-*•+#|=>\\]|\w[.)]\s|\d+[.)]\s")
_FULL_LINE = 40  # letters; nobody wraps a line much sooner
_WIDE_JOINT = re.compile(rf"(?:{WIDE_LETTER.pattern}|[、，。])(?:{WIDE_LETTER.pattern})")


def line_spans(text: str) -> list[Span]:
    """Where each line lies that stands alone, and each field between tabs. `text` has no space around it."""
    breaks = list(_BREAK.finditer(text))
    edges = [0, *itertools.chain.from_iterable(each.span() for each in breaks), len(text)]
    spans = list(zip(edges[::2], edges[1::2], strict=True))
    merged, ends_a_sentence = spans[-1:], False
    for gap, (start, end), following in zip(breaks[::-1], spans[-2::-1], spans[::-1], strict=False):
        after = text[slice(*following)]
        if merged[-1] == following:
            ends_a_sentence = bool(_SENTENCE_END.search(after))
        if _SINGLE_BREAK.fullmatch(gap[0]) and _runs_on(text[start:end], after, ends_a_sentence):
            merged[-1] = start, merged[-1][1]
        else:
            merged.append((start, end))
    return merged[::-1]


def _runs_on(line: str, after: str, ends_a_sentence: bool) -> bool:
    """Whether a line's sentence goes on in the next. `ends_a_sentence` tells how that one finally ends."""
    if _SENTENCE_END.search(line) or line.endswith(tuple(":;：；>")) or _ITEM.match(after):
        return False
    if _OPEN_END.search(line) or (ends_a_sentence and _WIDE_JOINT.match(line[-1] + after[0])):
        return True
    is_full, goes_on = length_of(line) >= _FULL_LINE, after[0].islower()
    return (ends_a_sentence and (is_full or (goes_on and " " in line))) or (
        is_full and goes_on and "  " not in after
    )


def unwrapped(text: str) -> str:
    """On one line. Chinese and Japanese get no space where a break was."""

    def joint(gap: re.Match[str]) -> str:
        return "" if _WIDE_JOINT.match(text[gap.start() - 1] + text[gap.end() : gap.end() + 1]) else " "

    return _BREAK.sub(joint, text)


def wrapped_like(source: str, text: str) -> str:
    """`text` with the line breaks of `source`, at about the same shares of its length."""
    places = [
        each.span()
        for each in re.finditer(rf" +|(?<={WIDE_LETTER.pattern})(?={WIDE_LETTER.pattern})", masked(text))
    ]
    scale, wrapped, done, removed = len(text) / len(unwrapped(source)), "", 0, 0
    for gap in _BREAK.finditer(source):
        wanted, removed = (gap.start() - removed) * scale, removed + len(gap[0]) - 1
        if later := [place for place in places if place[0] > done]:
            start, end = min(later, key=lambda place: abs(place[0] - wanted))
            wrapped, done = wrapped + text[done:start] + gap[0], end
    return wrapped + text[done:]
