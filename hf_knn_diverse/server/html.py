"""Translating HTML: the runs of text between block tags, with their inline tags as placeholders."""

import html
import itertools
import re
from collections.abc import Sequence

from hf_knn_diverse.text.placeholders import PLACEHOLDER, placeholders_match
from hf_knn_diverse.text.sentences import has_words

_TAG = r"""</?[A-Za-z](?:[^<>"']++|"[^"]*+"|'[^']*+')*+>"""
_INLINE = (
    "a|abbr|b|bdi|bdo|cite|code|del|dfn|em|font|i|img|ins|kbd|mark|q|s|samp|small|span|strong|sub|sup|time|u|"
    "var|wbr"
)
_UNTRANSLATED = (
    r"""<(?P<name>[A-Za-z]\w*)\b[^<>]*\b(?:translate=["']?no|notranslate)\b[^<>]*>.*?(?:</(?P=name)>|\Z)"""
)
_CODE = r"<(?P<code>script|style|pre|textarea|svg|math|code|kbd|samp)\b.*?(?:</(?P=code)\s*>|\Z)"
_MARKUP = re.compile(
    rf"<!--.*?(?:-->|\Z)|<[!?][^<>]*>|{_UNTRANSLATED}|{_CODE}|{_TAG}", re.DOTALL | re.IGNORECASE
)
_IS_INLINE = re.compile(rf"</?(?:{_INLINE})\b", re.IGNORECASE)
_ENTITY = re.compile(r"&(?!lt;|gt;)#?\w+;")


class HtmlText:
    """Its `texts` are to be translated. All markup comes back as it was, and no translation adds any."""

    def __init__(self, page: str) -> None:
        self._blocks, self._runs = [""], [""]  # they alternate
        self._hidden: dict[str, str] = {}  # markup that is no placeholder, by the tag that stands for it
        names = (name for number in itertools.count(1) if (name := f"<x{number}/>") not in page)
        done = 0
        for found in _MARKUP.finditer(page):
            self._runs[-1] += _plain(page[done : found.start()])
            done, markup = found.end(), found[0]
            if not _IS_INLINE.match(markup):
                self._blocks.append(markup)
                self._runs.append("")
                continue
            name = markup if PLACEHOLDER.fullmatch(markup) and "\n" not in markup else next(names)
            self._hidden[name] = markup
            self._runs[-1] += name
        self._runs[-1] += _plain(page[done:])
        self.texts = list(filter(has_words, self._runs))

    def joined(self, translations: Sequence[str]) -> str:
        new = {
            old: text
            for old, text in zip(self.texts, translations, strict=True)
            if placeholders_match(old, text)
        }
        known = "|".join([*map(re.escape, sorted(self._hidden, key=len, reverse=True)), "&[lg]t;", "[&<>]"])
        runs = (re.sub(known, self._as_html, new.get(run, run)) for run in self._runs)
        return "".join(block + run for block, run in zip(self._blocks, runs, strict=True))

    def _as_html(self, found: re.Match[str]) -> str:
        return self._hidden.get(found[0], html.escape(found[0]) if len(found[0]) == 1 else found[0])


def _plain(text: str) -> str:
    """With characters in place of entities, but for `<` and `>`, which could be taken for a tag."""

    def character(entity: re.Match[str]) -> str:
        return html.unescape(entity[0]).replace("<", "&lt;").replace(">", "&gt;")

    return re.sub(r"[ \t\r\n]+", " ", _ENTITY.sub(character, text))
