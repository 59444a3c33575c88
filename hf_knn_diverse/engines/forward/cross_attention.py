"""How the rows of a step attend to their sentences' encoder states."""

import contextlib
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from transformers import EncoderDecoderCache, PreTrainedModel
from transformers.modeling_outputs import BaseModelOutput

from hf_knn_diverse.engines.base import Prompts
from hf_knn_diverse.kernels.transfers import to_device
from hf_knn_diverse.models.architectures import architecture_of

_DROP_BELOW = 0.8  # finished sentences stay until dropping them is worth a copy


class EncoderStates:
    """The encoder's output and the cross-attention cache, kept once for each sentence.

    Around each cross-attention, hooks fold a sentence's rows into the time axis. An architecture that is not
    listed has no such hooks, and gets a copy for each row.
    """

    def __init__(self, model: PreTrainedModel, prompts: Prompts, hooks: contextlib.ExitStack) -> None:
        states, mask = prompts.encoder_states, prompts.encoder_mask
        if states is None:
            states = model.get_encoder()(input_ids=prompts.encoder_ids, attention_mask=mask)[0]
        self._states, self._mask, self._sentence_of_row = states, mask, np.arange(len(states))
        self._cell_of_row: Tensor | None = None  # in a (sentences, most rows) grid; None while the two agree
        architecture = architecture_of(model)
        self._folds = architecture is not None and model.config._attn_implementation in ("eager", "sdpa")
        if architecture and architecture.cross_attention and self._folds:
            self._time_first = architecture.time_first
            if mask is not None and not self._time_first:  # a 4D mask is used as it is, whatever the rows
                self._mask = (1 - mask[:, None, None, :].to(states.dtype)) * torch.finfo(states.dtype).min
            for block in model.get_submodule(architecture.blocks):
                attention = block.get_submodule(architecture.cross_attention)
                hooks.enter_context(attention.register_forward_pre_hook(self._fold, with_kwargs=True))
                hooks.enter_context(attention.register_forward_hook(self._unfold))

    def inputs(self) -> dict[str, Any]:
        return {"encoder_outputs": BaseModelOutput(self._states), "attention_mask": self._mask}

    def reorder(self, parents: np.ndarray, cache: EncoderDecoderCache) -> None:
        """Make row i of the next step continue row `parents[i]` of the last."""
        if not self._folds:
            return self._select(parents, cache)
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
        self._cell_of_row = to_device(cells, self._states.device)
        self._row_of_cell = to_device(row_of_cell, self._states.device)

    def _select(self, index: np.ndarray, cache: EncoderDecoderCache) -> None:
        on_device = to_device(index, self._states.device)
        self._states = self._states[on_device]
        self._mask = None if self._mask is None else self._mask[on_device]
        cache.cross_attention_cache.reorder_cache(on_device)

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
        return states.transpose(0, 1) if self._time_first else states
