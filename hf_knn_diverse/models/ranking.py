"""The few best of very many scores."""

import torch
from torch import Tensor

_BLOCK = 128


def largest(scores: Tensor, size: int) -> Tensor:
    """Each row's `size` best columns, in any order. They lie in its `size` best blocks."""
    rows, columns = scores.shape
    if columns < 4 * size * _BLOCK:
        return scores.topk(min(size, columns), sorted=False).indices
    whole = columns - columns % _BLOCK
    blocks = scores[:, :whole].unflatten(1, (-1, _BLOCK))
    best = blocks.amax(2).topk(size, sorted=False).indices
    chosen = blocks[torch.arange(rows, device=scores.device)[:, None], best].flatten(1)
    top = torch.cat([chosen, scores[:, whole:]], 1).topk(size, sorted=False).indices
    starts = torch.nn.functional.pad(best * _BLOCK, (0, 1), value=whole)  # the remainder is a last block
    return starts.gather(1, top // _BLOCK) + top % _BLOCK
