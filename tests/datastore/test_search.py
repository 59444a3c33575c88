import shutil
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from hf_knn_diverse import Datastore, UserError
from hf_knn_diverse.datastore.files.contents import Contents
from hf_knn_diverse.datastore.index import faiss_index, finders
from hf_knn_diverse.datastore.index.distances import distances_to
from tests.datastore.helpers import clustered_keys, hide_faiss, recall, store_of_keys, true_distances

KEYS = clustered_keys(faiss_index.EXACT_KEYS + 2_000)
QUERIES = clustered_keys(150, seed=1).float()


@pytest.fixture(scope="module")
def indexed(tmp_path_factory):
    return store_of_keys(tmp_path_factory.mktemp("indexed"), KEYS)


@pytest.fixture(scope="module")
def exact(tmp_path_factory):
    return store_of_keys(tmp_path_factory.mktemp("exact"), KEYS[:50])


@pytest.fixture(params=["exact", "indexed"])
def either(request):
    return request.getfixturevalue(request.param)


@given(st.integers(1, 70), st.integers(0, 20))
def test_a_small_store_is_searched_exactly_and_padded_to_k(exact, k, rows):
    found = exact.search(QUERIES[:rows], k)
    distances, ids = true_distances(QUERIES[:rows], KEYS[:50]).topk(min(k, 50), largest=False)
    padding = (0, k - ids.shape[1])
    torch.testing.assert_close(found.distances, torch.nn.functional.pad(distances, padding, value=torch.inf))
    assert torch.equal(found.ids, torch.nn.functional.pad(ids, padding, value=-1))
    assert torch.equal(found.tokens, found.ids + 1)


def test_exact_search_merges_blocks_of_keys_and_of_queries(tmp_path, monkeypatch):
    monkeypatch.setattr(finders, "_KEYS_PER_BLOCK", 3_999)  # the last block is smaller than k
    monkeypatch.setitem(finders._SCORES_PER_BLOCK, "cpu", 100_000)
    assert recall(store_of_keys(tmp_path, KEYS, "Flat"), KEYS, QUERIES) == 1


@pytest.mark.parametrize("k", [1, 8, 64, 600])
def test_a_larger_store_gets_an_index_with_exact_distances(indexed, k):
    assert "IVF" in indexed.manifest.index.factory
    assert recall(indexed, KEYS, QUERIES, k) > (0.9 if k <= 8 else 0.75)


def test_a_stored_key_is_at_distance_zero(either):
    found = either.search(KEYS[:50], 4)
    assert found.ids[:, 0].tolist() == list(range(50))
    assert found.distances[:, 0].max() == 0


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float64])
def test_queries_may_have_any_float_type_layout_or_gradient(either, dtype):
    queries = QUERIES.to(dtype).T.contiguous().T.requires_grad_()
    with torch.autocast("cpu"):
        found = either.search(queries, 5)
    assert torch.equal(found.distances, either.search(queries.detach().float().contiguous(), 5).distances)


@pytest.mark.parametrize("bad", [torch.nan, torch.inf, 1e30])
def test_an_unusable_query_finds_nothing_and_spares_the_others(either, bad):
    queries = QUERIES[:3].clone()
    queries[1, 0] = bad
    found = either.search(queries, 4)
    assert (found.distances[1].tolist(), found.ids[1].tolist()) == ([torch.inf] * 4, [-1] * 4)
    assert found.tokens[1].tolist() == [0] * 4
    assert torch.equal(found.ids[[0, 2]], either.search(QUERIES[[0, 2]], 4).ids)


def test_a_result_does_not_depend_on_the_batch(indexed):
    alone = torch.cat([indexed.search(query[None], 8).ids for query in QUERIES])
    assert torch.equal(alone, indexed.search(QUERIES, 8).ids)


@pytest.mark.parametrize(("queries", "k"), [(QUERIES[:, :5], 1), (QUERIES[0], 1), (QUERIES, 0)])
def test_a_wrong_shape_or_k_is_refused(exact, queries, k):
    with pytest.raises(UserError, match=r"shape \(n, 32\)"):
        exact.search(queries, k)


