"""Small stores, and the obvious search that they are compared with."""

import functools
import random
import sys
from pathlib import Path

import torch

from hf_knn_diverse import Datastore
from hf_knn_diverse.datastore.building.fitting import with_new_index
from hf_knn_diverse.datastore.files.folder import commit
from hf_knn_diverse.datastore.files.manifest import MANIFEST, IndexEntry, Manifest
from hf_knn_diverse.datastore.files.shard import Record, Shard
from hf_knn_diverse.datastore.index import faiss_index
from hf_knn_diverse.engines.extraction import KeyExtractor
from hf_knn_diverse.tokenization.task import Task
from tests.tiny import WIDTH, WORDS, tiny_model, tiny_tokenizer

SMALL_INDEX = "PCAR16,IVF2,PQ8x4fsr"  # the default kind, small enough for a few pairs
TASK = Task("en", "de")


@functools.cache
def model_and_tokenizer():
    return tiny_model(), tiny_tokenizer()


def random_pairs(count, seed=0):
    rng = random.Random(seed)

    def words():
        return " ".join(rng.choices(WORDS, k=rng.randint(2, 6)))

    return [(f"{words()} {seed}.{number}", words()) for number in range(count)]


def build(path, pairs, model=None, **options):
    usual, tokenizer = model_and_tokenizer()
    options |= {"source_lang": "en", "target_lang": "de", "template": TASK.template}
    return Datastore.build(model or usual, tokenizer, pairs, path, **options)


def add(store, pairs, replace=False):
    return store.add(pairs, replace, *model_and_tokenizer())


def extract(pairs):
    return KeyExtractor.of(*model_and_tokenizer(), TASK).extract(pairs)


def stored_keys(store):
    return torch.cat([Shard.open(store.path, entry.file).keys for entry in store.manifest.shards])


def clustered_keys(count, seed=0):
    centres = 3 * torch.randn(200, WIDTH, generator=torch.Generator().manual_seed(99))
    generator = torch.Generator().manual_seed(seed)
    picks = torch.randint(len(centres), (count,), generator=generator)
    return (centres[picks] + torch.randn(count, WIDTH, generator=generator)).half()


def store_of_keys(path, keys, factory=None, shards=3):
    """Needs no model. Each key is a pair of its own, and its token is its id plus one."""
    path.mkdir(exist_ok=True)
    entries = [
        Shard.of(
            [Record.whole((f"s{i}", "t"), 1) for i in ids.tolist()],
            keys[ids],
            ids + 1,
            ids,
            torch.zeros(len(ids), 2),
        ).write(path)
        for ids in torch.arange(len(keys)).chunk(shards)
    ]
    index = IndexEntry(factory, automatic=False) if factory else IndexEntry()
    commit(
        path, with_new_index(path, Manifest("none", "", TASK, "ffn", keys.shape[1], tuple(entries), index))
    )
    return Datastore(path)


def true_distances(queries, keys):
    distances = torch.cdist(
        queries.cpu().double(), keys.double(), compute_mode="donot_use_mm_for_euclid_dist"
    )
    return distances.square().float()


def recall(store, keys, queries, k=8):
    """Also checks what holds for every index: exact distances, in order, with the right tokens."""
    found, truth = store.search(queries, k), true_distances(queries, keys)
    assert {found.distances.device, found.tokens.device, found.ids.device} == {queries.device}
    ids, distances = found.ids.cpu(), found.distances.cpu()
    torch.testing.assert_close(distances, truth.gather(1, ids), rtol=1e-4, atol=1e-5)
    assert (distances.diff() >= 0).all()
    assert (found.tokens == found.ids + 1).all()
    return (truth.topk(k, largest=False).indices[:, :, None] == ids[:, None]).any(2).float().mean()


def assert_holds(store, pairs):
    """The store has these pairs and no others, finds each of their keys, and keeps no stray file."""
    store.verify()
    assert store.pairs() == pairs
    assert set(files_of(store.path)) == {MANIFEST, *(file.name for file in store.manifest.files)}
    expected = extract(pairs)
    assert store.key_count == sum(len(each.keys) for each in expected)
    if pairs:
        keys, values, _, log_probs = map(
            torch.cat, zip(*(vars(each).values() for each in expected), strict=True)
        )
        ids = torch.arange(store.key_count)
        assert store.search(keys, 1).distances.max() < 1e-2
        torch.testing.assert_close(stored_keys(store), keys, rtol=0, atol=1e-2)
        assert store.tokens_after(ids, 1)[:, 0].tolist() == values.tolist()
        if not store.manifest.needs_upgrade:
            torch.testing.assert_close(store.predictions_at(ids)[1], log_probs, rtol=2e-3, atol=1e-2)


def files_of(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir() if path.name != ".lock"}


def hide_faiss(patch):
    patch.setitem(sys.modules, "faiss", None)
    assert not faiss_index.has_faiss()
