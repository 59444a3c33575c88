"""The layout of a self-attention cache that keeps each token once, however many beams descend from it."""

from typing import NamedTuple

import numpy as np


class Tokens(NamedTuple):
    """The tokens of one pass, without padding. Token i attends to `nodes[starts[i]:][:counts[i]]`."""

    ids: np.ndarray
    positions: np.ndarray
    sentences: np.ndarray
    nodes: np.ndarray  # places in the cache
    starts: np.ndarray
    counts: np.ndarray

    @classmethod
    def of_sentences(cls, ids: np.ndarray, lengths: np.ndarray) -> Tokens:
        """They lie end to end, and each token attends to its whole sentence."""
        starts, of_row = lengths.cumsum() - lengths, np.arange(len(lengths)).repeat(lengths)
        nodes = np.arange(len(ids))
        return cls(ids, nodes - starts[of_row], of_row, nodes, starts[of_row], lengths[of_row])


class Tree:
    """The cache nodes of each row's prefix. A node that no row leads to is used again."""

    def __init__(self, sentences: int) -> None:
        self.capacity = 0
        self.nodes = np.zeros((sentences, 0), np.int64)  # (rows, positions), valid up to each row's length
        self.lengths = np.zeros(sentences, np.int64)
        self.sentences = np.arange(sentences)

    def branch(self, parents: np.ndarray, ids: np.ndarray, counts: np.ndarray) -> tuple[Tokens, np.ndarray]:
        """Make row i of row `parents[i]` and the next `counts[i]` of `ids`. Returns those and their nodes."""
        self.keep(parents, self.lengths[parents] + counts)
        in_use = np.zeros(self.capacity + len(ids) + 1, bool)
        in_use[self.nodes] = True
        new_nodes = np.flatnonzero(~in_use)[: len(ids)]
        self.capacity = max(self.capacity, new_nodes[-1] + 1)
        rows = np.arange(len(parents)).repeat(counts)
        positions = np.arange(len(ids)) + (self.lengths - counts.cumsum())[rows]
        self.nodes[rows, positions] = new_nodes
        spans = self.nodes.ravel(), rows * self.nodes.shape[1], positions + 1
        return Tokens(ids, positions, self.sentences[rows], *spans), new_nodes

    def keep(self, rows: np.ndarray, lengths: np.ndarray) -> None:
        """Make row i of row `rows[i]`, cut or widened to `lengths[i]` tokens."""
        kept = self.nodes[rows, : lengths.max()]
        self.nodes = np.zeros((len(rows), lengths.max()), np.int64)
        self.nodes[:, : kept.shape[1]] = kept
        self.lengths, self.sentences = lengths, self.sentences[rows]
