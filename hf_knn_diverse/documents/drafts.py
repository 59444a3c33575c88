"""Translating a document's entries, and choosing the candidates that are safe to write."""

import re
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from hf_knn_diverse.files.limits import with_length_checked
from hf_knn_diverse.results import Candidate, Translation
from hf_knn_diverse.text.sentences import has_words
from hf_knn_diverse.text.source_text import facts_of, with_margins_of

Translate = Callable[[list[str]], Iterable[Translation]]
Accept = Callable[[Candidate], bool]

_CONTROL = re.compile("[\0-\b\v\f\x0e-\x1f\ufffe\uffff]")  # XML cannot hold these


class Drafts(NamedTuple):
    texts: list[str]  # best first
    error: str | None  # why there are none


class Outcome(NamedTuple):
    """What became of an untranslated entry."""

    place: str  # where a person finds it, such as "line 12"
    error: str | None


def draft(sources: Sequence[tuple[str, Accept]], translate: Translate) -> list[Drafts]:
    """For each whole entry, the complete candidates that its format accepts."""
    distinct = {(text, facts_of(text)): with_length_checked(text) for text, _ in sources}
    results = dict(zip(distinct, translate(list(distinct.values())) if distinct else [], strict=True))
    return [_usable(text, results[text, facts_of(text)], accept) for text, accept in sources]


def _usable(source: str, translation: Translation, accept: Accept) -> Drafts:
    allowed, candidates = set(_CONTROL.findall(source)), translation.candidates
    if not has_words(source) and not translation.error:  # a translator may invent some
        candidates = [each for each in candidates if each.stored and accept(each)] or [Candidate(source, 0.0)]
    texts = [
        _with_margins(source, each)
        for each in candidates
        if (each.text.strip() or not source) and not each.truncated and accept(each)
        if each.stored or allowed.issuperset(_CONTROL.findall(each.text))
    ]
    error = translation.error or "has no candidate that is complete and keeps its placeholders."
    return Drafts(list(dict.fromkeys(texts)), None if texts else error)


def _with_margins(source: str, candidate: Candidate) -> str:
    """A stored translation keeps its own, unless a line break at either end differs, as gettext forbids."""
    own, like_source = candidate.text, with_margins_of(source, candidate.text)
    agrees = all((own[end] == "\n") == (like_source[end] == "\n") for end in (0, -1) if own)
    return own if candidate.stored and agrees else like_source
