"""Adding and removing pairs. Only the shards that change are rewritten."""

import functools
import logging
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import torch

from hf_knn_diverse.checks.terms import Terms
from hf_knn_diverse.datastore.building.extracting import ShardMaker, write_shards
from hf_knn_diverse.datastore.building.fitting import fit, pairs_in, sources_in, with_codes, with_new_index
from hf_knn_diverse.datastore.building.misalignment import warn_if_misaligned
from hf_knn_diverse.datastore.examples import own_examples
from hf_knn_diverse.datastore.files.contents import Contents
from hf_knn_diverse.datastore.files.folder import commit
from hf_knn_diverse.datastore.files.manifest import EXACT, Manifest, ShardEntry
from hf_knn_diverse.datastore.files.shard import Shard, map_tensors, write_tensors
from hf_knn_diverse.datastore.index import faiss_index
from hf_knn_diverse.engines.extraction import KeyExtractor
from hf_knn_diverse.retrieval.gate.vocabulary import Vocabulary
from hf_knn_diverse.text import Pair
from hf_knn_diverse.text.occurrences import AnnotatedPair, Occurrence, occurrences_of

logger = logging.getLogger(__name__)

_SMALL_SHARD_KEYS = 2**15
_ANY = ("", -1)  # as a context and a plural form


@dataclass(frozen=True)
class Change:
    added: int = 0
    removed: int = 0


def add_pairs(stored: Contents, pairs: Iterable[Pair], extractor: KeyExtractor, supersede: bool) -> Change:
    folder, manifest = stored.folder, stored.manifest
    numbers_of = _numbers_by_pair(stored)
    confirmed: defaultdict[Pair, set[Occurrence]] = defaultdict(set)

    def new_pairs() -> Iterator[Pair]:
        """A stored pair with a new context or date is stored again, with the old ones too."""
        for pair in pairs:
            known = [each for number in numbers_of(pair) for each in occurrences_of(*stored.pairs([number]))]
            if supersede:
                confirmed[pair].update(occurrences_of(pair))
            if not known or not {Occurrence(), *known}.issuperset(occurrences_of(pair)):
                yield AnnotatedPair(pair, [*known, *occurrences_of(pair)])

    if manifest.examples:
        pairs = list(pairs)
        extractor.examples_of = own_examples([*pairs_in(folder, manifest.shards), *pairs], manifest.examples)
    maker = ShardMaker(extractor, manifest.split_sentences)
    added = write_shards(
        folder, new_pairs(), maker, lambda chunks: map(maker, chunks), "added", stored.projection
    )
    warn_if_misaligned(folder, added, extractor)
    renewed = [numbers for numbers in map(numbers_of, pairs_in(folder, added)) if numbers]
    superseded: set[int] = set()
    if supersede:
        # Read back from the shards: a correction that was too long to store must not remove anything.
        present = set(pairs_in(folder, added)).union(filter(numbers_of, confirmed))
        superseded = _superseded(stored, {pair: confirmed[pair] for pair in present})
    if not added and not superseded:
        return Change()

    kept = _shards_without(stored, superseded.union(*renewed))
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
    return Change(sum(entry.pairs for entry in added) - len(renewed), len(superseded))


def remove_pairs(stored: Contents, pairs: Iterable[Pair]) -> Change:
    numbers_of = _numbers_by_pair(stored)
    found = {pair: numbers_of(pair) for pair in pairs}
    numbers = [number for its in found.values() for number in its]
    if missing := [pair for pair, its in found.items() if not its]:
        logger.warning("Pairs that are not in the store: %s, such as %r.", f"{len(missing):,}", missing[0])
    if numbers:
        _commit(stored.folder, replace(stored.manifest, shards=tuple(_shards_without(stored, numbers))))
    return Change(removed=len(numbers))


def _numbers_by_pair(stored: Contents) -> Callable[[Pair], list[int]]:
    """Finds a stored pair. It has several numbers if an earlier release stored it in two Unicode forms."""

    @functools.lru_cache(maxsize=4_096)  # one source may have thousands of targets
    def by_target(source: str) -> dict[str, list[int]]:
        numbers: dict[str, list[int]] = {}
        for number, (_, target) in stored.with_source(source).items():
            numbers.setdefault(target, []).append(number)
        return numbers

    return lambda pair: by_target(pair[0]).get(pair[1], [])


def _superseded(stored: Contents, given: Mapping[Pair, set[Occurrence]]) -> set[int]:
    """The other translations of the given sources, but for those of another context or plural form."""
    roles: defaultdict[str, set[tuple[str, int | None]]] = defaultdict(set)
    for (source, _), occurrences in given.items():
        # A pair from a table or a TMX file stands for every context, and a program's message for its own.
        roles[source].update((each.context, each.form) if each.margins else _ANY for each in occurrences)
    return {
        number
        for source, its in roles.items()
        for number, pair in stored.with_source(source).items()
        if pair not in given
        if _ANY in its
        or all(not each.margins or (each.context, each.form) in its for each in occurrences_of(pair))
    }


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
