"""A fused stepper whose rows take most of their work from precedents. It changes results a little."""

from collections.abc import Sequence

import numpy as np

from hf_knn_diverse.decoding.fused_stepper import FusedStepper
from hf_knn_diverse.models.attention import Memory, attend
from hf_knn_diverse.models.fused import Tokens
from hf_knn_diverse.models.fusing import Fused
from hf_knn_diverse.models.halves import add_halves, halved
from hf_knn_diverse.models.kernels import with_rows
from hf_knn_diverse.models.precedents import NearestPrecedents, Nearness, Precedents, SameTokens
from hf_knn_diverse.models.summary import likely_tokens

_FOR_BLOCKS = Nearness(0.01, 0.06)
_FOR_TOKENS = Nearness(0.04, 0.15)  # a follower scores them again, so it may be further
_SPARE_TOKENS = 15  # a row may rank its precedent's tokens otherwise


class SharingStepper(FusedStepper):
    """A row keeps its own state, and attends to its own past. Between two such attentions, it follows."""

    can_rewind = False

    def __init__(self, model: Fused, start_ids: Sequence[int], key_layer: str | None) -> None:
        super().__init__(model, start_ids, key_layer)
        width, blocks = model.head.weight.shape[1], len(model.decoder.blocks)
        self._of_embeddings = SameTokens()
        self._of_blocks = [NearestPrecedents(width, _FOR_BLOCKS) for _ in range(blocks)]
        self._of_head = NearestPrecedents(width, _FOR_TOKENS)
        self._followed = np.empty((0, blocks), np.int32)  # by node: whose keys and values stand for its own
        self.precedents = self._of_blocks[-1]  # they give the queries

    def _make_room(self, sentences: int, nodes: int) -> None:
        for precedents in (self._of_embeddings, *self._of_blocks, self._of_head):
            precedents.start(sentences, nodes)

    def _likely_tokens(self, size: int) -> Sequence[np.ndarray]:
        head, states = self._model.head, self._states
        return self._of_head.shared(
            size, lambda rows: likely_tokens(head, states[rows], size + _SPARE_TOKENS)
        )

    def _run(self, fed: Tokens, new_nodes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        decoder = self._model.decoder
        self._followed = with_rows(self._followed, self._tree.capacity)
        self._of_embeddings.match(fed.ids)
        states = decoder.embedded(fed)
        for number, own in enumerate(self._of_blocks):
            before = self._of_blocks[number - 1] if number else self._of_embeddings
            states = self._attend(number, states, fed, new_nodes, before)
            own.match(decoder.source_input(number, states), fed.sentences, fed.ids)
            inputs = self._follow(number, states, fed.sentences, own)
        queries = inputs.take(own.of_row, 0)
        self._of_head.match(queries, fed.sentences, fed.ids)
        return decoder.output(states), queries

    def _attend(
        self, number: int, states: np.ndarray, fed: Tokens, new_nodes: np.ndarray, precedents: Precedents
    ) -> np.ndarray:
        """Self-attention, with the queries, keys and values of the rows' precedents."""
        decoder, heads = self._model.decoder, self._model.decoder.heads
        (table,) = precedents.answers("read", lambda rows: [halved(decoder.projected(number, states[rows]))])
        self._followed[new_nodes, number] = precedents.of_row
        reach = decoder.reach(fed)._replace(nodes=self._followed[:, number].take(fed.nodes))
        queries = np.zeros((len(states), heads.of_queries * heads.width), np.float32)
        add_halves(queries, table, precedents.of_row)
        return decoder.with_attention(
            number, states, attend(queries, Memory.at_end_of(table, heads), reach, heads)
        )

    def _follow(
        self, number: int, states: np.ndarray, sentences: np.ndarray, precedents: Precedents
    ) -> np.ndarray:
        """Add to each state the change that its precedent had in the rest of the block.

        For the last block, the result is each precedent's input to the feed-forward layer.
        """

        def find(rows: np.ndarray) -> list[np.ndarray]:
            before = states[rows]
            change, inputs = self._model.decoder.finished(number, before, sentences[rows], self._sources)
            change -= before
            return [halved(change), inputs] if precedents is self.precedents else [halved(change)]

        tables = precedents.answers("change", find)
        add_halves(states, tables[0], precedents.of_row)
        return tables[-1]