@pytest.mark.parametrize(
    "factory",
    [
        "PCAR32,IVF300,PQ16x4fsr",
        "IVF8,PQ16x4fs",
        "IVF8,PQ8x5np",
        "IVF300,SQ8",
        "IVF8,PQ16x4fs,RFlat",
        "IVF8,Flat",
        "HNSW8",
    ],
)
def test_the_assembled_index_equals_one_that_faiss_filled(tmp_path, factory):
    store = store_of_keys(tmp_path, KEYS[:1_000], factory)
    contents = Contents(store.path, store.manifest)
    ours, theirs = faiss_index.open_index(contents), faiss_index.read_trained(contents)
    for keys in KEYS[:1_000].chunk(3):
        theirs.add(keys.float().numpy())
    np.testing.assert_allclose(ours.search(QUERIES.numpy(), 9)[0], theirs.search(QUERIES.numpy(), 9)[0], 1e-5)
    assert recall(store, KEYS[:1_000], QUERIES) > 0.8


def test_a_huge_store_reads_the_same_keys_from_its_files_even_once_deleted(indexed, tmp_path, monkeypatch):
    monkeypatch.setattr("hf_knn_diverse.datastore.files.contents.MAPPED_KEY_BYTES", 0)
    store = Datastore(shutil.copytree(indexed.path, tmp_path / "store"))
    shutil.rmtree(store.path)
    assert torch.equal(store.search(QUERIES, 64).distances, indexed.search(QUERIES, 64).distances)


def test_a_store_opens_without_faiss(indexed, monkeypatch, caplog):
    hide_faiss(monkeypatch)
    assert recall(Datastore(indexed.path), KEYS, QUERIES) == 1
    assert "pip install faiss-cpu" in caplog.text


def test_a_store_built_without_faiss_gets_its_index_where_there_is_faiss(indexed, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        hide_faiss(patch)
        store = store_of_keys(tmp_path, KEYS)
    assert store.manifest.index.file is None
    assert torch.equal(store.search(QUERIES, 64).ids, indexed.search(QUERIES, 64).ids)


def test_the_index_for_faiss_gpu_is_exact_in_distance_when_sharded(indexed, monkeypatch):
    """No GPU is involved: FAISS's CPU sharding stands in for its move to two devices."""
    import faiss

    def shard_on_cpu(index, options, gpus):
        assert options.shard
        shards = faiss.IndexShards(index.d, False, False)
        for _ in gpus:
            shards.add_shard(faiss.clone_index(index))
        return shards

    monkeypatch.setattr(faiss, "GpuMultipleClonerOptions", type("Options", (), {}), raising=False)
    monkeypatch.setattr(faiss, "index_cpu_to_gpus_list", shard_on_cpu)
    monkeypatch.setattr(
        "hf_knn_diverse.datastore.index.search.choose_finder",
        lambda contents, device: (finders.FaissGpuFinder(contents, [0, 1]), device),
    )
    store = Datastore(indexed.path)
    assert recall(store, KEYS, QUERIES) > 0.99
    with pytest.raises(UserError, match="at most 2,048"):
        store.search(QUERIES, 3_000)


def test_every_float16_is_measured_as_itself():
    keys = np.arange(2**16, dtype=np.uint16).view(np.float16)
    keys = keys[np.isfinite(keys), None]
    contents, query = SimpleNamespace(read_keys=keys.__getitem__), np.float32(2**-14)
    ids = np.arange(len(keys)).reshape(-1, 8)
    found = distances_to(contents, np.full((len(ids), 1), query), ids)
    np.testing.assert_allclose(found.ravel(), np.square(keys[:, 0].astype(float) - query), rtol=1e-6)


def test_on_macos_a_faiss_with_its_own_openmp_is_not_loaded(tmp_path, monkeypatch):
    monkeypatch.setattr("sys.platform", "darwin")
    monkeypatch.setattr(
        "importlib.util.find_spec", lambda _: SimpleNamespace(origin=tmp_path / "__init__.py")
    )
    assert faiss_index.has_faiss()
    (tmp_path / ".dylibs").mkdir()
    (tmp_path / ".dylibs/libomp.dylib").touch()
    assert not faiss_index.has_faiss()
