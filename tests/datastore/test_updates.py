import random

import pytest
import torch
from safetensors.torch import load_file

from hf_knn_diverse import Datastore, UserError
from hf_knn_diverse.datastore.index import faiss_index
from tests.datastore.helpers import add, assert_holds, build, files_of, hide_faiss, random_pairs, stored_keys
from tests.tiny import PAIRS, tiny_model, tiny_tokenizer

STORED = random_pairs(40)


@pytest.mark.parametrize("seed", range(3))
def test_random_updates_match_a_plain_list(tmp_path, monkeypatch, small_shards, seed):
    monkeypatch.setattr(faiss_index, "EXACT_KEYS", 60)
    rng = random.Random(seed)
    sources, targets = zip(*random_pairs(12), strict=True)
    pairs = [(sources[0], targets[0])]
    store = build(tmp_path / "store", pairs)
    for _ in range(15):
        given = [(rng.choice(sources), rng.choice(targets[:3])) for _ in range(rng.randint(1, 12))]
        action = rng.choice(["add", "add", "replace", "remove"])
        if action == "remove":
            change, expected = store.remove(given), [pair for pair in pairs if pair not in given]
        else:
            change = add(store, given, replace=action == "replace")
            kept = [p for p in pairs if action == "add" or p in given or p[0] not in dict(given)]
            expected = list(dict.fromkeys(kept + given))
        assert (change.added, change.removed) == (len({*expected} - {*pairs}), len({*pairs} - {*expected}))
        pairs = expected
        assert_holds(store, pairs)
        assert (store.manifest.index.file is None) == (store.key_count <= 60)


@pytest.mark.parametrize("replace", [False, True])
def test_adding_stored_pairs_changes_nothing(store, replace):
    before = files_of(store.path)
    assert add(store, STORED[:5] * 2, replace).added == 0
    assert files_of(store.path) == before


def test_a_correction_that_cannot_be_stored_removes_nothing(store):
    add(store, [(STORED[0][0], "cat " * 600)], replace=True)
    assert store.pairs() == STORED


def test_an_update_rewrites_only_the_shards_that_it_touches(store):
    before = set(store.manifest.files)
    add(store, PAIRS[:1])
    assert before < set(store.manifest.files)
    store.remove(STORED[:1])
    assert len(before - set(store.manifest.files)) == 2  # one shard, and its codes


def test_a_removed_pair_leaves_no_text_key_or_code_in_the_files(store):
    secret = ("my secret", "mein Geheimnis")
    key_count = store.key_count
    add(store, [secret, *PAIRS[:2]])
    traces = [*map(str.encode, secret), stored_keys(store)[key_count].numpy().tobytes()]
    assert all(trace in b"".join(files_of(store.path).values()) for trace in traces)
    store.remove([secret])
    assert not any(trace in b"".join(files_of(store.path).values()) for trace in traces)
    assert sum(len(load_file(path)["codes"]) for path in store.path.glob("codes-*")) == store.key_count


def test_removing_a_pair_that_is_not_stored_says_so(store, caplog):
    assert store.remove([(STORED[0][0], "another target")]).removed == 0
    assert "not in the store: 1" in caplog.text


def test_an_emptied_store_finds_nothing_and_can_be_filled_again(tmp_path):
    store = build(tmp_path / "store", PAIRS)
    store.remove(PAIRS)
    ids = Datastore(store.path).search(torch.zeros(1, 32), 2).ids
    assert (
        ids.tolist() == store.pair_of(ids).tolist() == store.tokens_after(ids[:, 0], 2).tolist() == [[-1, -1]]
    )
    add(store, PAIRS[:2])
    assert_holds(store, PAIRS[:2])


def test_a_store_that_grows_a_hundredfold_gets_an_index_and_a_new_calibration(tmp_path):
    pairs = random_pairs(2_500)
    store = build(tmp_path / "store", pairs[:25])
    calibrations = [store.calibration]
    for start in range(25, len(pairs), 165):
        add(store, pairs[start : start + 165])
        if store.calibration != calibrations[-1]:
            calibrations.append(store.calibration)
    assert "IVF" in store.manifest.index.factory
    assert 4 <= len(calibrations) <= 7  # once per doubling, not per addition
    assert len(store.manifest.shards) <= 5
    assert_holds(store, pairs)


def test_pairs_added_without_faiss_are_found_with_it(store, monkeypatch):
    with monkeypatch.context() as patch:
        hide_faiss(patch)
        add(store, PAIRS)
    assert_holds(Datastore(store.path), STORED + PAIRS)


def test_a_stale_instance_keeps_what_others_wrote(store):
    other = Datastore(store.path)
    add(other, PAIRS[:1])
    other.save_settings({"k": 4})
    store.remove(STORED[:1])
    assert_holds(store, STORED[1:] + PAIRS[:1])
    assert store.settings == {"k": 4}


def test_a_refused_addition_changes_nothing(store):
    before = files_of(store.path)
    with pytest.raises(UserError, match="weights"):
        store.add(PAIRS, model=tiny_model(seed=1), tokenizer=tiny_tokenizer())
    with pytest.raises(UserError, match="both the model and its tokenizer"):
        store.add(PAIRS, model=tiny_model())
    with pytest.raises(UserError):
        add(store, [*PAIRS, ("only one side",)])
    assert files_of(store.path) == before
