"""Fitting a store's index and calibration to its keys."""

import math
import random
from collections.abc import Iterable, Iterator
from dataclasses import asdict, replace
from pathlib import Path

from torch import Tensor

from hf_knn_diverse.checks.terms import Terms
from hf_knn_diverse.datastore.building.confidence import fit_confidence
from hf_knn_diverse.datastore.building.extracting import progress_bar
from hf_knn_diverse.datastore.building.gate import CALIBRATION_PAIRS, calibrate
from hf_knn_diverse.datastore.building.passages import as_searched
from hf_knn_diverse.datastore.files.contents import Contents
from hf_knn_diverse.datastore.files.folder import write_file
from hf_knn_diverse.datastore.files.manifest import EXACT, IndexEntry, Manifest, ShardEntry
from hf_knn_diverse.datastore.files.shard import Shard, write_tensors
from hf_knn_diverse.datastore.index import faiss_index
from hf_knn_diverse.datastore.index.search import Searcher
from hf_knn_diverse.engines.extraction import KeyExtractor
from hf_knn_diverse.retrieval.gate.vocabulary import Vocabulary
from hf_knn_diverse.text import Pair

_MOST_PAIRS_FOR_TERMS = 100_000


def fit(folder: Path, manifest: Manifest, extractor: KeyExtractor) -> Manifest:
    """Both are fitted again once the store has doubled, which keeps the cost per added key constant."""
    manifest = with_new_index(folder, manifest)
    contents = Contents(folder, manifest)
    count = manifest.pair_count
    most = CALIBRATION_PAIRS // 2 if manifest.examples else CALIBRATION_PAIRS  # such prompts are long
    numbers = random.Random(0).sample(range(count), min(count, most))
    sample = [(number, *as_searched(contents.a_passage_of(number))) for number in numbers]
    calibration = calibrate(extractor, sample, Searcher(contents), contents.pair_of)
    sampled_sources = (source for source, _ in contents.pairs(numbers))
    vocabulary = Vocabulary.of(extractor.codec, sources_in(folder, manifest.shards), sampled_sources)
    manifest = replace(
        manifest,
        calibration=calibration.to_dict(),
        vocabulary=asdict(vocabulary),
        terms=dict(
            Terms.of(pairs_in(folder, manifest.shards, math.ceil(count / _MOST_PAIRS_FOR_TERMS))).causes
        ),
        keys_until_refit=manifest.key_count,
    )
    return replace(manifest, confidence=fit_confidence(Contents(folder, manifest), extractor))


def pairs_in(folder: Path, shards: Iterable[ShardEntry], step: int = 1) -> Iterator[Pair]:
    return (pair for shard in shards for pair in Shard.open(folder, shard.file).pairs()[::step])


def sources_in(folder: Path, shards: Iterable[ShardEntry]) -> Iterator[str]:
    return (source for source, _ in pairs_in(folder, shards))


def with_new_index(folder: Path, manifest: Manifest) -> Manifest:
    entry = IndexEntry(faiss_index.factory_for(manifest), manifest.index.automatic)
    shards = [replace(shard, codes=None) for shard in manifest.shards]
    if entry.factory != EXACT and faiss_index.has_faiss():
        index = faiss_index.new_index(entry.factory, manifest.width)
        faiss_index.train(index, _keys(folder, shards), manifest.key_count)
        entry = replace(entry, file=write_file(folder, "index", ".faiss", faiss_index.serialize(index)))
        shards = with_codes(folder, shards, index)
    return replace(manifest, index=entry, shards=tuple(shards))


def with_codes(folder: Path, shards: list[ShardEntry], index: faiss_index.Index) -> list[ShardEntry]:
    if not faiss_index.has_codes(index):
        return shards
    coded = []
    with progress_bar("Indexing", "keys", sum(shard.keys for shard in shards)) as bar:
        for shard, keys in zip(shards, _keys(folder, shards), strict=True):
            coded.append(
                replace(shard, codes=write_tensors(folder, "codes", faiss_index.encode(index, keys)))
            )
            bar.update(shard.keys)
    return coded


def _keys(folder: Path, shards: list[ShardEntry]) -> Iterator[Tensor]:
    """One shard is mapped at a time, so memory does not grow with the store."""
    return (Shard.open(folder, shard.file).keys for shard in shards)
