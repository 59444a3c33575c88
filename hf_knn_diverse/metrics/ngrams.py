"""N-gram statistics for a whole list of texts at once, which is what makes DP and MBR fast."""

from collections.abc import Hashable, Iterator, Sequence

import numpy as np


def count_ngrams(sequences: Sequence[Sequence[Hashable]], max_order: int) -> Iterator[np.ndarray]:
    """For each order from 1, how often each sequence holds each n-gram: (sequences, distinct n-grams)."""
    ids: dict[Hashable, int] = {}
    symbols = np.array([ids.setdefault(symbol, len(ids)) for each in sequences for symbol in each], np.int64)
    lengths = np.array([len(each) for each in sequences])
    owners = np.repeat(np.arange(len(sequences)), lengths)
    ends = np.cumsum(lengths)[owners]
    starts, ngrams = np.arange(len(symbols)), np.zeros_like(symbols)
    for offset in range(max_order):
        # An n-gram's id comes from the id of its first n - 1 symbols and its last symbol.
        fits = starts + offset < ends[starts]
        starts = starts[fits]
        distinct, ngrams = np.unique(ngrams[fits] * len(ids) + symbols[starts + offset], return_inverse=True)
        shape = len(sequences), len(distinct)
        yield np.bincount(owners[starts] * shape[1] + ngrams, minlength=shape[0] * shape[1]).reshape(shape)


def shared_ngrams(sequences: Sequence[Sequence[Hashable]], max_order: int) -> np.ndarray:
    """Clipped matches between every two sequences: (sequences, sequences, orders)."""
    return np.stack([_sum_of_minima(counts) for counts in count_ngrams(sequences, max_order)], axis=-1)


def ngram_totals(sequences: Sequence[Sequence[Hashable]], max_order: int) -> np.ndarray:
    """How many n-grams each sequence has: (sequences, orders)."""
    return np.maximum(np.array([len(each) for each in sequences])[:, None] - np.arange(max_order), 0)


def _sum_of_minima(counts: np.ndarray) -> np.ndarray:
    """min(a, b) counts the k with a > k and b > k, so a column for each (n-gram, k) makes it one product."""
    most = counts.max(axis=0)
    ngram = np.repeat(np.arange(len(most)), most)
    k = np.arange(len(ngram)) - (np.cumsum(most) - most)[ngram]
    exceeds = (counts[:, ngram] > k).astype(np.float32)
    return (exceeds @ exceeds.T).astype(np.int64)
