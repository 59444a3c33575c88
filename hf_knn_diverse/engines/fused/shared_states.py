"""Finding the rows of a search that repeat an earlier one.

Beams that parted some tokens ago soon say the same again, from nearly the same state. Whatever depends on
that state and the source alone need not be computed twice.
"""

from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

import numpy as np

from hf_knn_diverse.kernels.bfloat16 import BFLOAT16, bits_of, widened
from hf_knn_diverse.kernels.compiling import aligned, kernel, with_rows

_BUCKETS = 256  # of last tokens
_NONE = -1

Compute = Callable[[np.ndarray], Sequence[np.ndarray]]  # from some of a step's rows to their results


class DistanceLimit(NamedTuple):
    """The most squared distance of a row from its shared state, as a share of its mean to its sentence's."""

    growth: float  # with each of a sentence's rows. The first is the likeliest, and shares none.
    most: float


class SharedStates:
    """The shared state of each of a step's rows, and the results computed for every such state so far."""

    of_row: np.ndarray

    def __init__(self) -> None:
        self._tables: dict[Hashable, list[np.ndarray]] = {}

    def start(self, sentences: int, room: int) -> None:
        """Forget all states, but keep their memory. `room` is a guess at the number to come."""
        self._count, self._room = 0, room
        self._is_known: dict[Hashable, np.ndarray] = {}

    def by_state(self, name: Hashable, compute: Compute) -> list[np.ndarray]:
        """What `compute` gives, for each state. It is called on the rows whose state has no result yet."""
        is_known = self._is_known.get(name, np.zeros(0, bool))
        is_known = self._is_known[name] = np.append(is_known, np.zeros(self._count - len(is_known), bool))
        rows = np.flatnonzero(~is_known[self.of_row] & self._may_compute)
        if len(rows):
            found, states = compute(rows), self.of_row[rows]
            tables = self._tables.get(name) or [results[:0] for results in found]
            self._tables[name] = [with_rows(table, max(self._count, self._room)) for table in tables]
            for table, results in zip(self._tables[name], found, strict=True):
                table[states] = results
            is_known[states] = True
        return self._tables[name]

    def by_row(self, name: Hashable, compute: Compute) -> list[np.ndarray]:
        """What `compute` gives for the shared state of each row."""
        return [table.take(self.of_row, 0) for table in self.by_state(name, compute)]

    def _assign(self, of_row: np.ndarray, is_new: np.ndarray) -> None:
        """New states are numbered on from the earlier ones."""
        self.of_row, self._may_compute = of_row, is_new | (of_row < self._count)
        self._count += int(is_new.sum())


class SameTokens(SharedStates):
    """Rows of a step with the same last token share a state, since their embeddings are equal."""

    def match(self, last_tokens: np.ndarray) -> None:
        _, firsts, numbers = np.unique(last_tokens, return_index=True, return_inverse=True)
        self._assign(self._count + numbers, firsts[numbers] == np.arange(len(numbers)))


class NearestStates(SharedStates):
    """A row shares the nearest state of its sentence and last token within the limit, or adds its own."""

    def __init__(self, width: int, limit: DistanceLimit) -> None:
        super().__init__()
        self._limit = limit
        self._states = aligned(0, width, dtype=BFLOAT16)
        self._links = np.empty((0, 2), np.int64)  # the last token, and the one before in the bucket

    def start(self, sentences: int, room: int) -> None:
        super().start(sentences, room)
        self._states = with_rows(self._states, room)
        self._newest = np.full((sentences, _BUCKETS), _NONE)
        # Of each sentence's shared states: the sum, the sum of squared norms, and the count.
        self._sums = np.zeros((sentences, self._states.shape[1] + 2), np.float32)

    def match(self, states: np.ndarray, sentences: np.ndarray, last_tokens: np.ndarray) -> None:
        most = self._count + len(states)
        self._states, self._links = with_rows(self._states, most), with_rows(self._links, most)
        known = self._states, self._links, self._newest, self._sums, self._count
        self._assign(*_match(states, sentences, last_tokens, *known, *self._limit))


@kernel
def _match(
    rows: np.ndarray,
    sentences: np.ndarray,
    last_tokens: np.ndarray,
    states: np.ndarray,
    links: np.ndarray,
    newest: np.ndarray,
    sums: np.ndarray,
    count: int,
    growth: float,
    most: float,
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's shared state, and whether that is its own."""
    matches, is_new = np.full(len(rows), _NONE), np.zeros(len(rows), np.bool_)
    limit = 0.0
    for row, token in enumerate(last_tokens):
        limit = min(limit + growth, most) if row and sentences[row] == sentences[row - 1] else 0.0
        state, buckets, own_sums = rows[row], newest[sentences[row]], sums[sentences[row]]
        square, product = np.float32(0), np.float32(0)
        for i in range(len(state)):
            square += state[i] * state[i]
            product += state[i] * own_sums[i]
        least = limit * (square + (own_sums[-2] - 2 * product) / max(own_sums[-1], 1))
        other = buckets[token % _BUCKETS]
        while other != _NONE:
            if links[other, 0] == token:
                distance, shared = np.float32(0), states[other]
                for i in range(len(state)):
                    distance += (state[i] - widened(shared[i], True)) ** 2
                if distance < least:
                    matches[row], least = other, distance
            other = links[other, 1]
        if matches[row] == _NONE:
            links[count, 0], links[count, 1] = token, buckets[token % _BUCKETS]
            for i in range(len(state)):
                states[count, i] = bits_of(state[i], True)
                own_sums[i] += state[i]
            own_sums[-2] += square
            own_sums[-1] += 1
            matches[row] = buckets[token % _BUCKETS] = count
            is_new[row], count = True, count + 1
    return matches, is_new
