"""Translating a document's entries, and choosing the candidates that are safe to write."""

import math
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from hf_knn_diverse.files.limits import with_length_checked
from hf_knn_diverse.files.reading import ENCODING
from hf_knn_diverse.results import Candidate, Match, Translation
from hf_knn_diverse.text.accelerators import mark_used_in
from hf_knn_diverse.text.sentences import has_words
from hf_knn_diverse.text.source_text import SourceText, facts_of, with_margins_of

Translate = Callable[[list[str]], Iterable[Translation]]
Accept = Callable[[Candidate], bool]

ORIGIN = "knn-diverse"  # signs our notes in a file
CONTROL = re.compile("[\0-\b\v\f\x0e-\x1f\ufffe\uffff]")  # XML cannot hold these


@dataclass(frozen=True)
class Filling:
    """What each format's `fill` is asked."""

    path: Path
    translate: Translate = lambda _: []
    source_lang: str | None = None
    target_lang: str | None = None
    refill_fuzzy: bool = False
    encoding: str = ENCODING  # of a text file that is not plainly Unicode


class Outcome(NamedTuple):
    """What became of an untranslated entry."""

    place: str  # where a person finds it, such as "line 12"
    translation: Translation  # with the candidates as they were written, or an error


def draft(sources: Sequence[tuple[str, Accept]], translate: Translate) -> list[Translation]:
    """For each whole entry, the complete candidates that its format accepts, or else an error."""
    mark = mark_used_in([text for text, _ in sources])
    texts = [SourceText(text, facts_of(text)._replace(accelerator_mark=mark)) for text, _ in sources]
    distinct = {(text, facts_of(text)): with_length_checked(text) for text in texts}
    results = dict(zip(distinct, translate(list(distinct.values())) if distinct else [], strict=True))
    pairs = zip(texts, sources, strict=True)
    return [_usable(text, results[text, facts_of(text)], accept) for text, (_, accept) in pairs]


def review_note(translation: Translation) -> str | None:
    """Such as `near match (86%), confidence 0.74, flags: number`. None if the translator tells nothing."""
    first, kind = translation.candidates[0], translation.kind
    if kind == "exact":
        return "exact match"
    if first.confidence is None:
        return None
    origin = f"near match ({percent(translation.match)}%)" if translation.match and kind == "near" else "new"
    flags = f", flags: {' '.join(first.flags)}" if first.flags else ""
    return f"{origin}, confidence {first.confidence:.2f}{flags}"


def percent(match: Match) -> int:
    return math.floor(100 * match.similarity + 1e-9)


def _usable(source: str, translation: Translation, accept: Accept) -> Translation:
    allowed, candidates = set(CONTROL.findall(source)), translation.candidates
    if not has_words(source) and not translation.error:  # a translator may invent some
        candidates = [each for each in candidates if each.stored and accept(each)] or [Candidate(source, 0.0)]
    usable: dict[str, Candidate] = {}
    for each in candidates:
        is_whole = (each.text.strip() or not source) and not each.truncated
        if is_whole and accept(each) and (each.stored or allowed.issuperset(CONTROL.findall(each.text))):
            usable.setdefault(text := _with_margins(source, each), replace(each, text=text))
    if usable and not translation.error:
        return replace(translation, candidates=list(usable.values()))
    error = translation.error or "has no candidate that is complete and keeps its placeholders."
    return Translation.failed(str(source), error)


def _with_margins(source: str, candidate: Candidate) -> str:
    """A stored translation keeps its own, unless a line break at either end differs, as gettext forbids."""
    own, like_source = candidate.text, with_margins_of(source, candidate.text)
    agrees = all((own[end] == "\n") == (like_source[end] == "\n") for end in (0, -1) if own)
    return own if candidate.stored and agrees else like_source
