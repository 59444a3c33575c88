"""From a stream of pairs to shards on disk, in order, on every process that there is."""

import hashlib
import json
import logging
import tempfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from tqdm.auto import tqdm

from hf_knn_diverse.datastore.building.passages import shard_of
from hf_knn_diverse.datastore.files.folder import find_file
from hf_knn_diverse.datastore.files.manifest import ShardEntry
from hf_knn_diverse.datastore.files.shard import Shard
from hf_knn_diverse.models.extraction import KeyExtractor
from hf_knn_diverse.text import Pair

logger = logging.getLogger(__name__)

SHARD_TEXT_BYTES = 2**18  # of targets; about 70,000 keys


@dataclass(frozen=True)
class Extraction:
    shard: Shard  # without the pairs that are too long
    unknown_characters: Counter[str]


class ShardMaker:
    """The work on one chunk of pairs, which any process can do."""

    def __init__(self, extractor: KeyExtractor, split_sentences: bool) -> None:
        self.extractor = extractor
        self.split_sentences = split_sentences
        self.progress: Callable[[int], object] | None = None

    def __call__(self, pairs: list[Pair]) -> Extraction:
        shard = shard_of(pairs, self.extractor, self.split_sentences, self.progress)
        return Extraction(shard, self.extractor.unknown_characters(pairs))


def write_shards(
    folder: Path,
    pairs: Iterable[Pair],
    maker: ShardMaker,
    map_maker: Callable[[Iterable[list[Pair]]], Iterator[Extraction]],
    recipe: str,
) -> list[ShardEntry]:
    """Shards are named after their pairs and the `recipe` of their keys, so an earlier run's are reused."""
    sizes: dict[str, int] = {}  # pairs per shard, in order
    entries: dict[str, ShardEntry] = {}
    unknown: Counter[str] = Counter()
    with tempfile.TemporaryFile(dir=folder) as spool:
        # All input is read first, so that a bad last line fails in seconds and progress has a total.
        for chunk in _chunks(_distinct(pairs)):
            line = json.dumps(chunk).encode() + b"\n"
            stem = "shard-" + hashlib.sha256(recipe.encode() + line).hexdigest()[:16]
            sizes[stem] = len(chunk)
            if file := find_file(folder, stem):
                entries[stem] = Shard.open(folder, file).entry(file)
            else:
                spool.write(line)
        spool.seek(0)

        pending = [stem for stem in sizes if stem not in entries]
        done = sum(sizes[stem] for stem in entries)
        if done:
            logger.info("Reusing the keys of %s pairs from an earlier run.", f"{done:,}")
        with progress_bar("Extracting keys", "pairs", sum(sizes.values()), done) as bar:
            maker.progress = bar.update
            chunks = (list(map(tuple, json.loads(line))) for line in spool)
            for stem, extraction in zip(pending, map_maker(chunks), strict=True):
                if len(extraction.shard.keys):
                    entries[stem] = extraction.shard.write(folder, stem)
                unknown += extraction.unknown_characters
                done += sizes[stem]
                bar.update(done - bar.n)  # the other processes' share

    _report(done - sum(entry.pairs for entry in entries.values()), unknown)
    return [entries[stem] for stem in sizes if stem in entries]


def progress_bar(description: str, unit: str, total: int, done: int = 0) -> tqdm:
    return tqdm(desc=description, unit=f" {unit}", total=total, initial=done, delay=1, disable=None)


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
        logger.warning(
            "Translations will lack characters that the tokenizer cannot represent. Pairs with each: %s%s.",
            ", ".join(f"{character!r} in {count:,}" for character, count in unknown.most_common(10)),
            f", and {len(unknown) - 10:,} rarer ones" if len(unknown) > 10 else "",
        )
