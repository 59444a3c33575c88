"""Translating a document's entries, with their line breaks and margins kept."""

import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from hf_knn_diverse.files.limits import check_segment
from hf_knn_diverse.results import Translation
from hf_knn_diverse.text.placeholders import placeholders_match
from hf_knn_diverse.text.sentences import has_words
from hf_knn_diverse.text.words import one_line

Translate = Callable[[list[str]], Iterable[Translation]]

_LINE = re.compile(r"(\S(?:[^\r\n]*\S)?)")  # without the space around it
_CONTROL = re.compile("[\0-\b\v-\x1f\ufffe\uffff]")  # XML cannot hold these


def draft(texts: Sequence[str], translate: Translate, path: Path) -> list[list[str]]:
    """The usable translations of each text, best first, and perhaps none. Each line is translated apart."""
    for number, text in enumerate(texts, 1):
        check_segment(text, path, number)
    pieces = [_LINE.split(text) for text in texts]  # space, line, space, ..., space
    lines = list(dict.fromkeys(line for each in pieces for line in each[1::2] if has_words(line)))
    translations = translate(lines) if lines else []
    options = {line: _usable(line, result) for line, result in zip(lines, translations, strict=True)}
    return [
        _assemble(text, [options.get(piece, [piece]) for piece in each])
        for text, each in zip(texts, pieces, strict=True)
    ]


def _usable(line: str, translation: Translation) -> list[str]:
    texts = (one_line(each.text).strip() for each in translation.candidates if not each.truncated)
    allowed = set(_CONTROL.findall(line))
    return [
        text
        for text in texts
        if text and placeholders_match(line, text) and allowed.issuperset(_CONTROL.findall(text))
    ]


def _assemble(source: str, options: list[list[str]]) -> list[str]:
    """The n-th translation takes each piece's n-th option, or its best if it has too few."""
    if not all(options):
        return []
    ranks = range(max(map(len, options)))
    texts = ("".join(each[rank if rank < len(each) else 0] for each in options) for rank in ranks)
    return [text for text in dict.fromkeys(texts) if placeholders_match(source, text)]
