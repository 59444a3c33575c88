"""A run of pairs with their keys, as one safetensors file.

A *passage* is a source and a target that the model read together: a whole pair, or one sentence of it.
"""

import hashlib
import json
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import compress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import safetensors.torch
import torch
from torch import Tensor

from hf_knn_diverse.datastore.files.folder import write_file
from hf_knn_diverse.datastore.files.manifest import File, ShardEntry, damaged
from hf_knn_diverse.text import Pair, Span
from hf_knn_diverse.text.occurrences import AnnotatedPair, Occurrence, occurrences_of
from hf_knn_diverse.text.source_text import normalized
from hf_knn_diverse.text.spelling import search_key


class Passage(NamedTuple):
    source: Span  # in the characters of its pair
    target: Span
    length: int  # in keys

    def text_in(self, pair: Pair) -> Pair:
        return pair[0][slice(*self.source)], pair[1][slice(*self.target)]


class Record(NamedTuple):
    """All that a shard knows of a pair, but for its keys."""

    pair: Pair  # perhaps an `AnnotatedPair`
    passages: Sequence[Passage]

    @classmethod
    def whole(cls, pair: Pair, length: int) -> Record:
        return cls(pair, [Passage((0, len(pair[0])), (0, len(pair[1])), length)])


@dataclass(frozen=True)
class Shard:
    keys: Tensor  # (keys, width) float16, passage after passage
    values: Tensor  # (keys,) int32, the token that follows each key
    predictions: Tensor  # (keys,) int32, the token that the model found likeliest there
    log_probs: Tensor  # (keys, 2) float16, the model's for the value and for the prediction
    lengths: Tensor  # (pairs,) int32, keys per pair
    text: Tensor  # uint8, UTF-8: the first source, its target, the second source, ...
    text_ends: Tensor  # (pairs, 2) int64, where each source and target ends in `text`
    source_hashes: Tensor  # (pairs,) int64
    details: Tensor  # uint8, UTF-8: a JSON object for each pair that has "occurrences"
    detail_ends: Tensor  # (pairs,) int64
    passage_counts: Tensor  # (pairs,) int32
    passage_lengths: Tensor  # (passages,) int32, keys per passage
    passage_spans: Tensor  # (passages, 4) int32, where its source and its target start and end
    passage_hashes: Tensor  # (passages,) int64, of its source's `search_key`

    @classmethod
    def of(
        cls, records: Sequence[Record], keys: Tensor, values: Tensor, predictions: Tensor, log_probs: Tensor
    ) -> Shard:
        passages = [passage for record in records for passage in record.passages]
        text, text_ends = _packed(segment for record in records for segment in record.pair)
        details, detail_ends = _packed(_details(each.pair) for each in records)
        return cls(
            keys=keys,
            values=values.int(),
            predictions=predictions.int(),
            log_probs=log_probs.half(),
            lengths=_ints(sum(each.length for each in record.passages) for record in records),
            text=text,
            text_ends=text_ends.view(-1, 2),
            source_hashes=_hashes(record.pair[0] for record in records),
            details=details,
            detail_ends=detail_ends,
            passage_counts=_ints(len(record.passages) for record in records),
            passage_lengths=_ints(each.length for each in passages),
            passage_spans=_ints(end for each in passages for end in (*each.source, *each.target)).view(-1, 4),
            passage_hashes=_hashes(
                search_key(each.text_in(pair)[0]) for pair, its in records for each in its
            ),
        )

    @classmethod
    def join(cls, shards: Sequence[Shard]) -> Shard:
        by_key = zip(*(shard._by_key for shard in shards), strict=True)
        return cls.of([record for shard in shards for record in shard.records()], *map(torch.cat, by_key))

    @classmethod
    def open(cls, folder: Path, file: File) -> Shard:
        tensors = map_tensors(folder, file)
        return cls(**(tensors if "log_probs" in tensors else _from_version_1(tensors)))

    def write(self, folder: Path, stem: str = "shard") -> ShardEntry:
        return self.entry(write_tensors(folder, stem, vars(self)))

    def entry(self, file: File) -> ShardEntry:
        return ShardEntry(len(self.lengths), len(self.keys), file)

    def pair(self, row: int) -> Pair:
        text, ends = self.text.numpy(), self.text_ends.numpy()
        start, (middle, end) = ends[row - 1, 1] if row else 0, ends[row]
        pair = text[start:middle].tobytes().decode(), text[middle:end].tobytes().decode()
        detail_ends = self.detail_ends.numpy()
        details = self.details.numpy()[detail_ends[row - 1] if row else 0 : detail_ends[row]].tobytes()
        occurrences = json.loads(details).get("occurrences", ()) if details else ()
        return AnnotatedPair(pair, map(Occurrence.from_json, occurrences)) if occurrences else pair

    def normalized_hashes(self) -> Tensor:
        """`source_hashes`, of the sources in NFC. An earlier release may have stored another form."""
        if unicodedata.is_normalized("NFC", self.text.numpy().tobytes().decode()):
            return self.source_hashes
        return _hashes(normalized(source) for source, _ in self.pairs())

    def pairs(self) -> list[Pair]:
        return [self.pair(row) for row in range(len(self.lengths))]

    def records(self) -> list[Record]:
        columns = zip(self.passage_spans.tolist(), self.passage_lengths.tolist(), strict=True)
        passages = (Passage((a, b), (c, d), length) for (a, b, c, d), length in columns)
        counts = zip(self.pairs(), self.passage_counts.tolist(), strict=True)
        return [Record(pair, [next(passages) for _ in range(count)]) for pair, count in counts]

    def without(self, rows: Iterable[int]) -> tuple[Shard, Tensor]:
        """The shard without those pairs, and a mask of the keys that remain."""
        keep = torch.ones(len(self.lengths), dtype=torch.bool)
        keep[list(rows)] = False
        keep_key = keep.repeat_interleave(self.lengths)
        records = list(compress(self.records(), keep.tolist()))
        return Shard.of(records, *(tensor[keep_key] for tensor in self._by_key)), keep_key

    @property
    def _by_key(self) -> tuple[Tensor, ...]:
        return self.keys, self.values, self.predictions, self.log_probs


