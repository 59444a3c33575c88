"""chrF (Popović 2015) as sacrebleu defines it by default, for references and for reranking."""

from collections.abc import Sequence

import numpy as np

from hf_knn_diverse.metrics.inputs import Lists, Texts, paired
from hf_knn_diverse.metrics.measures import Measure, pooled, score
from hf_knn_diverse.metrics.ngrams import count_ngrams, ngram_totals, shared_ngrams

ORDER = 6
BETA = 2


def chrf(candidates: Texts, references: Texts) -> float:
    """The corpus chrF of the first candidates."""
    return _score("chrf", candidates, references)


def oracle_chrf(candidates: Texts, references: Texts) -> float:
    """The corpus chrF of each list's candidate with the highest sentence chrF."""
    return _score("oracle_chrf", candidates, references)


def worst_chrf(candidates: Texts, references: Texts) -> float:
    """The corpus chrF of each list's candidate with the lowest sentence chrF."""
    return _score("worst_chrf", candidates, references)


def mbr_chrf(texts: Sequence[str]) -> list[float]:
    """Each text's mean chrF against every text of the list, itself included. The highest is the consensus."""
    if not texts:
        return []
    characters = _without_spaces(texts)
    totals = ngram_totals(characters, ORDER)
    return _formula(_statistics(shared_ngrams(characters, ORDER), totals, totals)).mean(axis=1).tolist()


def chrf_measures(candidates: Lists, references: Lists) -> dict[str, Measure]:
    picks = []
    for texts, answers in zip(candidates, references, strict=True):
        statistics = _reference_statistics(texts, answers)
        kindest_reference = _formula(statistics).argmax(axis=1)
        statistics = statistics[np.arange(len(texts)), kindest_reference]
        scores = _formula(statistics)
        picks.append(statistics[[0, int(scores.argmax()), int(scores.argmin())]])
    names = ["chrf", "oracle_chrf", "worst_chrf"]
    return {name: pooled(rows, _formula) for name, rows in zip(names, np.stack(picks, axis=1), strict=True)}


def _reference_statistics(texts: list[str], references: list[str]) -> np.ndarray:
    n, characters = len(texts), _without_spaces(texts + references)
    shared = [
        np.minimum(counts[:n, None], counts[n:]).sum(axis=-1) for counts in count_ngrams(characters, ORDER)
    ]
    totals = ngram_totals(characters, ORDER)
    return _statistics(np.stack(shared, axis=-1), totals[:n], totals[n:])


def _without_spaces(texts: Sequence[str]) -> list[str]:
    return ["".join(text.split()) for text in texts]


def _statistics(
    shared: np.ndarray, hypothesis_totals: np.ndarray, reference_totals: np.ndarray
) -> np.ndarray:
    """(hypothesis, reference, order, 3): the n-grams that they share, and the n-grams of each."""
    counted = hypothesis_totals[:, None] * (reference_totals > 0)  # an order that the reference lacks is free
    return np.stack(np.broadcast_arrays(shared, counted, reference_totals), axis=-1)


def _formula(statistics: np.ndarray) -> np.ndarray:
    """The F-score of precision and recall, each averaged over the orders that both texts have."""
    shared, hypothesis, reference = np.moveaxis(statistics, -1, 0)
    orders = np.maximum(((hypothesis > 0) & (reference > 0)).sum(axis=-1), 1)
    precision = (shared / np.maximum(hypothesis, 1)).sum(axis=-1) / orders
    recall = (shared / np.maximum(reference, 1)).sum(axis=-1) / orders
    return 100 * ((1 + BETA**2) * precision * recall / np.maximum(BETA**2 * precision + recall, 1e-16))


def _score(name: str, candidates: Texts, references: Texts) -> float:
    lists, references = paired(candidates, references)
    return score(chrf_measures(lists, references)[name], len(lists))
