"""The oracles: which edits turn a hypothesis into its reference.

Each returns an alignment, (batch, hypothesis length): the reference position that each slot
should hold, or DELETE. Reference positions that no slot holds have to be inserted.
"""

import numpy as np

from .sequences_editor import DELETE, Origin, Sequences

FORBIDDEN = 3  # a substitution that costs more than a deletion and an insertion


def paper_oracle(hypothesis: Sequences, reference: Sequences) -> tuple[np.ndarray, np.ndarray]:
    """The alignment and the reposition labels of Xu and Carpuat (2021).

    A slot may be substituted only by a token that the hypothesis holds somewhere.
    """
    equal = _equal(hypothesis, reference)
    available = equal.any(1, keepdims=True)
    alignment = _align(hypothesis, reference, np.where(equal, 0, np.where(available, 1, FORBIDDEN)))
    rows = np.arange(len(reference))[:, None]
    in_place = reference.ids[rows, alignment] == hypothesis.ids
    positions = np.where(in_place, hypothesis.slots, equal.argmax(1)[rows, alignment])
    return alignment, np.where(alignment == DELETE, DELETE, positions)


def moving_oracle(hypothesis: Sequences, reference: Sequences) -> np.ndarray:
    """Keep a longest common subsequence, and move any other draft token that the reference still lacks."""
    equal = _equal(hypothesis, reference)
    match_cost = -hypothesis.is_term[:, :, None].astype(np.int8)  # a constraint wins over a copy of it
    alignment = _align(hypothesis, reference, np.where(equal, match_cost, np.int8(FORBIDDEN)))
    spare = (alignment == DELETE) & (hypothesis.origins != Origin.MODEL)
    pairs = equal & spare[:, :, None] & missing_tokens(alignment, reference)[:, None, :]
    # A token's nth spare copy goes to its nth vacancy.
    pairs &= pairs.cumsum(1, dtype=np.int16) == pairs.cumsum(2, dtype=np.int16)
    return np.where(pairs.any(2), pairs.argmax(2), alignment)


def missing_tokens(alignment: np.ndarray, reference: Sequences) -> np.ndarray:
    """(batch, reference length): the tokens to insert."""
    missing = reference.mask.copy()
    aligned = alignment != DELETE
    missing[aligned.nonzero()[0], alignment[aligned]] = False
    return missing


def gap_counts(alignment: np.ndarray) -> np.ndarray:
    """(batch, hypothesis length - 1): how many tokens each gap lacks, for an alignment that moves nothing."""
    return (np.diff(np.maximum.accumulate(alignment, 1)) - 1).clip(min=0)


def _equal(hypothesis: Sequences, reference: Sequences) -> np.ndarray:
    return hypothesis.ids[:, :, None] == reference.ids[:, None, :]


def _align(hypothesis: Sequences, reference: Sequences, substitution: np.ndarray) -> np.ndarray:
    """The cheapest alignment, given (batch, hypothesis length, reference length) substitution costs.

    Insertion and deletion cost 1. Traced from the end, ties go to insertion, then to deletion.
    """
    batch, height, width = substitution.shape
    diagonal = np.ascontiguousarray(substitution.transpose(1, 2, 0), np.int16) - 1
    # cost[i, j] + j is the distance between the prefixes that end at i and j. Less j, an insertion is
    # free, so each row is a running minimum.
    cost = np.zeros((height - 1, width - 1, batch), np.int16)
    for i in range(1, height - 1):
        cost[i] = cost[i - 1] + 1
        np.minimum(cost[i, 1:], cost[i - 1, :-1] + diagonal[i, 1:-1], out=cost[i, 1:])
        np.minimum.accumulate(cost[i], out=cost[i])

    rows = np.arange(batch)
    ends, reference_ends = hypothesis.lengths - 1, reference.lengths - 1
    alignment = np.full((batch, height), DELETE)
    j = reference_ends - 1
    for i in range(height - 2, 0, -1):
        inside, here = i < ends, cost[i, j, rows]
        j = np.where(inside, (cost[i] > here).sum(0), j)  # back over the insertions
        aligned = inside & (here <= cost[i - 1, j, rows])
        alignment[aligned, i] = j[aligned]
        j -= aligned
    alignment[:, 0], alignment[rows, ends] = 0, reference_ends
    return alignment