def _details(pair: Pair) -> str:
    occurrences = [each.to_json() for each in occurrences_of(pair)]
    return json.dumps({"occurrences": occurrences}) if any(occurrences) else ""


def _from_version_1(tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    """Each pair is one passage. What only the model can tell stays blank until the store is upgraded."""
    lengths, text = tensors["lengths"], tensors["text"].numpy()
    characters = np.append(0, np.cumsum(text & 0xC0 != 0x80))  # before each byte; 10xxxxxx continues one
    sizes = torch.from_numpy(np.diff(characters[tensors["text_ends"].flatten().numpy()], prepend=0))
    return tensors | {
        "predictions": torch.zeros_like(tensors["values"]),
        "log_probs": torch.zeros(len(tensors["values"]), 2, dtype=torch.float16),
        "details": torch.zeros(0, dtype=torch.uint8),
        "detail_ends": torch.zeros(len(lengths), dtype=torch.long),
        "passage_counts": torch.ones_like(lengths),
        "passage_lengths": lengths.clone(),
        "passage_spans": torch.stack([0 * sizes, sizes], 1).view(-1, 4).int(),
        "passage_hashes": tensors["source_hashes"].clone(),
    }


def _packed(texts: Iterable[str]) -> tuple[Tensor, Tensor]:
    """Their bytes, and where each ends."""
    encoded = [text.encode() for text in texts]
    ends = torch.tensor(list(map(len, encoded)), dtype=torch.long).cumsum(0)
    return torch.tensor(np.frombuffer(b"".join(encoded), np.uint8)), ends


def _ints(numbers: Iterable[int]) -> Tensor:
    return torch.from_numpy(np.fromiter(numbers, np.int32))


def _hashes(sources: Iterable[str]) -> Tensor:
    return torch.from_numpy(np.fromiter(map(hash_source, sources), np.int64))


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
