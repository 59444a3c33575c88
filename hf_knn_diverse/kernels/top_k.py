"""Top-k over a vocabulary or a store, faster than `torch.topk`."""

import numpy as np
import torch
from torch import Tensor

from hf_knn_diverse.kernels.compiling import kernel

_BLOCK = 128
_SCANNED_AT_ONCE = 64
MOST_TO_SCAN_FOR = 64


def largest(scores: Tensor, size: int) -> Tensor:
    """Each row's `size` best columns, in any order."""
    rows, columns = scores.shape
    if columns < 4 * size * _BLOCK:
        return scores.topk(min(size, columns), sorted=False).indices
    if scores.is_cpu and scores.dtype == torch.float32 and size <= MOST_TO_SCAN_FOR:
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
    best = np.empty((len(scores), size), np.int64)
    for row in range(len(scores)):
        best[row] = np.argsort(-scores[row, :size])
        keep_best(scores[row, size:], size, scores[row][best[row]], best[row])
    return best


@kernel
def keep_best(scores: np.ndarray, first: int, values: np.ndarray, columns: np.ndarray) -> None:
    """Bring the best `values`, in falling order, up to date with the scores from column `first` on.

    One pass is made, which looks closer only at blocks that beat the least of them.
    """
    for start in range(0, len(scores), _SCANNED_AT_ONCE):
        block, least, better = scores[start : start + _SCANNED_AT_ONCE], values[-1], np.int32(0)
        for i in range(len(block)):
            better |= np.int32(block[i] > least)
        for i in range(len(block) if better else 0):
            if block[i] > values[-1]:
                place = len(values) - 1
                while place and values[place - 1] < block[i]:
                    values[place], columns[place] = values[place - 1], columns[place - 1]
                    place -= 1
                values[place], columns[place] = block[i], first + start + i
