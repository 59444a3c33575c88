"""A transformer's layers for inference on a CPU: a few large products, with kernels between them.

States are NumPy arrays with a row for each token and no padding. At a beam search's sizes, the small
operations of a model's own `forward` take longer than its products in int8.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from hf_knn_diverse.engines.fused.tree import Tokens
from hf_knn_diverse.kernels.attention import NO_BIAS, AttentionSpans, Heads, KeysAndValues, attend
from hf_knn_diverse.kernels.bfloat16 import write_rows
from hf_knn_diverse.kernels.compiling import aligned, kernel

Layer = Callable[[np.ndarray], np.ndarray]
# Takes a block's number and the new rows of queries, keys and values, and returns all that they may read.
Cache = Callable[[int, np.ndarray], np.ndarray]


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


class Sources(NamedTuple):
    caches: Sequence[KeysAndValues]  # for each of the decoder's blocks
    nodes: np.ndarray
    starts: np.ndarray  # for each sentence
    lengths: np.ndarray

    def spans(self, sentences: np.ndarray) -> AttentionSpans:
        return AttentionSpans(self.nodes, self.starts[sentences], self.lengths[sentences], NO_BIAS, sentences)


@dataclass(frozen=True)
class Stack:
    embed: Callable[[Tensor, Tensor], Tensor]  # from tokens and their positions
    blocks: Sequence[Block]
    heads: Heads
    bias: np.ndarray  # (distances, heads), with a token's own place in the middle
    norms_first: bool
    last_norm: Norm | None
    cache_type: type = np.float32
    rotation: Callable[[np.ndarray], Sequence[np.ndarray]] | None = None  # rotary cosines and sines

    def encode(self, ids: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        """An encoder's states for sentences that lie end to end."""
        return self(Tokens.of_sentences(ids, lengths), lambda _, rows: rows)[0]

    def force(
        self, ids: np.ndarray, lengths: np.ndarray, sources: Sources | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """A decoder's pass over whole sentences, in which a token sees none that follow it."""
        tokens = Tokens.of_sentences(ids, lengths)
        return self(tokens._replace(counts=tokens.positions + 1), lambda _, rows: rows, sources)

    def read_sources(self, states: np.ndarray, lengths: np.ndarray) -> Sources:
        """A decoder's cross-attention keys and values for an encoder's states."""
        nodes, readers = np.arange(len(states)), filter(None, (block.read_source for block in self.blocks))
        tables = (write_rows(read(states), self.new_cache(len(states)), nodes) for read in readers)
        caches = [KeysAndValues.at_end_of(table, self.heads) for table in tables]
        return Sources(caches, nodes, lengths.cumsum() - lengths, lengths)

    def new_cache(self, nodes: int) -> np.ndarray:
        """Room for one block's keys and values."""
        return aligned(nodes, 2 * self.heads.of_keys * self.heads.width, dtype=self.cache_type)

    def __call__(
        self, tokens: Tokens, cache: Cache, sources: Sources | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The last states, and the last feed-forward layer's input."""
        states, spans = self.embedded(tokens), self.spans(tokens)
        angles = self.rotation(tokens.positions) if self.rotation else None
        for number in range(len(self.blocks)):
            rows = self.projected(number, states)
            if angles:
                _rotate(rows, *angles, self.heads.of_queries + self.heads.of_keys)
            cached = KeysAndValues.at_end_of(cache(number, rows), self.heads)
            states = self.with_self_attention(number, states, attend(rows, cached, spans, self.heads))
            states, inputs = self.rest_of_block(number, states, tokens.sentences, sources)
        return self.output(states), inputs

    def embedded(self, tokens: Tokens) -> np.ndarray:
        return self.embed(torch.from_numpy(tokens.ids), torch.from_numpy(tokens.positions)).numpy()

    def spans(self, tokens: Tokens) -> AttentionSpans:
        first_biases = len(self.bias) // 2 - tokens.positions
        return AttentionSpans(tokens.nodes, tokens.starts, tokens.counts, self.bias, first_biases)

    def projected(self, number: int, states: np.ndarray) -> np.ndarray:
        """The queries, keys and values of a block's self-attention."""
        attention = self.blocks[number].attention
        return attention.read(self._input(attention, states))

    def with_self_attention(self, number: int, states: np.ndarray, found: np.ndarray) -> np.ndarray:
        return self._add(self.blocks[number].attention, states, found)

    def cross_attention_input(self, number: int, states: np.ndarray) -> np.ndarray:
        """The states as a block's cross-attention sees them."""
        cross_attention = self.blocks[number].cross_attention
        assert cross_attention
        return self._input(cross_attention, states)

    def rest_of_block(
        self, number: int, states: np.ndarray, sentences: np.ndarray, sources: Sources | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """A block after its self-attention, which depends on a row's state and source alone."""
        _, feed_forward, cross_attention, _ = self.blocks[number]
        if cross_attention and sources:
            queries = cross_attention.read(self.cross_attention_input(number, states))
            found = attend(queries, sources.caches[number], sources.spans(sentences), self.heads)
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
def _rotate(rows: np.ndarray, cosines: np.ndarray, sines: np.ndarray, heads: int) -> None:
    """Apply rotary position embeddings to the first `heads` of each row, in place."""
    half = cosines.shape[1] // 2
    for row in range(len(rows)):
        for start in range(0, 2 * half * heads, 2 * half):
            for i in range(half):
                first, second = rows[row, start + i], rows[row, start + half + i]
                rows[row, start + i] = first * cosines[row, i] - second * sines[row, i]
                rows[row, start + half + i] = second * cosines[row, i] + first * sines[row, i]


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
