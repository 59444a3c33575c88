"""From a stream of pairs to shards on disk, in order, on every process that there is."""

import copy
import hashlib
import json
import logging
import sys
import tempfile
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

from torch import Tensor
from tqdm.auto import tqdm

from hf_knn_diverse.datastore.building.passages import passage_sources, shard_of
from hf_knn_diverse.datastore.files.folder import find_file
from hf_knn_diverse.datastore.files.manifest import ShardEntry
from hf_knn_diverse.datastore.files.projection import projected
from hf_knn_diverse.datastore.files.shard import Shard
from hf_knn_diverse.engines.extraction import KeyExtractor
from hf_knn_diverse.text import Pair
from hf_knn_diverse.text.occurrences import AnnotatedPair, Occurrence, occurrences_of

logger = logging.getLogger(__name__)

Chunk = tuple[list[Pair], Mapping[str, Sequence[Pair]]]  # with the examples for each source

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

    def __call__(self, chunk: Chunk) -> Extraction:
        pairs, examples = chunk
        extractor = copy.copy(self.extractor)
        extractor.examples_of = lambda sources: [examples[source] for source in sources] if examples else None
        shard = shard_of(pairs, extractor, self.split_sentences, self.progress)
        return Extraction(shard, extractor.unknown_characters([source for source, _ in pairs]))

    def chunk_of(self, pairs: list[Pair]) -> Chunk:
        """The pairs with the examples of their passages, which only the main process can look up."""
        if not self.extractor.codec.task.takes_examples:
            return pairs, {}
        sources = passage_sources(pairs, self.extractor.codec.task, self.split_sentences)
        return pairs, dict(zip(sources, self.extractor.examples_of(sources) or (), strict=False))


def write_shards(
    folder: Path,
    pairs: Iterable[Pair],
    maker: ShardMaker,
    map_maker: Callable[[Iterable[Chunk]], Iterator[Extraction]],
    recipe: str,
    projection: Mapping[str, Tensor],
) -> list[ShardEntry]:
    """Shards are named after their pairs and the `recipe` of their keys, so an earlier run's are reused."""
    sizes: dict[str, int] = {}  # pairs per shard, in order
    entries: dict[str, ShardEntry] = {}
    unknown: Counter[str] = Counter()
    with tempfile.TemporaryFile(dir=folder) as spool:
        # All input is read first, so that a bad last line fails in seconds and progress has a total.
        for chunk in _chunks(_distinct(pairs, folder)):
            line = b"\n".join(map(_to_json, chunk))
            stem = "shard-" + hashlib.sha256(recipe.encode() + line).hexdigest()[:16]
            sizes[stem] = len(chunk)
            if file := find_file(folder, stem):
                entries[stem] = Shard.open(folder, file).entry(file)
            else:
                spool.write(line + b"\n")
        spool.seek(0)

        pending = [stem for stem in sizes if stem not in entries]
        done = sum(sizes[stem] for stem in entries)
        if done:
            logger.info("Reusing the keys of %s pairs from an earlier run.", f"{done:,}")
        with progress_bar("Extracting keys", "pairs", sum(sizes.values()), done) as bar:
            maker.progress = bar.update
            chunks = (maker.chunk_of(list(map(_from_json, islice(spool, sizes[stem])))) for stem in pending)
            for stem, extraction in zip(pending, map_maker(chunks), strict=True):
                if len(extraction.shard.keys):
                    keys = projected(extraction.shard.keys, projection)
                    entries[stem] = replace(extraction.shard, keys=keys).write(folder, stem)
                unknown += extraction.unknown_characters
                done += sizes[stem]
                bar.update(done - bar.n)  # the other processes' share

    _report(done - sum(entry.pairs for entry in entries.values()), unknown)
    return [entries[stem] for stem in sizes if stem in entries]


def progress_bar(description: str, unit: str, total: int, done: int = 0) -> tqdm:
    """With the time left. Into a log file, it writes twice a minute."""
    seconds = (1, 0.1) if sys.stderr.isatty() else (30, 30)
    timing = dict(zip(("delay", "mininterval"), seconds, strict=True))
    return tqdm(desc=description, unit=f" {unit}", total=total, initial=done, maxinterval=60, **timing)


def _distinct(pairs: Iterable[Pair], folder: Path) -> Iterator[Pair]:
    """Each pair once, with all its occurrences. They wait on disk until the last is known."""
    first_of: dict[bytes, int] = {}  # the hash of the first one's occurrences
    later: defaultdict[bytes, list[Occurrence]] = defaultdict(list)
    count = 0
    with tempfile.TemporaryFile(dir=folder) as spool:
        for count, pair in enumerate(pairs, 1):  # noqa: B007
            digest, occurrences = (
                hashlib.blake2b(repr(tuple(pair)).encode(), digest_size=15).digest(),
                occurrences_of(pair),
            )
            if digest not in first_of:
                first_of[digest] = hash(occurrences)
                spool.write(_to_json(pair) + b"\n")
            elif first_of[digest] != hash(occurrences):
                later[digest] += occurrences
        if count > len(first_of):
            logger.info("Repeated pairs, stored once: %s.", f"{count - len(first_of):,}")
        spool.seek(0)
        for digest, pair in zip(first_of, map(_from_json, spool), strict=True):
            yield AnnotatedPair(pair, [*occurrences_of(pair), *later.get(digest, ())])


def _to_json(pair: Pair) -> bytes:
    return json.dumps([*pair, *(each.to_json() for each in occurrences_of(pair))]).encode()


def _from_json(line: bytes) -> Pair:
    source, target, *occurrences = json.loads(line)
    return AnnotatedPair((source, target), map(Occurrence.from_json, occurrences))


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
            "The model cannot read some characters. Check the source language. Sources with each: %s%s.",
            ", ".join(f"{character!r} in {count:,}" for character, count in unknown.most_common(10)),
            f", and {len(unknown) - 10:,} rarer ones" if len(unknown) > 10 else "",
        )
