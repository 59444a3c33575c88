import json
import logging
import random

import pytest
import torch

from hf_knn_diverse import Datastore, UserError
from hf_knn_diverse.datastore.building import extracting
from hf_knn_diverse.datastore.files.manifest import MANIFEST
from tests.datastore.helpers import assert_holds, build, extract, files_of, random_pairs
from tests.tiny import PAIRS, tiny_model

TOO_LONG = ("a", "cat " * 600)


def edit_manifest(store, change):
    fields = json.loads((store.path / MANIFEST).read_text())
    change(fields)
    (store.path / MANIFEST).write_text(json.dumps(fields))


def test_a_store_opens_from_its_path_alone(original):
    assert len(original.manifest.shards) > 2
    assert_holds(Datastore.from_pretrained(str(original.path)), random_pairs(40))


def test_one_pair_is_enough(tmp_path):
    assert_holds(build(tmp_path / "new" / "store", PAIRS[:1]), PAIRS[:1])


def test_aligned_files_are_read(tmp_path):
    for lang, lines in zip(["en", "de"], zip(*PAIRS, strict=True), strict=True):
        (tmp_path / f"train.{lang}").write_text("\n".join(lines))
    assert build(tmp_path / "store", tmp_path / "train").pairs() == PAIRS


def test_what_is_left_out_or_lost_is_reported(tmp_path, small_shards, caplog):
    caplog.set_level(logging.INFO)
    odd = ("猫\n猫 \u2028 猫", "é")
    assert_holds(build(tmp_path / "store", [TOO_LONG, *PAIRS, odd, *PAIRS[:3]]), [*PAIRS, odd])
    assert "stored once: 3." in caplog.text
    assert "too long for the model: 1." in caplog.text
    assert "'猫' in 1" in caplog.text


def test_keys_lead_to_their_pairs_and_the_tokens_that_follow(original):
    targets = [each.values.tolist() for each in extract(random_pairs(40))]
    expected = [(number, target[i:]) for number, target in enumerate(targets) for i in range(len(target))]
    expected.append((-1, []))
    ids = torch.tensor([*range(original.key_count), -1])
    assert original.pair_of(ids).tolist() == [number for number, _ in expected]
    assert original.tokens_after(ids, 4).tolist() == [(rest + [-1] * 4)[:4] for _, rest in expected]
    assert original.pairs(torch.tensor([39, 0])) == [random_pairs(40)[39], random_pairs(40)[0]]
    with pytest.raises(IndexError):
        original.pairs([-1])


def test_targets_are_exact_matches_newest_first_even_if_hashes_collide(tmp_path, monkeypatch):
    for module in ("shard", "contents"):
        monkeypatch.setattr(f"hf_knn_diverse.datastore.files.{module}.hash_source", len)
    store = build(tmp_path / "store", [("the cat", "Katze"), ("the dog", "Hund"), ("the cat", "die Katze")])
    assert store.targets_of("the cat") == ["die Katze", "Katze"]
    assert store.targets_of("The cat") == []


def test_another_model_of_the_same_width_is_refused_by_name(tmp_path):
    model, other = tiny_model(), tiny_model(seed=1)
    model.name_or_path, other.name_or_path = "user/first", "user/second"
    with pytest.raises(UserError, match=r"user/first.*user/second"):
        build(tmp_path / "store", PAIRS, model).check_model(other)


def test_copies_keep_everything(store, tmp_path):
    store.save_settings({"k": 8, "weight": None})
    store.save_pretrained(tmp_path / "a")
    Datastore.from_pretrained(tmp_path / "a").save_pretrained(tmp_path / "b")
    assert files_of(tmp_path / "b") == files_of(store.path)
    assert Datastore.from_pretrained(tmp_path / "b").settings == {"k": 8, "weight": None}
    with pytest.raises(UserError, match="already holds a store"):
        store.save_pretrained(tmp_path / "a")


def test_a_store_is_replaced_only_when_asked(store):
    with pytest.raises(UserError, match="--overwrite"):
        build(store.path, PAIRS)
    assert_holds(Datastore(store.path), random_pairs(40))
    assert_holds(build(store.path, PAIRS, overwrite=True), PAIRS)


def test_overwriting_extracts_the_keys_again(store, small_shards, caplog):
    caplog.set_level(logging.INFO)
    assert_holds(build(store.path, random_pairs(40), overwrite=True), random_pairs(40))
    assert "Reusing" not in caplog.text


