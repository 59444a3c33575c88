"""From a stream of pairs to shards on disk, in order, on every process that there is."""

import hashlib
import json
import logging
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import compress
from pathlib import Path

from tqdm.auto import tqdm

from hf_knn_diverse.corpus import Pair
from hf_knn_diverse.datastore.folder import find_file
from hf_knn_diverse.datastore.manifest import ShardEntry
from hf_knn_diverse.datastore.shard import Shard
from hf_knn_diverse.models.extraction import KeyExtractor

logger = logging.getLogger(__name__)

SHARD_TEXT_BYTES = 2**18  # of targets; about 70,000 keys


@dataclass(frozen=True)
class Extraction:
    shard: Shard  # without the pairs that are too long
    unknown_characters: Counter[str]


class ShardMaker:
    """The work on one chunk of pairs, which any process can do."""

    def __init__(self, extractor: KeyExtractor) -> None:
        self.extractor = extractor
        self.progress: Callable[[int], object] | None = None

    def __call__(self, pairs: list[Pair]) -> Extraction:
        self.extractor.unknown_characters.clear()
        found = self.extractor.extract(pairs, self.progress)
        fits = found.lengths > 0
        shard = Shard.of(list(compress(pairs, fits.tolist())), found.keys, found.values, found.lengths[fits])
        return Extraction(shard, self.extractor.unknown_characters.copy())


def write_shards(
    folder: Path,
    pairs: Iterable[Pair],
    maker: ShardMaker,
    map_maker: Callable[[Iterable[list[Pair]]], Iterator[Extraction]],
    recipe: str,
    total: int | None = None,
) -> list[ShardEntry]:
    """Shards are named after their pairs and the `recipe` of their keys, so an earlier run's are reused."""
    entries: dict[str, ShardEntry | None] = {}
    sizes: dict[str, int] = {}
    waiting: deque[str] = deque()
    unknown: Counter[str] = Counter()
    done = 0

    def finish(stem: str, entry: ShardEntry | None) -> None:
        nonlocal done
        entries[stem] = entry
        done += sizes[stem]
        bar.update(done - bar.n)

    def unfinished_chunks() -> Iterator[list[Pair]]:
        for chunk in _chunks(_distinct(pairs)):
            stem = "shard-" + hashlib.sha256(json.dumps([recipe, chunk]).encode()).hexdigest()[:16]
            sizes[stem] = len(chunk)
            if file := find_file(folder, stem):
                finish(stem, Shard.open(folder, file).entry(file))
            else:
                waiting.append(stem)
                yield chunk

    with tqdm(desc="Extracting keys", total=total, unit=" pairs", disable=None, leave=False) as bar:
        maker.progress = bar.update
        for extraction in map_maker(unfinished_chunks()):
            stem, shard = waiting.popleft(), extraction.shard
            finish(stem, shard.write(folder, stem) if len(shard.keys) else None)
            unknown += extraction.unknown_characters

    written = [entry for stem in sizes if (entry := entries[stem])]
    _report(done - sum(entry.pairs for entry in written), unknown)
    return written


def _distinct(pairs: Iterable[Pair]) -> Iterator[Pair]:
    seen: set[bytes] = set()
    count = 0
    for pair in pairs:
        count += 1
        digest = hashlib.blake2b(repr(pair).encode(), digest_size=15).digest()
        if digest not in seen:
            seen.add(digest)
            yield pair
    if count > len(seen):
        logger.info("Repeated pairs, stored once: %s.", f"{count - len(seen):,}")


def _chunks(pairs: Iterable[Pair]) -> Iterator[list[Pair]]:
    chunk: list[Pair] = []
    size = 0
    for pair in pairs:
        chunk.append(pair)
        size += len(pair[1].encode())
        if size >= SHARD_TEXT_BYTES:
            yield chunk
            chunk, size = [], 0
    if chunk:
        yield chunk


def _report(too_long: int, unknown: Counter[str]) -> None:
    if too_long:
        logger.warning(
            "Pairs left out as too long for the model: %s. Split them to keep them.", f"{too_long:,}"
        )
    if unknown:
        commonest = ", ".join(f"{character!r} in {count:,}" for character, count in unknown.most_common(10))
        logger.warning(
            "The tokenizer cannot represent %s characters, so translations will lack them: %s pairs.",
            len(unknown),
            commonest,
        )
