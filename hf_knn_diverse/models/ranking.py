"""The few best of very many scores."""

import numpy as np
import torch
from torch import Tensor

from hf_knn_diverse.models.kernels import kernel

_BLOCK = 128
_MOST_TO_SCAN_FOR = 64


def largest(scores: Tensor, size: int) -> Tensor:
    """Each row's `size` best columns, in any order."""
    rows, columns = scores.shape
    if columns < 4 * size * _BLOCK:
        return scores.topk(min(size, columns), sorted=False).indices
    if scores.is_cpu and scores.dtype == torch.float32 and size <= _MOST_TO_SCAN_FOR:
        return torch.from_numpy(_scan(scores.detach().contiguous().numpy(), size))
    whole = columns - columns % _BLOCK  # the best columns lie in the best blocks
    blocks = scores[:, :whole].unflatten(1, (-1, _BLOCK))
    best = blocks.amax(2).topk(size, sorted=False).indices
    chosen = blocks[torch.arange(rows, device=scores.device)[:, None], best].flatten(1)
    top = torch.cat([chosen, scores[:, whole:]], 1).topk(size, sorted=False).indices
    starts = torch.nn.functional.pad(best * _BLOCK, (0, 1), value=whole)  # the remainder is a last block
    return starts.gather(1, top // _BLOCK) + top % _BLOCK


@kernel
def _scan(scores: np.ndarray, size: int) -> np.ndarray:
    """One pass over each row, which looks closer only at blocks that beat the best so far."""
    best = np.empty((len(scores), size), np.int64)
    for row in range(len(scores)):
        columns = np.argsort(-scores[row, :size])
        values = scores[row][columns]
        for start in range(size, scores.shape[1], _BLOCK):
            block, least, better = scores[row, start : start + _BLOCK], values[-1], np.int32(0)
            for i in range(len(block)):
                better |= np.int32(block[i] > least)
            for i in range(len(block) if better else 0):
                if block[i] > values[-1]:
                    place = size - 1
                    while place and values[place - 1] < block[i]:
                        values[place], columns[place] = values[place - 1], columns[place - 1]
                        place -= 1
                    values[place], columns[place] = block[i], start + i
        best[row] = columns
    return best
