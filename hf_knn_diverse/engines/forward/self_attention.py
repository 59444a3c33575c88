"""A self-attention cache that stays in place while beams fork and end."""

from typing import Any

import numpy as np
from torch import Tensor
from transformers.cache_utils import DynamicLayer

_SPARE_POSITIONS = 24


def assign_slots(parents: np.ndarray) -> np.ndarray:
    """A slot for each new row, given its parent's. A parent's first child inherits the slot, uncopied."""
    slots = np.full(len(parents), -1)
    inherited, heirs = np.unique(parents, return_index=True)
    in_range = inherited < len(parents)
    slots[heirs[in_range]] = inherited[in_range]
    free = np.ones(len(parents), dtype=bool)
    free[inherited[in_range]] = False
    slots[slots < 0] = np.flatnonzero(free)
    return slots


class SlotLayer(DynamicLayer):
    """One layer's keys and values, as views of buffers shaped (slots, heads, positions, head width)."""

    keys: Tensor
    values: Tensor

    def __init__(self, filled: DynamicLayer, slots: int) -> None:
        super().__init__()
        self.__dict__.update(vars(filled))
        self._slots = slots
        self._grow(self.keys.shape[2])

    def update(self, key_states: Tensor, value_states: Tensor, *_: Any, **__: Any) -> tuple[Tensor, Tensor]:
        start = self.keys.shape[2]
        end = start + key_states.shape[2]
        if end > self._buffers[0].shape[2]:
            self._grow(end)
        self.view(len(key_states), end)
        self.keys[:, :, start:] = key_states
        self.values[:, :, start:] = value_states
        return self.keys, self.values

    def view(self, rows: int, positions: int) -> None:
        self.keys, self.values = (buffer[:rows, :, :positions] for buffer in self._buffers)

    def copy_rows(self, sources: Tensor, destinations: Tensor, rows: int) -> None:
        """Copy some rows to other slots, after which the first `rows` slots are in use."""
        for buffer, cached in zip(self._buffers, (self.keys, self.values), strict=True):
            buffer[:, :, : cached.shape[2]].index_copy_(0, destinations, cached.index_select(0, sources))
        self.view(rows, self.keys.shape[2])

    def _grow(self, needed: int) -> None:
        positions = needed + max(_SPARE_POSITIONS, needed // 2)
        self._buffers = []
        for cached in (self.keys, self.values):
            rows, heads, length, width = cached.shape
            self._buffers.append(cached.new_empty(self._slots, heads, positions, width))
            self._buffers[-1][:rows, :, :length] = cached
        self.view(rows, length)
