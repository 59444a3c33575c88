"""How good a candidate is expected to be: a logistic model of its chrF against a person's translation."""

import math
from collections.abc import Sequence
from itertools import pairwise

from rapidfuzz.distance import Indel

from hf_knn_diverse.results import Candidate, Match
from hf_knn_diverse.text import Pair
from hf_knn_diverse.text.words import WORD

# Fitted with t5-small on the dev sets of four corpora. A store refits them on its own pairs.
DEFAULT_COEFFICIENTS = (-0.95, -0.8, -1.07, 1.23, 0.96, 0.14, -0.01, -0.11)
_LEAST_COST, _MOST_COST = 0.02, 10.0  # nats for each token


class Evidence:
    """What a store shows of one source: its closest match, and the wording of some similar pairs."""

    def __init__(self, source: str, match: Match | None, similar: Sequence[Pair]) -> None:
        self._source, self._match = source, match
        targets = [_words(target) for _, target in similar] + ([_words(match.target)] if match else [])
        self._words = set().union(*targets)
        self._bigrams = set().union(*map(_bigrams, targets))

    def features(self, candidate: Candidate) -> list[float]:
        match, words = self._match, _words(candidate.text)
        similarity = match.similarity if match else 0.0
        return [
            1.0,
            math.log(_LEAST_COST + min(max(-candidate.score, 0), _MOST_COST)),
            similarity,
            similarity * Indel.normalized_similarity(candidate.text, match.target) if match else 0.0,
            sum(map(self._words.__contains__, words)) / max(len(words), 1),
            sum(map(self._bigrams.__contains__, _bigrams(words))) / (len(words) + 1),
            math.log1p(len(self._source)) - 4,
            float(any(candidate.faults)),
        ]

    def confidence(self, candidate: Candidate, coefficients: Sequence[float]) -> float | None:
        """None for a candidate without a score."""
        if candidate.stored:
            return 1.0
        if math.isnan(candidate.score):
            return None
        terms = zip(coefficients or DEFAULT_COEFFICIENTS, self.features(candidate), strict=True)
        return round(0.5 + math.tanh(sum(weight * feature for weight, feature in terms) / 2) / 2, 3)


def _words(text: str) -> list[str]:
    return WORD.findall(text.lower())


def _bigrams(words: list[str]) -> list[tuple[str, str]]:
    return list(pairwise(["", *words, ""]))
