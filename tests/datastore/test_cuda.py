"""These need a GPU, and neither FAISS nor a download."""

import pytest
import torch

from hf_knn_diverse import Datastore
from hf_knn_diverse.datastore.index import faiss_index, finders
from tests.datastore.helpers import (
    assert_holds,
    build,
    clustered_keys,
    hide_faiss,
    random_pairs,
    recall,
    store_of_keys,
)
from tests.tiny import tiny_model, tiny_tokenizer

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@pytest.fixture(autouse=True)
def without_faiss(monkeypatch):
    hide_faiss(monkeypatch)


@pytest.mark.parametrize("count", [100, 12_000])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_search_is_exact_and_stays_on_the_gpu(tmp_path, monkeypatch, count, dtype):
    monkeypatch.setattr(finders, "_KEYS_PER_BLOCK", 5_000)
    keys = clustered_keys(count)
    store = store_of_keys(tmp_path, keys)
    with torch.autocast("cuda"):
        assert recall(store, keys, clustered_keys(50, seed=1).to("cuda", dtype)) > 0.995
    assert [device.type for _, device, _ in store._searcher._finders.values()] == ["cuda"]


def test_a_large_store_is_searched_by_its_lists_without_waiting(tmp_path):
    keys, queries = clustered_keys(60_000), clustered_keys(500, seed=1).cuda()
    store = store_of_keys(tmp_path, keys)
    assert recall(store, keys, queries) > 0.95
    torch.cuda.set_sync_debug_mode("error")
    try:
        store.search(queries, 32)
    finally:
        torch.cuda.set_sync_debug_mode("default")


def test_missing_neighbours_are_marked_on_the_gpu(tmp_path):
    store = store_of_keys(tmp_path, clustered_keys(3))
    queries = clustered_keys(2).cuda()
    queries[1] = torch.nan
    ids = store.search(queries, 4).ids
    assert ids[0, 3] == -1
    assert store.pair_of(ids).tolist() == [ids[0].tolist(), [-1] * 4]
    assert torch.equal(store.tokens_after(ids[0], 2)[:3, 0], ids[0, :3] + 1)


def test_keys_too_many_for_the_gpu_are_searched_on_the_cpu(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda device: (1_000, 1_000))
    keys = clustered_keys(100)
    assert recall(store_of_keys(tmp_path, keys), keys, clustered_keys(9, seed=1).cuda()) == 1
    assert "searched on the CPU" in caplog.text


def test_a_store_built_and_grown_on_the_gpu_opens_on_the_cpu(tmp_path, monkeypatch):
    monkeypatch.setattr(faiss_index, "EXACT_KEYS", 100)
    model, pairs = tiny_model().cuda(), random_pairs(60)
    build(tmp_path / "store", pairs[:10], model).add(pairs[10:], model=model, tokenizer=tiny_tokenizer())
    store = Datastore.from_pretrained(tmp_path / "store")
    store.check_model(tiny_model())
    assert_holds(store, pairs)
