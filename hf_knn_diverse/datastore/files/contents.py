"""The shards of one manifest, seen as one sequence of keys and one of pairs."""

from collections.abc import Iterable
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from hf_knn_diverse.datastore.files.key_rows import FileKeys, MappedKeys
from hf_knn_diverse.datastore.files.manifest import Manifest, damaged
from hf_knn_diverse.datastore.files.shard import Shard, hash_source, map_tensors
from hf_knn_diverse.text import Pair
from hf_knn_diverse.text.occurrences import AnnotatedPair, occurrences_of
from hf_knn_diverse.text.source_text import normalized
from hf_knn_diverse.text.spelling import search_key

MAPPED_KEY_BYTES = 1_500_000_000


class Contents:
    """Opens every file at once, so that later changes to the folder cannot reach it."""

    def __init__(self, folder: Path, manifest: Manifest) -> None:
        self.folder = folder
        self.manifest = manifest
        self.shards = [Shard.open(folder, entry.file) for entry in manifest.shards]
        self.codes = [map_tensors(folder, entry.codes) if entry.codes else None for entry in manifest.shards]
        self.adapter = map_tensors(folder, manifest.adapter.file) if manifest.adapter else {}
        self.projection = map_tensors(folder, manifest.projection) if manifest.projection else {}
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
        return self._column("values", torch.int32)

    @cached_property
    def predictions(self) -> Tensor:
        """(keys + 1,) the token that the model found likeliest at each key."""
        return self._column("predictions", torch.int32)

    @cached_property
    def log_probs(self) -> Tensor:
        """(keys + 1, 2) the model's for each value and each prediction, when the key was stored."""
        return self._column("log_probs", torch.float16, 2)

    @cached_property
    def pair_ends(self) -> Tensor:
        """(pairs,) the id after each pair's last key."""
        return self._column("lengths", torch.long)[:-1].cumsum(0)

    @cached_property
    def passage_ends(self) -> Tensor:
        """(passages,) the id after each passage's last key."""
        return self._column("passage_lengths", torch.long)[:-1].cumsum(0)

    def pair_of(self, ids: Tensor) -> Tensor:
        numbers = torch.searchsorted(self.pair_ends, ids.cpu().contiguous(), right=True)
        return numbers.to(ids.device).masked_fill(ids < 0, -1)

    def tokens_after(self, ids: Tensor, n: int) -> Tensor:
        starts = ids.cpu().contiguous()
        following = starts[..., None] + torch.arange(n)
        past_end = torch.searchsorted(self.passage_ends, following, right=True) != torch.searchsorted(
            self.passage_ends, starts[..., None], right=True
        )
        past_end |= starts[..., None] < 0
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

    def with_source(self, source: str) -> dict[int, Pair]:
        """The pairs with this source by their numbers, oldest first. All texts here are in NFC."""
        found = self._pairs_by_source(source)
        pairs = (AnnotatedPair(map(normalized, each), occurrences_of(each)) for each in self.pairs(found))
        return {number: pair for number, pair in zip(found, pairs, strict=True) if pair[0] == source}

    def passages_spelled_like(self, source: str) -> list[Pair]:
        """The passages whose source has the hash of this one's `search_key`, oldest first."""
        found = self.passages(self._passages_by_source(search_key(source)))
        return [(normalized(one), normalized(other)) for one, other in found]

    def a_passage_of(self, number: int) -> Pair:
        """One like those that the translator searches for: a sentence of the pair, if it has any."""
        ends = self._passage_places[1]
        first = int(ends[number - 1]) if number else 0
        sentences = range(first + 1, ends[number])
        return self.passages([sentences[number % len(sentences)] if sentences else first])[0]

    def passages(self, numbers: list[int]) -> list[Pair]:
        if not numbers:
            return []
        spans, ends = self._passage_places
        places = zip(
            self.pairs(ends.searchsorted(numbers, side="right")), spans[numbers].tolist(), strict=True
        )
        return [(source[a:b], target[c:d]) for (source, target), (a, b, c, d) in places]

    @cached_property
    def _pairs_by_source(self) -> _SourceIndex:
        return _SourceIndex(
            np.concatenate([np.zeros(0, np.int64), *(each.normalized_hashes() for each in self.shards)])
        )

    @cached_property
    def _passages_by_source(self) -> _SourceIndex:
        return _SourceIndex(self._column("passage_hashes", torch.long)[:-1].numpy())

    @cached_property
    def _passage_places(self) -> tuple[np.ndarray, np.ndarray]:
        """Each passage's spans, and the number after each pair's last passage."""
        spans = torch.cat([shard.passage_spans for shard in self.shards])
        return spans.numpy(), self._column("passage_counts", torch.long).cumsum(0).numpy()

    def _column(self, name: str, dtype: torch.dtype, *width: int) -> Tensor:
        """One tensor of all shards, and a 0 after it."""
        return torch.cat(
            [*(getattr(shard, name) for shard in self.shards), torch.zeros(1, *width, dtype=dtype)]
        )


class _SourceIndex:
    def __init__(self, hashes: np.ndarray) -> None:
        self._numbers = hashes.argsort(kind="stable")
        self._hashes = hashes[self._numbers]

    def __call__(self, source: str) -> list[int]:
        """The positions of the source's hash, in rising order."""
        wanted = hash_source(source)
        found = slice(self._hashes.searchsorted(wanted), self._hashes.searchsorted(wanted, side="right"))
        return self._numbers[found].tolist()
