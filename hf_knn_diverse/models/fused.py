"""An encoder-decoder's layers for inference on a CPU: a few large products, with kernels between them.

States are NumPy arrays with a row for each token and no padding. At a beam search's sizes, the small
operations of a model's own `forward` take longer than its products in int8.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from hf_knn_diverse.models.attention import NO_BIAS, Heads, Memory, Reach, attend
from hf_knn_diverse.models.halves import store
from hf_knn_diverse.models.kernels import aligned, kernel

Layer = Callable[[np.ndarray], np.ndarray]
# Takes a block's number and the new rows of queries, keys and values, and returns all that they may read.
Remember = Callable[[int, np.ndarray], np.ndarray]


class Norm(NamedTuple):
    weight: np.ndarray
    bias: np.ndarray
    epsilon: float
    is_centred: bool

    def __call__(self, states: np.ndarray) -> np.ndarray:
        output = aligned(*states.shape)
        _normalise(states, *self, output)
        return output


class Sublayer(NamedTuple):
    norm: Norm
    read: Layer  # gives queries, with keys and values in self-attention, or the activations
    write: Layer


class Block(NamedTuple):
    attention: Sublayer
    feed_forward: Sublayer
    cross_attention: Sublayer | None = None
    read_source: Layer | None = None  # gives cross-attention's keys and values


class Tokens(NamedTuple):
    """A pass's rows. Row i attends to `nodes[starts[i]:][:counts[i]]`."""

    ids: np.ndarray
    positions: np.ndarray
    sentences: np.ndarray
    nodes: np.ndarray
    starts: np.ndarray
    counts: np.ndarray


class Sources(NamedTuple):
    memories: Sequence[Memory]  # for each of the decoder's blocks
    nodes: np.ndarray
    starts: np.ndarray  # for each sentence
    lengths: np.ndarray

    def reach(self, sentences: np.ndarray) -> Reach:
        return Reach(self.nodes, self.starts[sentences], self.lengths[sentences], NO_BIAS, sentences)


@dataclass(frozen=True)
class Stack:
    embed: Callable[[Tensor, Tensor], Tensor]  # from tokens and their positions
    blocks: Sequence[Block]
    heads: Heads
    bias: np.ndarray  # (distances, heads), with a token's own place in the middle
    norms_first: bool
    last_norm: Norm | None
    pool_type: type = np.float32

    def encode(self, sentences: Sequence[Sequence[int]], decoder: "Stack") -> Sources:
        lengths = np.array([len(sentence) for sentence in sentences])
        starts, of_row = lengths.cumsum() - lengths, np.arange(len(lengths)).repeat(lengths)
        nodes = np.arange(len(of_row))
        tokens = Tokens(
            np.concatenate(sentences), nodes - starts[of_row], of_row, nodes, starts[of_row], lengths[of_row]
        )
        states, _ = self(tokens, lambda _, rows: rows)
        readers = filter(None, (block.read_source for block in decoder.blocks))
        pools = (store(read(states), decoder.new_pool(len(states)), nodes) for read in readers)
        return Sources([Memory.at_end_of(pool, decoder.heads) for pool in pools], nodes, starts, lengths)

    def new_pool(self, nodes: int) -> np.ndarray:
        """Room for one block's keys and values."""
        return aligned(nodes, 2 * self.heads.of_keys * self.heads.width, dtype=self.pool_type)

    def __call__(
        self, tokens: Tokens, remember: Remember, sources: Sources | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The last states, and the last feed-forward layer's input."""
        states, reach = self.embedded(tokens), self.reach(tokens)
        for number in range(len(self.blocks)):
            rows = self.projected(number, states)
            memory = Memory.at_end_of(remember(number, rows), self.heads)
            states = self.with_attention(number, states, attend(rows, memory, reach, self.heads))
            states, inputs = self.finished(number, states, tokens.sentences, sources)
        return self.output(states), inputs

    def embedded(self, tokens: Tokens) -> np.ndarray:
        return self.embed(torch.from_numpy(tokens.ids), torch.from_numpy(tokens.positions)).numpy()

    def reach(self, tokens: Tokens) -> Reach:
        first_biases = len(self.bias) // 2 - tokens.positions
        return Reach(tokens.nodes, tokens.starts, tokens.counts, self.bias, first_biases)

    def projected(self, number: int, states: np.ndarray) -> np.ndarray:
        """The queries, keys and values of a block's self-attention."""
        attention = self.blocks[number].attention
        return attention.read(self._input(attention, states))

    def with_attention(self, number: int, states: np.ndarray, found: np.ndarray) -> np.ndarray:
        return self._add(self.blocks[number].attention, states, found)

    def source_input(self, number: int, states: np.ndarray) -> np.ndarray:
        """The states as a block's cross-attention sees them."""
        cross_attention = self.blocks[number].cross_attention
        assert cross_attention
        return self._input(cross_attention, states)

    def finished(
        self, number: int, states: np.ndarray, sentences: np.ndarray, sources: Sources | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """All of a block after its self-attention. It depends on a row's state and source alone."""
        _, feed_forward, cross_attention, _ = self.blocks[number]
        if cross_attention and sources:
            queries = cross_attention.read(self.source_input(number, states))
            found = attend(queries, sources.memories[number], sources.reach(sentences), self.heads)
            states = self._add(cross_attention, states, found)
        inputs = self._input(feed_forward, states)
        return self._add(feed_forward, states, feed_forward.read(inputs)), inputs

    def output(self, states: np.ndarray) -> np.ndarray:
        return self.last_norm(states) if self.last_norm else states

    def _input(self, sublayer: Sublayer, states: np.ndarray) -> np.ndarray:
        return sublayer.norm(states) if self.norms_first else states

    def _add(self, sublayer: Sublayer, states: np.ndarray, found: np.ndarray) -> np.ndarray:
        update = sublayer.write(found)
        update += states
        return update if self.norms_first else sublayer.norm(update)


@kernel
def _normalise(
    states: np.ndarray,
    weight: np.ndarray,
    bias: np.ndarray,
    epsilon: float,
    is_centred: bool,
    out: np.ndarray,
) -> None:
    rows, width = states.shape
    for row in range(rows):
        mean, squares = np.float32(0), np.float32(0)
        for i in range(width if is_centred else 0):
            mean += states[row, i]
        mean /= np.float32(width)
        for i in range(width):
            squares += (states[row, i] - mean) ** 2
        inverse = np.float32(1 / np.sqrt(squares / width + epsilon))
        for i in range(width):
            out[row, i] = (states[row, i] - mean) * inverse * weight[i] + bias[i]
