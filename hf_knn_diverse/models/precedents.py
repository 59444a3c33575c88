"""Finding the rows of a search that repeat an earlier one.

Beams that parted some tokens ago soon say the same again, from nearly the same state. Whatever depends on
that state and the source alone need not be computed twice.
"""

from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

import numpy as np

from hf_knn_diverse.models.kernels import aligned, kernel, with_rows

_BUCKETS = 256  # of last tokens
_NONE = -1


class Nearness(NamedTuple):
    """The limit on a follower's squared distance, as a share of its mean one to its sentence's precedents."""

    growth: float  # with each of a sentence's rows. Its first row is its best, and never follows.
    most: float


class Precedents:
    """A row follows the nearest precedent of its sentence and last token, or else becomes one."""

    def __init__(self, width: int, nearness: Nearness) -> None:
        self._nearness = nearness
        self._states = aligned(0, width)
        self._links = np.empty((0, 2), np.int64)  # the last token, and the one before in the bucket
        self._tables: dict[Hashable, list[np.ndarray]] = {}

    def start(self, sentences: int, room: int) -> None:
        """Forget all precedents. `room` is a guess at the number to come."""
        self._earlier = self._count = 0
        self._states = with_rows(self._states, room)
        self._newest = np.full((sentences, _BUCKETS), _NONE)
        self._sums = np.zeros(
            (sentences, self._states.shape[1] + 2), np.float32
        )  # states, squared norms, ones
        self._is_known: dict[Hashable, np.ndarray] = {}

    def match(self, states: np.ndarray, sentences: np.ndarray, last_tokens: np.ndarray) -> None:
        """Take in a step's rows."""
        most = self._count + len(states)
        self._states, self._links = with_rows(self._states, most), with_rows(self._links, most)
        known = self._states, self._links, self._newest, self._sums, self._count
        self._of_row, self._is_new = _match(states, sentences, last_tokens, *known, *self._nearness)
        self._earlier, self._count = self._count, self._count + int(self._is_new.sum())

    def shared(
        self, question: Hashable, find: Callable[[np.ndarray], Sequence[np.ndarray]]
    ) -> list[np.ndarray]:
        """What `find` gives for each row's precedent. It is asked only about rows that have no answer yet."""
        is_known = self._is_known.get(question, np.zeros(0, bool))
        is_known = self._is_known[question] = np.append(is_known, np.zeros(self._count - len(is_known), bool))
        rows = np.flatnonzero(~is_known[self._of_row] & (self._is_new | (self._of_row < self._earlier)))
        if len(rows):
            found, precedents = find(rows), self._of_row[rows]
            tables = self._tables.get(question) or [answers[:0] for answers in found]
            self._tables[question] = [with_rows(table, len(self._states)) for table in tables]
            for table, answers in zip(self._tables[question], found, strict=True):
                table[precedents] = answers
            is_known[precedents] = True
        return [table.take(self._of_row, 0) for table in self._tables[question]]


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
    """Each row's precedent, and whether that is the row itself."""
    matches, is_new = np.full(len(rows), _NONE), np.zeros(len(rows), np.bool_)
    nearness = 0.0
    for row, token in enumerate(last_tokens):
        nearness = min(nearness + growth, most) if row and sentences[row] == sentences[row - 1] else 0.0
        state, buckets, own_sums = rows[row], newest[sentences[row]], sums[sentences[row]]
        square, product = np.float32(0), np.float32(0)
        for i in range(len(state)):
            square += state[i] * state[i]
            product += state[i] * own_sums[i]
        least = nearness * (square + (own_sums[-2] - 2 * product) / max(own_sums[-1], 1))
        other = buckets[token % _BUCKETS]
        while other != _NONE:
            if links[other, 0] == token:
                distance, precedent = np.float32(0), states[other]
                for i in range(len(state)):
                    distance += (state[i] - precedent[i]) ** 2
                if distance < least:
                    matches[row], least = other, distance
            other = links[other, 1]
        if matches[row] == _NONE:
            links[count, 0], links[count, 1] = token, buckets[token % _BUCKETS]
            for i in range(len(state)):
                states[count, i] = state[i]
                own_sums[i] += state[i]
            own_sums[-2] += square
            own_sums[-1] += 1
            matches[row] = buckets[token % _BUCKETS] = count
            is_new[row], count = True, count + 1
    return matches, is_new
