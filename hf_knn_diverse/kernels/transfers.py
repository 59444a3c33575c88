"""Moving small arrays between the host and a device. Each plain transfer would wait for all queued work."""

import functools
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor


def to_device(array: np.ndarray, device: torch.device) -> Tensor:
    """CUDA copies the array to a buffer of its own before this returns, so it may be changed at once."""
    return torch.from_numpy(array).to(device, non_blocking=device.type == "cuda")


@functools.lru_cache(maxsize=64)
def constant(values: tuple, device: torch.device) -> Tensor:
    with torch.inference_mode(False):
        return torch.tensor(values, dtype=torch.float32, device=device)


def to_host(tensors: Sequence[Tensor]) -> list[np.ndarray]:
    """All in one transfer, as their bytes."""
    if all(each.is_cpu for each in tensors):
        return [each.numpy(force=True) for each in tensors]
    return unpacked(packed(tensors).cpu(), tensors)


def packed(tensors: Sequence[Tensor]) -> Tensor:
    # A single number counts as contiguous whatever its stride, but a view of its bytes needs a stride of 1.
    return torch.cat([x.contiguous().as_strided([x.numel()], [1]).view(torch.uint8) for x in tensors])


def unpacked(content: Tensor, like: Sequence[Tensor]) -> list[np.ndarray]:
    parts = content.split([each.nbytes for each in like])
    return [
        part.clone().view(each.dtype).view(each.shape).numpy() for part, each in zip(parts, like, strict=True)
    ]
