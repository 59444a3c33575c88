"""A run of pairs with their keys, as one safetensors file."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import compress
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from torch import Tensor

from hf_knn_diverse.corpus import Pair
from hf_knn_diverse.datastore.folder import write_file
from hf_knn_diverse.datastore.manifest import File, ShardEntry, damaged


@dataclass(frozen=True)
class Shard:
    keys: Tensor  # (keys, width) float16, pair after pair
    values: Tensor  # (keys,) int32, the token that follows each key
    lengths: Tensor  # (pairs,) int32, keys per pair
    text: Tensor  # uint8, UTF-8: the first source, its target, the second source, ...
    text_ends: Tensor  # (pairs, 2) int64, where each source and target ends in `text`
    source_hashes: Tensor  # (pairs,) int64

    @classmethod
    def of(cls, pairs: Sequence[Pair], keys: Tensor, values: Tensor, lengths: Tensor) -> "Shard":
        segments = [segment.encode() for pair in pairs for segment in pair]
        return cls(
            keys=keys,
            values=values.int(),
            lengths=lengths.int(),
            text=torch.tensor(np.frombuffer(b"".join(segments), np.uint8)),
            text_ends=torch.tensor(list(map(len, segments)), dtype=torch.long).cumsum(0).view(-1, 2),
            source_hashes=torch.tensor([hash_source(source) for source, _ in pairs], dtype=torch.long),
        )

    @classmethod
    def join(cls, shards: Sequence["Shard"]) -> "Shard":
        return cls.of(
            [pair for shard in shards for pair in shard.pairs()],
            torch.cat([shard.keys for shard in shards]),
            torch.cat([shard.values for shard in shards]),
            torch.cat([shard.lengths for shard in shards]),
        )

    @classmethod
    def open(cls, folder: Path, file: File) -> "Shard":
        return cls(**map_tensors(folder, file))

    def write(self, folder: Path, stem: str = "shard") -> ShardEntry:
        return self.entry(write_tensors(folder, stem, vars(self)))

    def entry(self, file: File) -> ShardEntry:
        return ShardEntry(len(self.lengths), len(self.keys), file)

    def pair(self, row: int) -> Pair:
        text, ends = self.text.numpy(), self.text_ends.numpy()
        start, (middle, end) = ends[row - 1, 1] if row else 0, ends[row]
        return text[start:middle].tobytes().decode(), text[middle:end].tobytes().decode()

    def pairs(self) -> list[Pair]:
        return [self.pair(row) for row in range(len(self.lengths))]

    def without(self, rows: Iterable[int]) -> tuple["Shard", Tensor]:
        """The shard without those pairs, and a mask of the keys that remain."""
        keep = torch.ones(len(self.lengths), dtype=torch.bool)
        keep[list(rows)] = False
        keep_key = keep.repeat_interleave(self.lengths)
        pairs = list(compress(self.pairs(), keep.tolist()))
        return Shard.of(pairs, self.keys[keep_key], self.values[keep_key], self.lengths[keep]), keep_key


def hash_source(source: str) -> int:
    return int.from_bytes(
        hashlib.sha256(source.encode(errors="surrogatepass")).digest()[:8], "little", signed=True
    )


def write_tensors(folder: Path, stem: str, tensors: dict[str, Tensor]) -> File:
    return write_file(folder, stem, ".safetensors", safetensors.torch.save(tensors))


def map_tensors(folder: Path, file: File) -> dict[str, Tensor]:
    """Memory-mapped, so they cost nothing until read, and outlive the deletion of their file."""
    try:
        return safetensors.torch.load_file(folder / file.name)
    except (safetensors.SafetensorError, RuntimeError) as error:
        raise damaged(folder / file.name, f"cannot be read ({error})") from error
