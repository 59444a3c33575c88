"""How the rows of a step attend to their sentences' encoder states."""

import contextlib
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from transformers import EncoderDecoderCache, PreTrainedModel
from transformers.modeling_outputs import BaseModelOutput

from hf_knn_diverse.models.architectures import Architecture
from hf_knn_diverse.models.pooled import Pooled

_DROP_BELOW = 0.8  # finished sentences stay until dropping them is worth a copy


class Source:
    """A copy for each row, which works with any encoder-decoder."""

    def __init__(self, states: Tensor, mask: Tensor | None) -> None:
        self._states = states
        self._mask = mask

    def inputs(self) -> dict[str, Any]:
        return {"encoder_outputs": BaseModelOutput(self._states), "attention_mask": self._mask}

    def follow(self, parents: np.ndarray, cache: EncoderDecoderCache) -> None:
        """Row i of the next step continues row `parents[i]` of the last."""
        self._select(parents, cache)

    def _select(self, index: np.ndarray, cache: EncoderDecoderCache) -> None:
        on_device = torch.from_numpy(index).to(self._states.device)
        self._states = self._states[on_device]
        self._mask = None if self._mask is None else self._mask[on_device]
        cache.cross_attention_cache.reorder_cache(on_device)


class PooledSource(Source):
    """One copy for each sentence, which pooled attention reads in place."""

    def __init__(self, states: Tensor, mask: Tensor | None) -> None:
        super().__init__(states, _ready(mask, states.dtype))

    def follow(self, parents: np.ndarray, cache: EncoderDecoderCache) -> None:
        layers: list[Any] = cache.cross_attention_cache.layers
        if not isinstance(layers[0].keys, Pooled):
            for layer in layers:
                layer.keys, layer.values = Pooled.of(layer.keys), Pooled.of(layer.values)
        nodes = layers[0].keys.nodes[parents]
        for layer in layers:
            layer.keys, layer.values = Pooled(layer.keys.pool, nodes), Pooled(layer.values.pool, nodes)
        self._mask = None if self._mask is None else self._mask[parents]


class FoldedSource(Source):
    """One copy for each sentence. Around cross-attention, a sentence's rows fold into the time axis."""

    def __init__(
        self,
        model: PreTrainedModel,
        architecture: Architecture,
        states: Tensor,
        mask: Tensor | None,
        hooks: contextlib.ExitStack,
    ) -> None:
        self._time_first = architecture.time_first
        super().__init__(states, mask if self._time_first else _ready(mask, states.dtype))
        self._sentence_of_row = np.arange(len(states))
        # In a (sentences, most rows) grid, or None while rows are sentences.
        self._cell_of_row: Tensor | None = None
        for block in model.get_submodule(architecture.blocks):
            attention = block.get_submodule(architecture.cross_attention)
            hooks.enter_context(attention.register_forward_pre_hook(self._fold, with_kwargs=True))
            hooks.enter_context(attention.register_forward_hook(self._unfold))

    def follow(self, parents: np.ndarray, cache: EncoderDecoderCache) -> None:
        sentences = self._sentence_of_row[parents]
        live, renumbered = np.unique(sentences, return_inverse=True)
        if len(live) < _DROP_BELOW * len(self._states):
            self._select(live, cache)
            sentences = renumbered
        self._sentence_of_row = sentences
        if np.array_equal(sentences, np.arange(len(self._states))):
            self._cell_of_row = None
            return
        order = np.argsort(sentences, kind="stable")
        rank = np.empty_like(order)
        rank[order] = np.arange(len(order)) - np.searchsorted(sentences[order], sentences[order])
        width = rank.max() + 1
        cells = sentences * width + rank
        row_of_cell = np.zeros(len(self._states) * width, dtype=np.int64)  # spare cells repeat row 0
        row_of_cell[cells] = np.arange(len(cells))
        self._cell_of_row = torch.from_numpy(cells).to(self._states.device)
        self._row_of_cell = torch.from_numpy(row_of_cell).to(self._states.device)

    def _fold(self, _: nn.Module, args: tuple, kwargs: dict[str, Any]) -> tuple[tuple, dict[str, Any]] | None:
        if self._cell_of_row is None:
            return None
        name = "query" if "query" in kwargs else "hidden_states"
        rows = self._batch_first(args[0] if args else kwargs[name])
        grid = rows.index_select(0, self._row_of_cell).view(len(self._states), -1, rows.shape[2])
        grid = self._batch_first(grid)
        return ((grid, *args[1:]), kwargs) if args else (args, {**kwargs, name: grid})

    def _unfold(self, _: nn.Module, __: tuple, outputs: tuple) -> tuple | None:
        if self._cell_of_row is None:
            return None
        grid = self._batch_first(outputs[0])
        rows = grid.reshape(len(self._row_of_cell), -1, grid.shape[2]).index_select(0, self._cell_of_row)
        return (self._batch_first(rows), *outputs[1:])

    def _batch_first(self, states: Tensor) -> Tensor:
        """Its own inverse."""
        return states.transpose(0, 1) if self._time_first else states


def _ready(mask: Tensor | None, dtype: torch.dtype) -> Tensor | None:
    """The model uses a 4D mask as it is, whatever the number of rows."""
    return None if mask is None else (1 - mask[:, None, None, :].to(dtype)) * torch.finfo(dtype).min
