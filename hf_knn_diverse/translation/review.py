"""What a reviewer is told of a translation: its closest match, and each candidate's confidence."""

from collections.abc import Sequence
from dataclasses import replace

from rapidfuzz.distance import Levenshtein

from hf_knn_diverse.checks.confidence import Evidence
from hf_knn_diverse.results import Match, Translation
from hf_knn_diverse.text import Pair
from hf_knn_diverse.text.source_text import normalized
from hf_knn_diverse.translation.stores import Store

_LEAST_SIMILARITY = 0.3  # unrelated sentences reach that


def reviewed(translations: Sequence[Translation], store: Store | None = None) -> list[Translation]:
    """The match is among the pairs that supplied the neighbours, and those that share the words."""
    sources = [normalized(each.source).strip() for each in translations]
    wanted = [x for x, each in zip(sources, translations, strict=True) if x and not each.candidates[0].stored]
    alike = dict(zip(wanted, store.pairs_like(wanted), strict=True)) if store else {}
    coefficients = store.confidence_coefficients if store else ()

    def review(source: str, translation: Translation) -> Translation:
        if translation.error or not source:
            return translation
        first, pairs = translation.candidates[0], [*alike.get(source, ()), *translation.related]
        match = Match(source, first.text.strip(), 1.0) if first.stored else _closest(source, pairs)
        evidence = Evidence(source, match, alike.get(source, ()))
        candidates = [
            replace(each, confidence=evidence.confidence(each, coefficients))
            for each in translation.candidates
        ]
        return replace(translation, candidates=candidates, match=match, related=())

    return list(map(review, sources, translations, strict=True))


def _closest(source: str, pairs: Sequence[Pair]) -> Match | None:
    matches = (Match(*pair, round(Levenshtein.normalized_similarity(source, pair[0]), 3)) for pair in pairs)
    close = (each for each in matches if each.similarity >= _LEAST_SIMILARITY)
    return max(close, key=lambda each: each.similarity, default=None)
