"""Packed states, (tokens, width): their positions, and the padded form that attention needs."""

import copy
import functools
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

SHORT = 64  # tokens


def to_tensor(array: np.ndarray, device: torch.device) -> Tensor:
    tensor = torch.from_numpy(array)
    return tensor if device.type == "cpu" else tensor.to(device, non_blocking=True)


def to_numpy(values: Tensor) -> np.ndarray:
    return (values if values.dtype == torch.float32 else values.float()).numpy(force=True)


@functools.lru_cache(maxsize=128)
def sinusoids(length: int, width: int) -> np.ndarray:
    angles = np.arange(length)[:, None] * np.geomspace(np.pi / 2, 1 / 1024, width // 2)
    return np.hstack([np.sin(angles), np.cos(angles)]).astype(np.float32)


@functools.lru_cache(maxsize=32)
def distance_bias(length: int, heads: int) -> np.ndarray:
    """(heads, length, length): ALiBi (Press et al. 2022), with even heads leaning left and odd ones right."""
    offsets = np.arange(length) - np.arange(length)[:, None]
    head = np.arange(heads)[:, None, None]
    slopes = 8.0 ** -(head // 2 * 4 / heads)
    return (-slopes * np.abs(offsets + (-1) ** head)).astype(np.float32)


class Layout:
    """Where packed tokens lie in their padded batch, and what attention may see of them."""

    def __init__(
        self, mask: np.ndarray, width: int, heads: int, dtype: torch.dtype, device: torch.device
    ) -> None:
        self.shape, self.heads = mask.shape, heads
        seen = mask.cumsum(1)
        from_both_ends = np.stack([seen, seen[:, -1:] - seen], 2)[mask]
        table = to_tensor(sinusoids(mask.shape[1] + 1, width // 2), device)
        self.positions = F.embedding(to_tensor(from_both_ends, device), table).flatten(1)
        self.bias = to_tensor(distance_bias(mask.shape[1], heads), device).to(dtype)[None]
        self.padding = self.places = None
        if not mask.all():
            self.padding = to_tensor(np.where(mask, np.float32(0), -np.inf)[:, None, None], device).to(dtype)
            self.bias = self.bias + self.padding
            self.places = to_tensor(np.flatnonzero(mask), device)

    @classmethod
    def of(cls, mask: np.ndarray, *model: Any) -> "Layout":
        """As the constructor, but a lone short sentence reuses the layout of its length.

        Only in inference mode, since training cannot use the tensors made there.
        """
        if len(mask) == 1 and mask.size <= SHORT and torch.is_inference_mode_enabled() and mask.all():
            return _one_sentence(mask.size, *model)
        return cls(mask, *model)

    def unpack(self, packed: Tensor) -> Tensor:
        """(tokens, width) to (batch, length, width)."""
        return self._padded(packed).view(*self.shape, -1)

    def by_head(self, packed: Tensor) -> Tensor:
        """(tokens, width) to (batch, heads, length, head width)."""
        return self._padded(packed).view(*self.shape, self.heads, -1).transpose(1, 2)

    def parts_by_head(self, packed: Tensor, parts: int) -> tuple[Tensor, ...]:
        """`by_head` for each of several projections that were made as one."""
        return self._padded(packed).view(*self.shape, parts, self.heads, -1).permute(2, 0, 3, 1, 4).unbind()

    def attend(self, query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None) -> Tensor:
        """The result is packed."""
        by_token = F.scaled_dot_product_attention(query, key, value, mask).transpose(1, 2)
        flat = by_token.reshape(self.shape[0] * self.shape[1], -1)
        return flat if self.places is None else flat.index_select(0, self.places)

    def only(self, marked: np.ndarray) -> Self:
        """The layout of the marked tokens, (batch, length), which keep their places."""
        layout = copy.copy(self)
        layout.places = to_tensor(np.flatnonzero(marked), self.bias.device)
        return layout

    def _padded(self, packed: Tensor) -> Tensor:
        if self.places is None:
            return packed
        return packed.new_zeros(self.shape[0] * self.shape[1], packed.shape[1]).index_copy_(
            0, self.places, packed
        )


@functools.lru_cache(maxsize=2 * SHORT)
def _one_sentence(length: int, *model: Any) -> Layout:
    return Layout(np.ones((1, length), bool), *model)
