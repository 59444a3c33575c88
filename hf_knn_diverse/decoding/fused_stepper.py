"""Steps through a fused model, whose keys and values are kept in a tree."""

from collections.abc import Sequence
from typing import Self

import numpy as np
import torch

from hf_knn_diverse.decoding.stepper import Stepper
from hf_knn_diverse.decoding.tree import Tree
from hf_knn_diverse.models.distribution import Distribution, Table
from hf_knn_diverse.models.fused import Tokens
from hf_knn_diverse.models.fusing import Fused
from hf_knn_diverse.models.halves import store
from hf_knn_diverse.models.kernels import with_rows
from hf_knn_diverse.models.ranking import MOST_TO_SCAN_FOR
from hf_knn_diverse.models.summary import Summary, likely_tokens

KEY_LAYERS = (None, "ffn", "final")


class FusedStepper(Stepper):
    """It changes nothing in `model`, which threads may therefore share."""

    can_rewind = True

    def __init__(self, model: Fused, start_ids: Sequence[int], key_layer: str | None) -> None:
        self._model, self._start_ids, self._key_layer = model, start_ids, key_layer
        self._pools = [model.decoder.new_pool(0) for _ in model.decoder.blocks]

    def start(self, sources: Sequence[Sequence[int]], beams: int) -> Self:
        """Begin a batch, in the memory of the last: a page's first use is slow."""
        self._sources = self._model.encoder.encode(sources, self._model.decoder)
        self._tree, self._sentences = Tree(len(sources), 0), np.arange(len(sources))
        self.ids = torch.zeros(len(sources), 0, dtype=torch.long, device="cpu")
        self._make_room(len(sources), beams * sum(map(len, sources)) // 4)
        return self

    def __enter__(self) -> Self:
        for token in self._start_ids:
            self._extend(np.arange(len(self.ids)), np.full(len(self.ids), token))
        return self

    def __exit__(self, *_: object) -> None:
        del self._sources

    def log_probs(self, shortlist_size: int | None) -> Distribution:
        head, states = self._model.head, self._states
        if not shortlist_size or shortlist_size > MOST_TO_SCAN_FOR:
            return Table.of_logits(head(torch.from_numpy(states)))
        return Summary(head, states, *self._likely_tokens(shortlist_size))

    def rewind_and_feed(self, forget: int, tokens: list[int]) -> None:
        kept = self.ids.shape[1] - forget
        self.ids, self._tree.nodes = self.ids[:, :kept], self._tree.nodes[:, :kept]
        self._feed(np.zeros(1, np.int64), np.array([tokens]))

    def _extend(self, parents: np.ndarray, tokens: np.ndarray) -> np.ndarray:
        self._feed(parents, tokens[:, None])
        return np.arange(len(parents))

    def _feed(self, parents: np.ndarray, tokens: np.ndarray) -> None:
        """Row i becomes row `parents[i]` and `tokens[i]`, which each get a row of results."""
        (rows, new), tree = tokens.shape, self._tree
        tree.branch(parents, new)
        self.ids = torch.from_numpy(np.hstack([self.ids.numpy()[parents], tokens]))
        self._sentences = self._sentences[parents]
        length, new_nodes = tree.nodes.shape[1], tree.nodes[:, -new:].ravel()
        row_of_token, positions = np.divmod(np.arange(rows * new), new)
        positions += length - new
        reach = tree.nodes.ravel(), row_of_token * length, positions + 1
        fed = Tokens(tokens.ravel(), positions, self._sentences[row_of_token], *reach)
        states, inputs = self._run(fed, new_nodes)
        self._states = states * np.float32(self._model.head_scale)
        self.queries = torch.from_numpy(self._states if self._key_layer == "final" else inputs)

    def _make_room(self, sentences: int, nodes: int) -> None:
        """`nodes` is a guess at the tree's size, which saves copies."""
        self._pools = [with_rows(pool, nodes) for pool in self._pools]

    def _run(self, fed: Tokens, new_nodes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The last states, and the last feed-forward layer's input."""

        def remember(block: int, projections: np.ndarray) -> np.ndarray:
            self._pools[block] = with_rows(self._pools[block], self._tree.capacity)
            return store(projections, self._pools[block], new_nodes)

        return self._model.decoder(fed, remember, self._sources)

    def _likely_tokens(self, size: int) -> Sequence[np.ndarray]:
        return likely_tokens(self._model.head, self._states, size)
