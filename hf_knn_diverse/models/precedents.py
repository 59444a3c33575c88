"""Finding the rows of a search that repeat an earlier one.

Beams that parted some tokens ago soon say the same again, from nearly the same state. Whatever depends on
that state and the source alone need not be computed twice.
"""

from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

import numpy as np

from hf_knn_diverse.models.halves import HALF, bits_of, widened
from hf_knn_diverse.models.kernels import aligned, kernel, with_rows

_BUCKETS = 256  # of last tokens
_NONE = -1

Find = Callable[[np.ndarray], Sequence[np.ndarray]]  # from some of a step's rows to their answers


class Nearness(NamedTuple):
    """The limit on a follower's squared distance, as a share of its mean one to its sentence's precedents."""

    growth: float  # with each of a sentence's rows. Its first row is its best, and never follows.
    most: float


class Precedents:
    """The precedent of each of a step's rows, and what is known of every precedent so far."""

    of_row: np.ndarray

    def __init__(self) -> None:
        self._tables: dict[Hashable, list[np.ndarray]] = {}

    def start(self, sentences: int, room: int) -> None:
        """Forget all precedents, but keep their memory. `room` is a guess at the number to come."""
        self._count, self._room = 0, room
        self._is_known: dict[Hashable, np.ndarray] = {}

    def answers(self, question: Hashable, find: Find) -> list[np.ndarray]:
        """What `find` gives, by precedent. It is asked only about rows whose precedent has no answer yet."""
        is_known = self._is_known.get(question, np.zeros(0, bool))
        is_known = self._is_known[question] = np.append(is_known, np.zeros(self._count - len(is_known), bool))
        rows = np.flatnonzero(~is_known[self.of_row] & self._may_answer)
        if len(rows):
            found, precedents = find(rows), self.of_row[rows]
            tables = self._tables.get(question) or [answers[:0] for answers in found]
            self._tables[question] = [with_rows(table, max(self._count, self._room)) for table in tables]
            for table, answers in zip(self._tables[question], found, strict=True):
                table[precedents] = answers
            is_known[precedents] = True
        return self._tables[question]

    def shared(self, question: Hashable, find: Find) -> list[np.ndarray]:
        """The `answers`, by row."""
        return [table.take(self.of_row, 0) for table in self.answers(question, find)]

    def _assign(self, of_row: np.ndarray, is_new: np.ndarray) -> None:
        """New precedents are numbered on from the earlier ones."""
        self.of_row, self._may_answer = of_row, is_new | (of_row < self._count)
        self._count += int(is_new.sum())


class SameTokens(Precedents):
    """A row follows the step's first row with its last token. Their embeddings are equal."""

    def match(self, last_tokens: np.ndarray) -> None:
        _, firsts, numbers = np.unique(last_tokens, return_index=True, return_inverse=True)
        self._assign(self._count + numbers, firsts[numbers] == np.arange(len(numbers)))


class NearestPrecedents(Precedents):
    """A row follows the nearest precedent of its sentence and last token, or else becomes one."""

    def __init__(self, width: int, nearness: Nearness) -> None:
        super().__init__()
        self._nearness = nearness
        self._states = aligned(0, width, dtype=HALF)
        self._links = np.empty((0, 2), np.int64)  # the last token, and the one before in the bucket

    def start(self, sentences: int, room: int) -> None:
        super().start(sentences, room)
        self._states = with_rows(self._states, room)
        self._newest = np.full((sentences, _BUCKETS), _NONE)
        # Of each sentence's precedents: their states, their squared norms, and ones.
        self._sums = np.zeros((sentences, self._states.shape[1] + 2), np.float32)

    def match(self, states: np.ndarray, sentences: np.ndarray, last_tokens: np.ndarray) -> None:
        most = self._count + len(states)
        self._states, self._links = with_rows(self._states, most), with_rows(self._links, most)
        known = self._states, self._links, self._newest, self._sums, self._count
        self._assign(*_match(states, sentences, last_tokens, *known, *self._nearness))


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
                    distance += (state[i] - widened(precedent[i], True)) ** 2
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
