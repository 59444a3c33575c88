"""The shards of one manifest, seen as one sequence of keys and one of pairs."""

from collections.abc import Iterable
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from hf_knn_diverse.corpus import Pair
from hf_knn_diverse.datastore.key_rows import FileKeys, MappedKeys
from hf_knn_diverse.datastore.manifest import Manifest, damaged
from hf_knn_diverse.datastore.shard import Shard, hash_source, map_tensors

MAPPED_KEY_BYTES = 1_500_000_000


class Contents:
    """Opens every file at once, so that later changes to the folder cannot reach it."""

    def __init__(self, folder: Path, manifest: Manifest) -> None:
        self.folder = folder
        self.manifest = manifest
        self.shards = [Shard.open(folder, entry.file) for entry in manifest.shards]
        self.codes = [map_tensors(folder, entry.codes) if entry.codes else None for entry in manifest.shards]
        self.trained_index = (folder / manifest.index.file.name).read_bytes() if manifest.index.file else None
        for shard, entry in zip(self.shards, manifest.shards, strict=True):
            if (len(shard.lengths), *shard.keys.shape) != (entry.pairs, entry.keys, manifest.width):
                raise damaged(folder / entry.file.name, "does not hold what the manifest says")
        self.first_keys = np.cumsum([0, *(entry.keys for entry in manifest.shards)])
        self.first_pairs = np.cumsum([0, *(entry.pairs for entry in manifest.shards)])
        self.read_keys: MappedKeys | FileKeys
        if manifest.key_bytes <= MAPPED_KEY_BYTES:
            keys = [shard.keys.numpy() for shard in self.shards]
            self.read_keys = MappedKeys(keys, self.first_keys, manifest.width)
        else:
            paths = [folder / entry.file.name for entry in manifest.shards]
            self.read_keys = FileKeys(paths, self.first_keys, manifest.width)

    @cached_property
    def values(self) -> Tensor:
        """(keys + 1,). The last is 0, the token of the missing id -1."""
        return torch.cat([*(shard.values for shard in self.shards), torch.zeros(1, dtype=torch.int32)])

    @cached_property
    def pair_ends(self) -> Tensor:
        """(pairs + 1,) the id after each pair's last key. The last is 0, for the missing pair -1."""
        ends = [
            start + shard.lengths.cumsum(0)
            for start, shard in zip(self.first_keys, self.shards, strict=False)
        ]
        return torch.cat([*ends, torch.zeros(1, dtype=torch.long)])

    def pair_of(self, ids: Tensor) -> Tensor:
        numbers = torch.searchsorted(self.pair_ends[:-1], ids.cpu().contiguous(), right=True)
        return numbers.to(ids.device).masked_fill(ids < 0, -1)

    def tokens_after(self, ids: Tensor, n: int) -> Tensor:
        starts = ids.cpu()
        following = starts[..., None] + torch.arange(n)
        past_end = following >= self.pair_ends[self.pair_of(starts)].masked_fill(starts < 0, -1)[..., None]
        tokens = self.values[following.masked_fill(past_end, -1)].long()
        return tokens.masked_fill(past_end, -1).to(ids.device)

    def locate(self, number: int) -> tuple[int, int]:
        """The shard of a pair, and its row there."""
        if not 0 <= number < self.first_pairs[-1]:
            raise IndexError(f"The store has no pair {number}.")
        shard = int(self.first_pairs.searchsorted(number, side="right")) - 1
        return shard, number - int(self.first_pairs[shard])

    def pairs(self, numbers: Iterable[int]) -> list[Pair]:
        return [self.shards[shard].pair(row) for shard, row in map(self.locate, map(int, numbers))]

    def with_source(self, source: str) -> dict[Pair, int]:
        """The pairs with exactly this source and their numbers, oldest first."""
        hashes, numbers = self._by_source_hash
        wanted = hash_source(source)
        found = numbers[hashes.searchsorted(wanted) : hashes.searchsorted(wanted, side="right")].tolist()
        pairs = zip(self.pairs(found), found, strict=True)
        return {pair: number for pair, number in pairs if pair[0] == source}

    @cached_property
    def _by_source_hash(self) -> tuple[np.ndarray, np.ndarray]:
        hashes = np.concatenate(
            [np.empty(0, np.int64), *(shard.source_hashes.numpy() for shard in self.shards)]
        )
        numbers = hashes.argsort(kind="stable")
        return hashes[numbers], numbers
