"""Running a fused model one token at a time, with its keys and values in a tree."""

from collections.abc import Sequence
from typing import Self

import numpy as np
import torch
from torch import Tensor

from hf_knn_diverse.engines.base import BaseEngine, Prompts
from hf_knn_diverse.engines.fused.layers import Sources
from hf_knn_diverse.engines.fused.sharing import SharingDecoder
from hf_knn_diverse.engines.fused.top_log_probs import TopLogProbs
from hf_knn_diverse.engines.fused.tree import Tokens, Tree
from hf_knn_diverse.engines.fused.weights import FusedModel
from hf_knn_diverse.kernels.bfloat16 import write_rows
from hf_knn_diverse.kernels.compiling import with_rows
from hf_knn_diverse.kernels.top_k import MOST_TO_SCAN_FOR
from hf_knn_diverse.protocols import LogProbs, Queries


class FusedEngine(BaseEngine):
    """It changes nothing in `model`, which threads may therefore share. Batches reuse its memory."""

    def __init__(self, model: FusedModel, key_layer: str | None, share_states: bool = False) -> None:
        self._model, self._key_layer, self.can_run_chains = model, key_layer, not share_states
        self._decoder = SharingDecoder(model) if share_states else ExactDecoder(model)

    @staticmethod
    def can_read(prompts: Prompts) -> bool:
        """Whether dropping the decoder's padding changes nothing. An encoder-decoder counts its positions."""
        is_seq2seq = prompts.encoder_ids is not None or prompts.encoder_states is not None
        return prompts.mask is None or bool((prompts.mask if is_seq2seq else prompts.mask[:, -1]).all())

    def start(self, prompts: Prompts, beams: int) -> Self:
        """Begin a batch by reading its prompts."""
        ids, lengths = _unpadded(prompts.ids, prompts.mask)
        rows, self._tree, self._sources = np.arange(len(lengths)), Tree(len(lengths)), self._encode(prompts)
        source_tokens = len(self._sources.nodes if self._sources else ids)
        self._decoder.start(len(rows), beams * source_tokens // 4 if self._sources else source_tokens)
        if self._sources:
            for column in prompts.ids.numpy().T:
                self._extend(rows, np.ascontiguousarray(column))
        else:
            self._read_prompts(np.split(ids, lengths.cumsum()[:-1]))
        return self

    def _read_prompts(self, prompts: list[np.ndarray]) -> None:
        """Their common start, such as a system prompt, is run once."""
        starts = np.stack([prompt[: min(map(len, prompts))] for prompt in prompts])
        common = int(np.argmin([*(starts == starts[0]).all(0)[:-1], False]))
        if common:
            self._feed(np.zeros(1, np.int64), starts[0, :common], np.array([common]))
        counts, parents = (
            np.array([len(each) - common for each in prompts]),
            np.arange(len(prompts)) * (not common),
        )
        self._feed(parents, np.concatenate([each[common:] for each in prompts]), counts, counts.cumsum() - 1)

    def logits(self) -> Tensor:
        return self._model.head(torch.from_numpy(self._states))

    def log_probs(self, shortlist_size: int | None) -> LogProbs:
        if not shortlist_size or shortlist_size > MOST_TO_SCAN_FOR:
            return super().log_probs(None)
        top = self._decoder.top_tokens(self._states, shortlist_size)
        return TopLogProbs(self._model.head, self._states, *top)

    def advance_chain(self, row: int, tokens: list[int]) -> None:
        self._feed(np.array([row]), np.array(tokens), np.array([len(tokens)]))
        self._tree.keep(np.zeros(len(tokens), np.int64), self._tree.lengths + np.arange(1 - len(tokens), 1))

    def _extend(self, parents: np.ndarray, tokens: np.ndarray) -> np.ndarray:
        self._feed(parents, tokens, np.ones(len(parents), np.int64))
        return np.arange(len(parents))

    def _feed(
        self,
        parents: np.ndarray,
        ids: np.ndarray,
        counts: np.ndarray,
        outputs: np.ndarray | slice = slice(None),
    ) -> None:
        tokens, new_nodes = self._tree.branch(parents, ids, counts)
        states, inputs = self._decoder(tokens, new_nodes, self._tree.capacity, self._sources)
        self._states = states[outputs] * np.float32(self._model.head_scale)
        vectors = self._states if self._key_layer == "final" else inputs[outputs]
        self.queries = self._decoder.queries(torch.from_numpy(vectors))

    def _encode(self, prompts: Prompts) -> Sources | None:
        if prompts.encoder_states is not None:
            states, lengths = _unpadded(prompts.encoder_states.float(), prompts.encoder_mask)
        elif prompts.encoder_ids is not None:
            ids, lengths = _unpadded(prompts.encoder_ids, prompts.encoder_mask)
            states = self._model.encoder.encode(ids, lengths)
        else:
            return None
        return self._model.decoder.read_sources(states, lengths)


class ExactDecoder:
    """Computes every row in full, and keeps each block's keys and values by tree node."""

    queries = Queries

    def __init__(self, model: FusedModel) -> None:
        self._model = model
        self._caches = [model.decoder.new_cache(0) for _ in model.decoder.blocks]

    def start(self, sentences: int, nodes: int) -> None:
        """Begin a batch. `nodes` is a guess at its tree's size, which saves copies."""
        self._caches = [with_rows(cache, nodes) for cache in self._caches]

    def __call__(
        self, tokens: Tokens, new_nodes: np.ndarray, capacity: int, sources: Sources | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The tokens' last states, and their input to the last feed-forward layer."""

        def cached(block: int, projections: np.ndarray) -> np.ndarray:
            self._caches[block] = with_rows(self._caches[block], capacity)
            return write_rows(projections, self._caches[block], new_nodes)

        return self._model.decoder(tokens, cached, sources)

    def top_tokens(self, states: np.ndarray, size: int) -> Sequence[np.ndarray]:
        return self._model.top_tokens(states, size)


def _unpadded(padded: Tensor, mask: Tensor | None) -> tuple[np.ndarray, np.ndarray]:
    """The entries of all rows, end to end, and each row's count."""
    kept = np.ones(padded.shape[:2], bool) if mask is None else mask.numpy().astype(bool)
    return padded.numpy(force=True)[kept], kept.sum(1)
