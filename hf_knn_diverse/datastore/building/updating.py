"""Adding and removing pairs. Only the shards that change are rewritten."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import torch

from hf_knn_diverse.checks.terms import Terms
from hf_knn_diverse.datastore.building.extracting import ShardMaker, write_shards
from hf_knn_diverse.datastore.building.fitting import fit, pairs_in, sources_in, with_codes, with_new_index
from hf_knn_diverse.datastore.building.misalignment import warn_if_misaligned
from hf_knn_diverse.datastore.files.contents import Contents
from hf_knn_diverse.datastore.files.folder import commit
from hf_knn_diverse.datastore.files.manifest import EXACT, Manifest, ShardEntry
from hf_knn_diverse.datastore.files.shard import Shard, map_tensors, write_tensors
from hf_knn_diverse.datastore.index import faiss_index
from hf_knn_diverse.models.extraction import KeyExtractor
from hf_knn_diverse.retrieval.gate.vocabulary import Vocabulary
from hf_knn_diverse.text import Pair

logger = logging.getLogger(__name__)

_SMALL_SHARD_KEYS = 2**15


@dataclass(frozen=True)
class Change:
    added: int = 0
    removed: int = 0


def add_pairs(stored: Contents, pairs: Iterable[Pair], extractor: KeyExtractor, supersede: bool) -> Change:
    folder, manifest = stored.folder, stored.manifest
    confirmed: set[Pair] = set()

    def new_pairs() -> Iterator[Pair]:
        for pair in pairs:
            if pair not in stored.with_source(pair[0]):
                yield pair
            elif supersede:
                confirmed.add(pair)

    maker = ShardMaker(extractor, manifest.split_sentences)
    added = write_shards(folder, new_pairs(), maker, lambda chunks: map(maker, chunks), recipe="added")
    warn_if_misaligned(folder, added, extractor)
    superseded: set[int] = set()
    if supersede:
        # Read back from the shards: a correction that was too long to store must not remove anything.
        confirmed.update(pairs_in(folder, added))
        for source in {source for source, _ in confirmed}:
            superseded.update(n for pair, n in stored.with_source(source).items() if pair not in confirmed)
    if not added and not superseded:
        return Change()

    kept = _shards_without(stored, superseded)
    keys_until_refit = manifest.keys_until_refit - sum(entry.keys for entry in added)
    vocabulary = asdict(
        Vocabulary(**manifest.vocabulary).extended(extractor.codec, sources_in(folder, added))
    )
    terms = dict(Terms(manifest.terms).extended(pairs_in(folder, added)).causes)
    manifest = replace(
        manifest,
        shards=(*kept, *added),
        vocabulary=vocabulary,
        terms=terms,
        keys_until_refit=keys_until_refit,
    )
    if keys_until_refit <= 0 or _lacks_index(manifest):
        manifest = fit(folder, manifest, extractor)
    elif manifest.index.file and faiss_index.has_faiss():
        manifest = replace(
            manifest, shards=(*kept, *with_codes(folder, added, faiss_index.read_trained(stored)))
        )
    _commit(folder, _with_small_shards_joined(folder, manifest))
    return Change(sum(entry.pairs for entry in added), len(superseded))


def remove_pairs(stored: Contents, pairs: Iterable[Pair]) -> Change:
    found = {pair: stored.with_source(pair[0]).get(pair) for pair in pairs}
    numbers = [number for number in found.values() if number is not None]
    if missing := [pair for pair, number in found.items() if number is None]:
        logger.warning("Pairs that are not in the store: %s, such as %r.", f"{len(missing):,}", missing[0])
    if numbers:
        _commit(stored.folder, replace(stored.manifest, shards=tuple(_shards_without(stored, numbers))))
    return Change(removed=len(numbers))


def _commit(folder: Path, manifest: Manifest) -> None:
    """A store that has shrunk may go back to exact search, and is refitted when it doubles from there."""
    if faiss_index.factory_for(manifest) == EXACT:
        manifest = with_new_index(folder, manifest)
    commit(folder, replace(manifest, keys_until_refit=min(manifest.keys_until_refit, manifest.key_count)))


def _lacks_index(manifest: Manifest) -> bool:
    """True once a store outgrows exact search, or comes from a machine without FAISS to one with it."""
    if faiss_index.factory_for(manifest) == EXACT or manifest.index.file:
        return False
    return manifest.index.factory == EXACT or faiss_index.has_faiss()


def _shards_without(stored: Contents, numbers: Iterable[int]) -> list[ShardEntry]:
    folder, entries = stored.folder, dict(enumerate(stored.manifest.shards))
    rows: defaultdict[int, list[int]] = defaultdict(list)
    for position, row in map(stored.locate, numbers):
        rows[position].append(row)
    for position, removed_rows in rows.items():
        old = entries.pop(position)
        shard, kept_keys = stored.shards[position].without(removed_rows)
        if len(shard.keys):
            entries[position] = shard.write(folder)
            if old.codes:
                codes = {name: tensor[kept_keys] for name, tensor in map_tensors(folder, old.codes).items()}
                entries[position] = replace(entries[position], codes=write_tensors(folder, "codes", codes))
    return [entries[position] for position in sorted(entries)]


def _with_small_shards_joined(folder: Path, manifest: Manifest) -> Manifest:
    """The last shard absorbs small ones of its own size before it, so daily additions leave few files."""
    shards = list(manifest.shards)
    tail = [shards.pop()]
    while (
        shards
        and shards[-1].keys < min(_SMALL_SHARD_KEYS, 2 * sum(entry.keys for entry in tail))
        and bool(shards[-1].codes) == bool(tail[0].codes)
    ):
        tail.insert(0, shards.pop())
    if len(tail) == 1:
        return manifest
    joined = Shard.join([Shard.open(folder, entry.file) for entry in tail]).write(folder)
    if parts := [map_tensors(folder, entry.codes) for entry in tail if entry.codes]:
        codes = {name: torch.cat([part[name] for part in parts]) for name in parts[0]}
        joined = replace(joined, codes=write_tensors(folder, "codes", codes))
    return replace(manifest, shards=(*shards, joined))
