import pytest
from huggingface_hub import HfApi, ModelCard, constants

from hf_knn_diverse import Datastore, UserError
from tests.datastore.helpers import build, files_of, random_pairs, stored_keys
from tests.hub_server import hub as hub
from tests.tiny import PAIRS, tiny_model

STORED = random_pairs(40)


def test_a_pushed_store_is_private_has_a_card_and_loads(hub, store):
    assert store.push_to_hub("user/store") == f"{hub.url}/user/store"
    repo = hub.repos["user/store"]
    assert repo.private
    card = ModelCard(repo.files()["README.md"].decode())
    assert card.data.language == ["en", "de"]
    assert "40 sentence pairs" in card.text
    pulled = Datastore.from_pretrained("user/store")
    pulled.verify()
    assert pulled.pairs() == STORED
    assert pulled.search(stored_keys(store), 1).distances.max() == 0


def test_a_store_of_many_files_is_pushed_in_several_commits_and_folders(hub, store, monkeypatch):
    monkeypatch.setattr("hf_knn_diverse.hub.MOST_FILES_IN_A_COMMIT", 2)
    monkeypatch.setattr("hf_knn_diverse.datastore.hub.MOST_FILES_IN_A_FOLDER", 1)
    sizes, create_commit = [], HfApi.create_commit

    def counted(api, repo_id, operations, **options):
        sizes.append(len(operations))
        return create_commit(api, repo_id, operations, **options)

    monkeypatch.setattr(HfApi, "create_commit", counted)
    store.push_to_hub("user/store")
    assert len(sizes) > 1
    assert max(sizes) == 2
    assert all("/" in name for name in hub.repos["user/store"].files() if name.startswith("shard"))
    pulled = Datastore.from_pretrained("user/store")
    pulled.verify()
    assert pulled.pairs() == STORED


def test_a_downloaded_store_opens_offline(hub, store, monkeypatch):
    store.push_to_hub("user/store")
    Datastore.from_pretrained("user/store")
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert Datastore.from_pretrained("user/store").pairs() == STORED


def test_a_second_push_drops_removed_pairs_and_keeps_old_revisions(hub, store):
    store.push_to_hub("user/store")
    HfApi().create_tag("user/store", tag="v1")
    store.remove(STORED[:1])
    store.push_to_hub("user/store")
    files = hub.repos["user/store"].files()
    assert set(files) == {*files_of(store.path), "README.md", ".gitattributes"}
    assert STORED[0][0].encode() not in b"".join(files.values())
    assert b"39 sentence pairs" in files["README.md"]
    assert Datastore.from_pretrained("user/store").pairs() == STORED[1:]
    assert Datastore.from_pretrained("user/store", revision="v1").pairs() == STORED


def test_a_public_repository_must_be_asked_for_and_keeps_its_own_files(hub, store):
    own = {"README.md": b"My card", "model.safetensors": b"weights"}
    hub.create("user/store", own)
    with pytest.raises(UserError, match="is public"):
        store.push_to_hub("user/store")
    assert hub.repos["user/store"].files() == own
    store.push_to_hub("user/store", private=False)
    assert own.items() < hub.repos["user/store"].files().items()


def test_no_local_path_or_stray_file_is_pushed(hub, tmp_path, caplog):
    model = tiny_model()
    model.name_or_path = str(tmp_path / "my-model")
    store = build(tmp_path / "store", PAIRS, model)
    (store.path / "notes.txt").write_text(str(tmp_path))
    store.push_to_hub("user/store")
    assert tmp_path.name.encode() not in b"".join(hub.repos["user/store"].files().values())
    assert Datastore.from_pretrained("user/store").model_id == "my-model"
    assert "--model-id" in caplog.text
    store.push_to_hub("user/store", model_id="user/model")
    assert Datastore.from_pretrained("user/store").model_id == "user/model"


def test_a_downloaded_store_is_changed_only_through_a_copy(hub, store, tmp_path):
    store.push_to_hub("user/store")
    pulled = Datastore.from_pretrained("user/store")
    with pytest.raises(UserError, match="read-only"):
        pulled.remove(STORED[:1])
    pulled.save_pretrained(tmp_path / "copy")
    assert Datastore.from_pretrained(tmp_path / "copy").remove(STORED[:1]).removed == 1


def test_a_damaged_store_is_not_pushed(hub, store):
    path = next(store.path.glob("shard-*"))
    path.write_bytes(path.read_bytes()[::-1])
    with pytest.raises(UserError, match=path.name):
        store.push_to_hub("user/store")
    assert not hub.repos


@pytest.mark.parametrize(
    ("name", "revision"), [("user/absent", None), ("user/model", None), ("user/model", "v9")]
)
def test_what_is_not_a_store_on_the_hub_gets_one_message(hub, name, revision):
    hub.create("user/model", {"config.json": b"{}"})
    with pytest.raises(UserError, match=f"no store at {name}"):
        Datastore.from_pretrained(name, revision)