@pytest.mark.parametrize("name", ["", "notes.txt"])
def test_other_files_are_never_replaced(tmp_path, name):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(UserError, match="is not a store"):
        build(tmp_path / name, PAIRS, overwrite=True)
    assert files_of(tmp_path) == {"notes.txt": b"mine"}


@pytest.mark.parametrize(
    ("pairs", "index", "message"),
    [([], None, "no pairs"), ([TOO_LONG], None, "no pairs"), (PAIRS, "Nonsense", "cannot make the index")],
)
def test_a_refused_build_leaves_nothing(tmp_path, pairs, index, message):
    with pytest.raises(UserError, match=message):
        build(tmp_path / "store", pairs, index=index)
    assert not list(tmp_path.iterdir())


def test_a_failed_build_resumes_but_not_from_damaged_or_foreign_keys(tmp_path, small_shards, monkeypatch):
    pairs, path, extracted = random_pairs(40), tmp_path / "store", []
    for model in (tiny_model(seed=1), None):
        with pytest.raises(UserError, match="cannot train"):
            build(path, pairs, model, index="IVF4096,Flat")
        assert not path.exists()
        if model:
            foreign = set(tmp_path.glob("*/shard-*"))
    min(set(tmp_path.glob("*/shard-*")) - foreign).write_bytes(b"damaged")
    make = extracting.ShardMaker.__call__
    monkeypatch.setattr(extracting.ShardMaker, "__call__", lambda *a: extracted.append(a) or make(*a))
    assert_holds(build(path, pairs), pairs)
    assert len(extracted) == 1
    assert list(tmp_path.iterdir()) == [path]


def test_building_leaves_the_random_state_alone_and_repeats_exactly(original, tmp_path, small_shards):
    before = torch.get_rng_state(), random.getstate()
    again = build(tmp_path / "store", random_pairs(40), index=original.manifest.index.factory)
    assert torch.equal(before[0], torch.get_rng_state()) and before[1] == random.getstate()
    assert again.manifest.files == original.manifest.files


@pytest.mark.parametrize("kind", ["shard", "codes", "index"])
def test_a_changed_truncated_or_missing_file_is_named(store, kind):
    path = next(store.path.glob(f"{kind}-*"))
    content = path.read_bytes()
    path.write_bytes(content[:-1] + bytes([content[-1] ^ 1]))
    with pytest.raises(UserError, match=f"do not match their hash: {path.name}"):
        store.verify()
    for damage, problem in [
        (lambda: path.write_bytes(bytes(len(content))), "cannot be read"),
        (lambda: path.write_bytes(content[:-1]), "has .* bytes instead of"),
        (path.unlink, "is missing"),
    ]:
        damage()
        with pytest.raises(UserError, match=f"{path.name} {problem}"):
            Datastore(store.path).search(torch.zeros(1, 32), 1)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda fields: fields.update(format_version=3), "too new"),
        (lambda fields: fields.pop("task"), "cannot be read"),
        (lambda fields: fields.update(width=7), "does not hold what the manifest says"),
        (lambda fields: fields["index"]["file"].update(name="../index.faiss"), "not the name of a store's"),
    ],
)
def test_a_wrong_manifest_is_refused(store, change, message):
    edit_manifest(store, change)
    with pytest.raises(UserError, match=message):
        Datastore(store.path)


def test_a_link_out_of_the_folder_is_refused(store, tmp_path):
    path = next(store.path.glob("shard-*"))
    path.symlink_to(path.rename(tmp_path / "elsewhere"))
    with pytest.raises(UserError, match="outside the store"):
        Datastore(store.path)


def test_an_index_that_names_another_file_is_refused(store, tmp_path):
    import faiss

    index = faiss.index_factory(32, "IVF2,SQ8")
    lists = faiss.OnDiskInvertedLists(2, index.code_size, str(tmp_path / "elsewhere"))
    index.replace_invlists(lists, False)
    (tmp_path / "elsewhere").write_bytes(bytes(64))
    lists.totsize = 64
    size = next(store.path.glob("index-*")).write_bytes(faiss.serialize_index(index).tobytes())
    edit_manifest(store, lambda fields: fields["index"]["file"].update(size=size))
    with pytest.raises(UserError, match=r"faiss cannot be read.*ONDISK"):
        Datastore(store.path).search(torch.zeros(1, 32), 1)


def test_a_missing_store_is_named(tmp_path):
    with pytest.raises(UserError, match=r"no store at .*absent"):
        Datastore.from_pretrained(tmp_path / "absent")
    with pytest.raises(UserError, match="is not a store"):
        Datastore.from_pretrained(tmp_path)
