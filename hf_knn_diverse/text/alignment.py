"""Pairing the sentences of a stored paragraph by their lengths, after Gale and Church (1993)."""

import math

from hf_knn_diverse.text import Span
from hf_knn_diverse.text.placeholders import placeholders_match
from hf_knn_diverse.text.sentences import part_spans

_BEADS = {(1, 1): 0.0, (1, 2): 2.5, (2, 1): 2.5}  # sentences on each side, and the cost of that shape
_VARIANCE = 6.8  # of a translation's length, per character of its source
_MOST_COST = 4.0  # of a bead's lengths
_MOST_DRIFT = 3  # sentences that one side may run ahead, beyond the difference in their counts
_MOST_SENTENCES = 200


def aligned_sentences(
    source: str, target: str, source_lang: str, target_lang: str
) -> list[tuple[Span, Span]]:
    """Spans that translate each other and cover the pair. None for one sentence, or if in doubt."""
    sources = part_spans(source, source_lang)
    if not 1 < len(sources) <= _MOST_SENTENCES:
        return []
    if not target:
        return []
    targets = part_spans(target, target_lang)
    scale = len(source) / len(target)
    drift = abs(len(sources) - len(targets)) + _MOST_DRIFT
    best: dict[tuple[int, int], tuple[float, list[tuple[Span, Span]]]] = {(0, 0): (0.0, [])}
    for i in range(len(sources)):
        for j in range(max(i - drift, 0), i + drift + 1):
            if (i, j) not in best:
                continue
            total, beads = best.pop((i, j))
            for (ahead, behind), shape_cost in _BEADS.items():
                if i + ahead > len(sources) or j + behind > len(targets):
                    continue
                one, other = _joined(sources[i : i + ahead]), _joined(targets[j : j + behind])
                cost = _length_cost(one[1] - one[0], scale * (other[1] - other[0]))
                if cost > _MOST_COST or not placeholders_match(source[slice(*one)], target[slice(*other)]):
                    continue
                if total + cost + shape_cost < best.get((i + ahead, j + behind), (math.inf,))[0]:
                    best[i + ahead, j + behind] = total + cost + shape_cost, [*beads, (one, other)]
    _, beads = best.get((len(sources), len(targets)), (0.0, []))
    return beads if len(beads) > 1 else []


def _joined(spans: list[Span]) -> Span:
    return spans[0][0], spans[-1][1]


def _length_cost(one: float, other: float) -> float:
    """The negative log-likelihood of the difference, up to a constant."""
    return (one - other) ** 2 / (_VARIANCE * (one + other))
