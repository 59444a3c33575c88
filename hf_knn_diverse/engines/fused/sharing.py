"""An approximate decoder, whose rows take most of their work from nearly equal states of their sentence."""

from collections.abc import Callable, Hashable, Sequence

import numpy as np
import torch
from torch import Tensor

from hf_knn_diverse.engines.fused.layers import Sources
from hf_knn_diverse.engines.fused.shared_states import DistanceLimit, NearestStates, SameTokens, SharedStates
from hf_knn_diverse.engines.fused.tree import Tokens
from hf_knn_diverse.engines.fused.weights import FusedModel
from hf_knn_diverse.kernels.attention import KeysAndValues, attend
from hf_knn_diverse.kernels.bfloat16 import add_bfloat16, to_bfloat16
from hf_knn_diverse.kernels.compiling import with_rows
from hf_knn_diverse.protocols import Queries

BLOCK_LIMIT = DistanceLimit(0.01, 0.06)
_HEAD_LIMIT = DistanceLimit(0.04, 0.15)  # looser, since a row scores the shared top tokens again
_SPARE_TOKENS = 15  # a row may rank them in another order


class SharingDecoder:
    """An `ExactDecoder` that computes only self-attention for each row.

    After each self-attention, a row is matched with a shared state. It takes from that state the change made
    by cross-attention and the feed-forward layer, and the next block's query, key and value.
    """

    def __init__(self, model: FusedModel) -> None:
        self._model, self._stack = model, model.decoder
        width, blocks = model.head.weight.shape[1], len(model.decoder.blocks)
        self._of_embeddings = SameTokens()
        self._of_blocks = [NearestStates(width, BLOCK_LIMIT) for _ in range(blocks)]
        self._of_head = NearestStates(width, _HEAD_LIMIT)
        self._state_of_node = np.empty((0, blocks), np.int32)  # whose key and value stand for the node's

    def start(self, sentences: int, nodes: int) -> None:
        for shared in (self._of_embeddings, *self._of_blocks, self._of_head):
            shared.start(sentences, nodes)

    def __call__(
        self, tokens: Tokens, new_nodes: np.ndarray, capacity: int, sources: Sources | None
    ) -> tuple[np.ndarray, np.ndarray]:
        self._state_of_node = with_rows(self._state_of_node, capacity)
        self._of_embeddings.match(tokens.ids)
        states = self._stack.embedded(tokens)
        for block, shared in enumerate(self._of_blocks):
            before = self._of_blocks[block - 1] if block else self._of_embeddings
            states = self._self_attention(block, states, tokens, new_nodes, before)
            shared.match(self._stack.cross_attention_input(block, states), tokens.sentences, tokens.ids)
            inputs = self._rest_of_block(block, states, tokens.sentences, sources)
        queries = inputs.take(shared.of_row, 0)
        self._of_head.match(queries, tokens.sentences, tokens.ids)
        return self._stack.output(states), queries

    def top_tokens(self, states: np.ndarray, size: int) -> Sequence[np.ndarray]:
        return self._of_head.by_row(
            size, lambda rows: self._model.top_tokens(states[rows], size + _SPARE_TOKENS)
        )

    def queries(self, vectors: Tensor) -> Queries:
        return _SharedQueries(vectors, self._of_blocks[-1])

    def _self_attention(
        self, block: int, states: np.ndarray, tokens: Tokens, new_nodes: np.ndarray, shared: SharedStates
    ) -> np.ndarray:
        stack, heads = self._stack, self._stack.heads
        (table,) = shared.by_state("qkv", lambda rows: [to_bfloat16(stack.projected(block, states[rows]))])
        self._state_of_node[new_nodes, block] = shared.of_row
        spans = stack.spans(tokens)._replace(nodes=self._state_of_node[:, block].take(tokens.nodes))
        queries = np.zeros((len(states), heads.of_queries * heads.width), np.float32)
        add_bfloat16(queries, table, shared.of_row)
        found = attend(queries, KeysAndValues.at_end_of(table, heads), spans, heads)
        return stack.with_self_attention(block, states, found)

    def _rest_of_block(
        self, block: int, states: np.ndarray, sentences: np.ndarray, sources: Sources | None
    ) -> np.ndarray:
        """Add its shared state's change to each row. The last block returns those states' queries."""
        shared = self._of_blocks[block]

        def compute(rows: np.ndarray) -> list[np.ndarray]:
            before = states[rows]
            change, inputs = self._stack.rest_of_block(block, before, sentences[rows], sources)
            change -= before
            return [to_bfloat16(change), inputs] if shared is self._of_blocks[-1] else [to_bfloat16(change)]

        tables = shared.by_state("change", compute)
        add_bfloat16(states, tables[0], shared.of_row)
        return tables[-1]


class _SharedQueries(Queries):
    """Queries whose results are computed once for each shared state."""

    def __init__(self, vectors: Tensor, shared: SharedStates) -> None:
        self.vectors, self._shared = vectors, shared

    def mapped(self, name: Hashable, function: Callable[[Tensor], Sequence[Tensor]]) -> Sequence[Tensor]:
        results = self._shared.by_row(
            name, lambda rows: [each.numpy() for each in function(self.vectors[rows])]
        )
        return list(map(torch.from_numpy, results))
