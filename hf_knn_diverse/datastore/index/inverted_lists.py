"""Gathering the shards' codes into inverted lists, in a temporary file that FAISS memory-maps."""

import tempfile
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from torch import Tensor

from hf_knn_diverse.errors import UserError

_BLOCK = 32  # a fast-scan index reads this many codes at once
_ID_BYTES = 8


def map_inverted_lists(ivf: Any, shard_codes: Sequence[dict[str, Tensor]]) -> None:
    """Give an empty IVF index the codes of all shards, numbered in order."""
    import faiss

    for shard in shard_codes:
        lists, codes = shard["lists"], shard["codes"]
        if lists.min() < 0 or lists.max() >= ivf.nlist or codes.shape != (len(lists), ivf.code_size):
            raise UserError("The store's codes do not fit its index. Check it with knn-diverse verify.")
    sizes = np.sum(
        [np.bincount(shard["lists"].numpy(), minlength=ivf.nlist) for shard in shard_codes], axis=0
    )
    capacities = -(-sizes // _BLOCK) * _BLOCK
    # A list is its codes and then its ids.
    offsets = np.cumsum([0, *capacities]) * (ivf.code_size + _ID_BYTES)
    code_starts, id_starts = offsets[:-1], offsets[:-1] + capacities * ivf.code_size

    with tempfile.NamedTemporaryFile(prefix="knn-diverse-") as file:
        # Written in full first: a full disk is an error here, but would be a crash through the mapping.
        file.writelines(bytes(size) for size in np.diff(offsets).tolist())
        file.flush()
        memory = np.asarray(np.memmap(file, np.uint8))
        _scatter(memory, shard_codes, code_starts, id_starts, ivf.code_size)
        if isinstance(ivf, faiss.IndexIVFPQFastScan):
            for start, end in zip(code_starts, id_starts, strict=True):
                memory[start:end] = _interleave(memory[start:end], ivf.code_size)

        mapped: Any = faiss.OnDiskInvertedLists(ivf.nlist, ivf.code_size, file.name)
        mapped.lists.clear()
        for place in np.column_stack([sizes, capacities, code_starts]).tolist():
            extent = faiss.OnDiskOneList()
            extent.size, extent.capacity, extent.offset = place
            mapped.lists.push_back(extent)
        mapped.totsize, mapped.read_only, mapped.prefetch_nthread = len(memory), True, 0
        mapped.do_mmap()
    ivf.replace_invlists(mapped, True)
    mapped.this.disown()  # the index owns it now
    ivf.ntotal = int(sizes.sum())


def _scatter(
    memory: np.ndarray,
    shard_codes: Sequence[dict[str, Tensor]],
    code_starts: np.ndarray,
    id_starts: np.ndarray,
    code_size: int,
) -> None:
    code_at, id_slots = sliding_window_view(memory, code_size, writeable=True), memory.view(np.int64)
    filled = np.zeros(len(code_starts), np.int64)
    first_id = 0
    for shard in shard_codes:
        lists, rows = (tensor.numpy() for tensor in shard["lists"].sort(stable=True))
        counts = np.bincount(lists, minlength=len(filled))
        places = np.arange(len(lists)) + (filled - (counts.cumsum() - counts))[lists]
        code_at[code_starts[lists] + places * code_size] = shard["codes"].numpy()[rows]
        id_slots[id_starts[lists] // _ID_BYTES + places] = first_id + rows
        filled += counts
        first_id += len(rows)


def _interleave(codes: np.ndarray, code_size: int) -> np.ndarray:
    """FAISS's `pq4_pack_codes`, which its Python package does not expose.

    Per block and 4-bit column there are 16 bytes. They hold the codes 0, 8, 1, 9, ... 7, 15 in their low
    halves, and the codes 16, 24, 17, ... in their high halves.
    """
    low, high = codes.reshape(-1, 2, 2, 8, code_size).transpose(1, 0, 4, 3, 2)
    return np.stack([low & 0x0F | high << 4, low >> 4 | high & 0xF0], axis=2).ravel()
