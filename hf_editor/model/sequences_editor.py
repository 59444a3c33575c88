"""Batches of target sequences, and the three edits: reposition, insert placeholders, fill them.

This bookkeeping is in NumPy, where a small operation costs far less than a tensor's.
"""

import enum
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

PAD, BOS, EOS, PLACEHOLDER, UNKNOWN = range(5)
FIRST_BYTE = 5  # the 256 bytes that spell characters outside the vocabulary
FIRST_WORD = FIRST_BYTE + 256
DELETE = -1  # in place of a position
MAX_INSERTIONS = 255  # into one gap, in one round


class Origin(enum.IntEnum):
    """Where a token came from. Checkpoints depend on these numbers."""

    MODEL = 0
    LEXICON = 1
    MEMORY = 2  # the translation of a similar source
    TEXT = 3  # a user's own draft
    TERM = 4  # the first token of a constraint
    TERM_TAIL = 5  # its other tokens
    OUTDATED = 6  # a match's token that seems to translate what the new source does not say
    LEXICON_TAIL = 7  # a later token of a word from the lexicon, which moves with the first


@dataclass(frozen=True)
class Sequences:
    """Rows of BOS, tokens, EOS, padding. An edit makes a new batch."""

    ids: np.ndarray  # (batch, length)
    origins: np.ndarray  # (batch, length)

    @classmethod
    def from_tokens(cls, ids: np.ndarray, origins: np.ndarray | int = Origin.MODEL) -> Self:
        """Frame each row's text with BOS and EOS. Special tokens and negative labels are dropped."""
        edge = np.ones((len(ids), 1), np.int64)
        origins = np.broadcast_to(origins, ids.shape)
        framed = cls(np.hstack([edge * BOS, ids, edge * EOS]), np.hstack([edge * 0, origins, edge * 0]))
        return framed.keep(np.hstack([edge, ids >= FIRST_BYTE, edge]) > 0)

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, rows: np.ndarray) -> Self:
        width = self.lengths[rows].max(initial=2)
        return type(self)(self.ids[rows, :width], self.origins[rows, :width])

    @cached_property
    def mask(self) -> np.ndarray:
        return self.ids != PAD

    @cached_property
    def lengths(self) -> np.ndarray:
        return self.mask.sum(1)

    @cached_property
    def is_text(self) -> np.ndarray:
        return self.ids >= FIRST_BYTE

    @property
    def is_term(self) -> np.ndarray:
        return (self.origins == Origin.TERM) | (self.origins == Origin.TERM_TAIL)

    @property
    def is_tail(self) -> np.ndarray:
        return (self.origins == Origin.TERM_TAIL) | (self.origins == Origin.LEXICON_TAIL)

    @property
    def seen_origins(self) -> np.ndarray:
        """To the model, all of a gloss is alike."""
        return np.where(self.origins == Origin.LEXICON_TAIL, Origin.LEXICON, self.origins)

    @property
    def is_gap(self) -> np.ndarray:
        """(batch, length - 1). Gap i lies between positions i and i + 1."""
        return self.mask[:, 1:]

    @property
    def slots(self) -> np.ndarray:
        """The positions that change nothing."""
        return np.where(self.mask, np.arange(self.ids.shape[1]), DELETE)

    def tolist(self) -> list[list[int]]:
        return [row[:length] for row, length in zip(self.ids.tolist(), self.lengths, strict=True)]

    def keep(self, kept: np.ndarray) -> Self:
        """Only the marked tokens, in their order."""
        mask = first_places(kept.sum(1))
        return self._spread(kept, mask, mask.shape)

    def reposition(self, positions: np.ndarray) -> Self:
        """Give each slot the token at its entry of `positions`, or delete it."""
        rows = np.arange(len(self))[:, None]
        return type(self)(self.ids[rows, positions], self.origins[rows, positions]).keep(positions != DELETE)

    def insert(self, counts: np.ndarray) -> Self:
        """Put `counts[:, i]` placeholders into gap i."""
        places = np.zeros_like(self.ids)
        places[:, 1:] = (counts + 1).cumsum(1)
        mask = first_places(self.lengths + (counts * self.is_gap).sum(1))
        opened = self._spread(self.mask, (self.mask.nonzero()[0], places[self.mask]), mask.shape)
        opened.ids[mask & (opened.ids == PAD)] = PLACEHOLDER
        return opened

    def fill(self, tokens: np.ndarray) -> Self:
        """Write `tokens` into the placeholders, in reading order. PAD removes its placeholder."""
        ids = self.ids.copy()
        ids[ids == PLACEHOLDER] = tokens
        return type(self)(ids, self.origins).keep(ids != PAD)

    def where(self, rows: np.ndarray, other: Self) -> Self:
        """The marked rows of this batch, and the other rows of `other`."""
        both = type(self)(_stack(self.ids, other.ids), _stack(self.origins, other.origins))
        return both[np.arange(len(self)) + len(self) * ~rows]

    def _spread(
        self, kept: np.ndarray, places: np.ndarray | tuple[np.ndarray, ...], shape: tuple[int, ...]
    ) -> Self:
        """The kept tokens at new places, in a batch of padding."""
        ids, origins = np.zeros((2, *shape), np.int64)
        ids[places], origins[places] = self.ids[kept], self.origins[kept]
        return type(self)(ids, origins)


def sorted_positions(kept: np.ndarray, ranks: np.ndarray) -> np.ndarray:
    """The reposition that orders the kept tokens by rank, ties in their old order, and deletes the rest."""
    order = np.where(kept, ranks, np.inf).argsort(1, kind="stable")
    order[np.arange(kept.shape[1]) >= kept.sum(1, keepdims=True)] = DELETE
    return order


def first_places(counts: np.ndarray) -> np.ndarray:
    """Mark so many places at the start of each row."""
    return np.arange(counts.max()) < counts[:, None]


def ragged(values: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Cut `values` into rows of the given sizes, padded with 0."""
    inside = first_places(sizes)
    rows = np.zeros(inside.shape, values.dtype)
    rows[inside] = values
    return rows


def _stack(upper: np.ndarray, lower: np.ndarray) -> np.ndarray:
    both = np.zeros((len(upper) + len(lower), max(upper.shape[1], lower.shape[1])), upper.dtype)
    both[: len(upper), : upper.shape[1]] = upper
    both[len(upper) :, : lower.shape[1]] = lower
    return both
