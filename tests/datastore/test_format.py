import json
import shutil
from pathlib import Path

import pytest
import torch
from huggingface_hub import HfApi, constants
from safetensors.torch import load_file

from hf_knn_diverse import Datastore, DiverseTranslator, KNNLogitsProcessor, UserError
from hf_knn_diverse.datastore.files.shard import Passage, Record, Shard
from hf_knn_diverse.text.occurrences import AnnotatedPair, Occurrence, occurrences_of
from tests.datastore.helpers import add, assert_holds, build, files_of, model_and_tokenizer
from tests.hub_server import hub as hub
from tests.tiny import PAIRS, tiny_model

VERSION_1 = Path(__file__).with_name("store-v1")  # written by the first release; never write it again
VERSION_2 = Path(__file__).with_name("store-v2")


@pytest.fixture
def old(tmp_path):
    return shutil.copytree(VERSION_1, tmp_path / "old")


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setattr(constants, "HF_ASSETS_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def translator_of(store):
    return DiverseTranslator(*model_and_tokenizer(), store)


@pytest.mark.parametrize("path", [VERSION_1, VERSION_2], ids=["1", "2"])
def test_a_store_of_each_format_version_opens(path):
    store = Datastore.from_pretrained(path)
    store.check_model(tiny_model())
    assert_holds(store, PAIRS)
    assert store.targets_of("the dog") == ["der Hund"]
    assert store.settings == {"k": 16}
    assert store.calibration.to_dict() == store.manifest.calibration


def test_a_new_store_has_the_fields_and_tensors_of_version_2(tmp_path):
    def layout(path):
        manifest = json.loads((path / "datastore.json").read_text())
        tensors = load_file(path / manifest["shards"][0]["file"]["name"])
        fields = {name: set(value) if isinstance(value, dict) else None for name, value in manifest.items()}
        for optional in ("settings", "terms", "examples", "adapter", "confidence", "precision", "projection"):
            fields.pop(optional, None)
        fields["vocabulary"] -= {"template"}
        return manifest["format_version"], fields, {name: each.dtype for name, each in tensors.items()}

    assert layout(build(tmp_path / "store", PAIRS).path) == layout(VERSION_2)


def test_a_translator_upgrades_a_store_to_what_a_build_gives(old, tmp_path):
    before = Datastore(old).manifest
    upgraded = translator_of(Datastore(old))
    after = Datastore(old)
    assert_holds(after, PAIRS)
    assert not after.manifest.needs_upgrade
    assert (after.settings, after.task, after.manifest.index.factory) == (
        {"k": 16},
        before.task,
        before.index.factory,
    )
    new = translator_of(build(tmp_path / "new", PAIRS, index=before.index.factory))
    assert upgraded("a red dog", n=3)[0].texts == new("a red dog", n=3, k=16)[0].texts


def test_a_processor_upgrades_with_the_models_own_tokenizer(old, tmp_path):
    model, tokenizer = tiny_model(), model_and_tokenizer()[1]
    KNNLogitsProcessor(model, Datastore(old), weight=0.5, temperature=10).close()
    assert files_of(old) == files_of(VERSION_1)
    with pytest.raises(UserError, match=r"store.upgrade\(model, tokenizer\)"):
        KNNLogitsProcessor(model, Datastore(old))
    tokenizer.save_pretrained(tmp_path / "model")
    model.name_or_path = str(tmp_path / "model")
    KNNLogitsProcessor(model, Datastore(old)).close()
    assert not Datastore(old).manifest.needs_upgrade


def test_an_old_store_can_be_changed(old):
    Datastore(old).remove(PAIRS[:1])
    assert_holds(Datastore(old), PAIRS[1:])
    assert Datastore(old).manifest.needs_upgrade
    add(Datastore(old), PAIRS[:1])
    assert_holds(Datastore(old), PAIRS[1:] + PAIRS[:1])
    assert not Datastore(old).manifest.needs_upgrade


def test_a_read_only_store_is_upgraded_once_into_a_private_copy(old, cache):
    old.chmod(0o555)
    assert not translator_of(Datastore(old)).store.manifest.needs_upgrade
    (copy,) = cache.glob("*/*/*/*")
    assert_holds(Datastore(copy), PAIRS)
    assert (files_of(old), copy.stat().st_mode & 0o077) == (files_of(VERSION_1), 0)
    written = (copy / "datastore.json").stat().st_ino
    translator_of(Datastore(old))
    assert (copy / "datastore.json").stat().st_ino == written

    old.chmod(0o755)
    Datastore(old).remove(PAIRS[:1])
    old.chmod(0o555)
    assert translator_of(Datastore(old)).store.pairs() == PAIRS[1:]
    assert not copy.exists()


def test_a_store_on_the_hub_is_upgraded_into_a_copy(hub, cache):
    HfApi().create_repo("user/old")
    HfApi().upload_folder(repo_id="user/old", folder_path=VERSION_1)
    store = translator_of(Datastore.from_pretrained("user/old")).store
    assert (store.pairs(), store.manifest.needs_upgrade) == (PAIRS, False)
    assert Datastore.from_pretrained("user/old").manifest.needs_upgrade
    with pytest.raises(UserError, match="read-only"):
        add(store, [("a cat", "Katze")])


def test_details_and_sentences_survive_writing_joining_and_removing(tmp_path):
    passages = [Passage((0, 6), (0, 7), 2), Passage((3, 6), (4, 7), 1)]
    records = [
        Record(
            AnnotatedPair(("猫. Go.", "Ká. Ab."), [Occurrence("vérb", 1, "2020", ("", " ") * 2)]), passages
        ),
        Record.whole(("a", "b"), 1),
        Record.whole(AnnotatedPair(("c", "d"), [Occurrence("noun"), Occurrence(form=0)]), 2),
    ]
    shard = Shard.of(records, torch.zeros(6, 4).half(), torch.arange(6), torch.arange(6), torch.zeros(6, 2))
    shard = Shard.open(tmp_path, shard.write(tmp_path).file)
    joined = Shard.join([shard.without([0])[0], shard])
    assert joined.records() == records[1:] + records
    assert [*map(occurrences_of, joined.pairs())] == [
        occurrences_of(each.pair) for each in records[1:] + records
    ]
    assert joined.predictions.tolist() == [3, 4, 5, 0, 1, 2, 3, 4, 5]


def test_a_paragraph_that_is_too_long_whole_is_stored_as_sentences(tmp_path):
    pair = " ".join(f"The {n} {'cat ' * 50}dog." for n in range(12)), "Der Hund. " * 11 + "Die Katze."
    store = build(tmp_path / "store", [pair])
    assert store.pairs() == [pair]
    assert store.translation_of(f"The 11 {'cat ' * 50}dog.") == "Die Katze."
    store.remove([pair])
    assert store.translation_of(f"The 11 {'cat ' * 50}dog.") is None
