"""A dictionary of whole words, from word alignments (IBM Model 1, in both directions)."""

import re
from collections.abc import Mapping, Sequence

import numpy as np

from hf_knn_diverse.text import Pair
from hf_knn_diverse.text.placeholders import masked

WORD = re.compile(r"\b[^\W\d_]+\b")
MOST_WORDS = 40  # of a pair that is aligned
ITERATIONS = 6
UNALIGNED = 0.002  # the weight of translating no word, against a word's probability
DIAGONAL = 2.0  # how strongly words are expected at the same relative place
SMOOTHING = 0.5  # added to each word's count, or a rare one would collect all that is unexplained
FUNCTION_WORD_COUNT = 8  # a word this common, with no steady translation, is left out of the gloss


def build_dictionary(pairs: Sequence[Pair], known: Mapping[str, str], min_share: float) -> dict[str, str]:
    """`known`, with each source word's most frequent translation if that has `min_share` of its uses.

    A known entry counts as one more pair, so it guides the alignment of a rare word.
    """
    rows = [[WORD.findall(masked(text)) for text in pair] for pair in pairs]
    rows = [row for row in rows if all(0 < len(side) <= MOST_WORDS for side in row)]
    if not rows:
        return dict(known)
    in_corpus = dict.fromkeys(word for source, _ in rows for word in source)
    rows += [[[word], known[word].split()] for word in in_corpus if known.get(word)]
    sources, targets = (
        np.unique([word for row in rows for word in row[side]], return_inverse=True) for side in (0, 1)
    )
    *places, closeness = _links(*(np.array([len(row[side]) for row in rows]) for side in (0, 1)))
    words = [side[1][its] for side, its in zip((sources, targets), places, strict=True)]
    couples, couple_of = np.unique(words[0] * len(targets[0]) + words[1], return_inverse=True)
    source_of, target_of = np.divmod(couples, len(targets[0]))

    # Each direction learns from the links on which both agree (Liang et al. 2006).
    counts = np.bincount(couple_of, closeness)
    for _ in range(ITERATIONS):
        agreement = np.ones(len(couple_of))
        for given, chooser in ((source_of, places[1]), (target_of, places[0])):
            weights = (counts / (np.bincount(given, counts) + SMOOTHING)[given])[couple_of] * closeness
            agreement *= weights / (np.bincount(chooser, weights) + UNALIGNED)[chooser]
        counts = np.bincount(couple_of, np.sqrt(agreement))

    uses, dictionary = np.bincount(sources[1]), dict(known)
    dictionary |= dict.fromkeys(sources[0][uses >= FUNCTION_WORD_COUNT].tolist(), "")
    steady = np.flatnonzero(counts >= min_share * uses[source_of])
    steady = steady[counts[steady].argsort()]  # the last of a word wins
    return dictionary | dict(
        zip(sources[0][source_of[steady]].tolist(), targets[0][target_of[steady]].tolist(), strict=True)
    )


def _links(
    source_lengths: np.ndarray, target_lengths: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each source word with each target word of its pair: their places in the corpus, and their closeness."""
    sizes = source_lengths * target_lengths
    pair = np.arange(len(sizes)).repeat(sizes)
    left, right = np.divmod(np.arange(sizes.sum()) - (sizes.cumsum() - sizes)[pair], target_lengths[pair])
    distance = np.abs((left + 0.5) / source_lengths[pair] - (right + 0.5) / target_lengths[pair])
    source_starts, target_starts = (
        lengths.cumsum() - lengths for lengths in (source_lengths, target_lengths)
    )
    return source_starts[pair] + left, target_starts[pair] + right, np.exp(-DIAGONAL * distance)
