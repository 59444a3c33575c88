"""Fetching scattered keys by id. Both readers take the ids in rising order."""

import json
import os
import weakref
from collections.abc import Sequence
from itertools import repeat
from pathlib import Path

import numpy as np

_SPARE_DESCRIPTORS = 256


class MappedKeys:
    """The faster way while all keys may stay in memory."""

    def __init__(self, shard_keys: Sequence[np.ndarray], first_keys: np.ndarray, width: int) -> None:
        self.shard_keys, self.first_keys, self.width = shard_keys, first_keys, width

    def __call__(self, ids: np.ndarray) -> np.ndarray:
        keys = np.empty((len(ids), self.width), np.float16)
        bounds = ids.searchsorted(self.first_keys)
        for shard in np.flatnonzero(bounds[1:] > bounds[:-1]).tolist():
            here = slice(bounds[shard], bounds[shard + 1])
            # The default mode would copy twice.
            self.shard_keys[shard].take(ids[here] - self.first_keys[shard], 0, keys[here], mode="clip")
        return keys


class FileKeys:
    """One read per key. A mapping would fetch hundreds of its neighbours too, and keep them resident."""

    def __init__(self, paths: Sequence[Path], first_keys: np.ndarray, width: int) -> None:
        self.first_keys, self.width = first_keys, width
        _allow_open_files(len(paths))
        descriptors = []
        for path in paths:
            descriptors.append(os.open(path, os.O_RDONLY))
            weakref.finalize(self, os.close, descriptors[-1])
        self.descriptors = np.array(descriptors)
        self.offsets = np.array([_offset_of_keys(descriptor) for descriptor in descriptors])

    def __call__(self, ids: np.ndarray) -> np.ndarray:
        shards, size = self.first_keys.searchsorted(ids, side="right") - 1, 2 * self.width
        offsets = self.offsets[shards] + (ids - self.first_keys[shards]) * size
        keys = bytearray().join(
            map(os.pread, self.descriptors[shards].tolist(), repeat(size), offsets.tolist())
        )
        return np.frombuffer(keys, np.float16).reshape(-1, self.width)


def _offset_of_keys(descriptor: int) -> int:
    """A safetensors file is the size of a JSON header in 8 bytes, that header, and the tensors."""
    header_size = int.from_bytes(os.pread(descriptor, 8, 0), "little")
    return 8 + header_size + json.loads(os.pread(descriptor, header_size, 8))["keys"]["data_offsets"][0]


def _allow_open_files(count: int) -> None:
    """The usual soft limit of 1,024 is too low for a store of 100 million keys."""
    import resource  # Windows lacks it, and needs it only with a store

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = 3 * count + _SPARE_DESCRIPTORS  # an update has up to three versions of a store open
    if 0 <= soft < wanted:
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted if hard < 0 else min(wanted, hard), hard))
