"""How much the candidates of a list differ from each other."""

import numpy as np

from hf_knn_diverse.errors import UserError
from hf_knn_diverse.metrics.bleu_scores import (
    MATCHES,
    ORDER,
    REFERENCE_LENGTH,
    STATISTICS,
    TOTALS,
    bleu_formula,
)
from hf_knn_diverse.metrics.inputs import Lists, Texts, as_lists
from hf_knn_diverse.metrics.measures import Measure, mean, score
from hf_knn_diverse.metrics.ngrams import count_ngrams, ngram_totals, shared_ngrams
from hf_knn_diverse.metrics.tokenization import WordSplitter

_PAIRS_AT_ONCE = 50_000  # bounds memory, which would otherwise grow with sentences × N²


def dp(candidates: Texts, target_lang: str | None = None, tokenize: str | None = None) -> float:
    """The mean of 100 − BLEU(H_i against H_j) over i ≠ j, where H_n is the corpus of n-th candidates.

    If lists differ in length, (i, j) covers the sentences that have both, and is weighted by their number.
    NaN if no list has two candidates.
    """
    lists = as_lists(candidates)
    return score(dp_measure(lists, WordSplitter(lists, target_lang, tokenize)), len(lists))


def distinct_n(
    candidates: Texts, n: int = 2, target_lang: str | None = None, tokenize: str | None = None
) -> float:
    """The share of a list's word n-grams that are distinct, from 0 to 1, averaged over lists."""
    if n < 1:
        raise UserError(f"n must be at least 1, not {n}.")
    lists = as_lists(candidates)
    measures = distinct_n_measures(lists, WordSplitter(lists, target_lang, tokenize), n)
    return score(measures[f"distinct_{n}"], len(lists))


def distinct_candidates(candidates: Texts) -> float:
    """The mean number of different texts in a list."""
    lists = as_lists(candidates)
    return score(distinct_candidates_measure(lists), len(lists))


def dp_measure(candidates: Lists, split: WordSplitter) -> Measure:
    sizes = np.array([len(texts) for texts in candidates])
    n = sizes.max()
    i, j = np.nonzero(~np.eye(n, dtype=bool))

    def measure(weights: np.ndarray) -> np.ndarray:
        totals = np.zeros((len(weights), n, n, STATISTICS))
        for size in np.unique(sizes[sizes > 1]):
            sentences = np.flatnonzero(sizes == size)
            step = 1 + _PAIRS_AT_ONCE // size**2
            for chunk in np.split(sentences, range(step, len(sentences), step)):
                statistics = [_pairwise_statistics(candidates[sentence], split) for sentence in chunk]
                totals[:, :size, :size] += np.tensordot(weights[:, chunk], statistics, axes=1)
        coverage = (weights @ (sizes[:, None] > np.arange(n)))[:, np.maximum(i, j)]  # (samples, pairs)
        differences = 100 - np.array([bleu_formula(sample[i, j]) for sample in totals])
        with np.errstate(invalid="ignore"):
            return np.maximum((coverage * differences).sum(axis=1) / coverage.sum(axis=1), 0)

    return measure


def distinct_n_measures(candidates: Lists, split: WordSplitter, max_order: int = ORDER) -> dict[str, Measure]:
    shares = [
        [
            counts.shape[1] / counts.sum() if counts.size else np.nan
            for counts in count_ngrams([split(text) for text in texts], max_order)
        ]
        for texts in candidates
    ]
    return {f"distinct_{n}": mean(column) for n, column in enumerate(np.transpose(shares), 1)}


def distinct_candidates_measure(candidates: Lists) -> Measure:
    # A blank line is no list.
    return mean([len(set(texts)) if any(texts) else np.nan for texts in candidates])


def _pairwise_statistics(texts: list[str], split: WordSplitter) -> np.ndarray:
    """BLEU's statistics for each candidate against each other one: (hypothesis, reference, STATISTICS)."""
    words = [split(text) for text in texts]
    totals = ngram_totals(words, ORDER)
    statistics = np.empty((len(texts), len(texts), STATISTICS))
    statistics[..., MATCHES] = shared_ngrams(words, ORDER)
    statistics[..., TOTALS] = totals[:, None]
    statistics[..., REFERENCE_LENGTH] = totals[:, 0]
    return statistics
