from pathlib import Path

import datasets
import huggingface_hub
import pytest

from hf_knn_diverse import UserError
from hf_knn_diverse.corpus import ReadOptions, iter_pairs

pytestmark = pytest.mark.usefixtures("hub")


def dataset(*pairs):
    return datasets.Dataset.from_dict({"translation": [{"en": en, "de": de} for en, de in pairs]})


@pytest.mark.parametrize(
    ("repo_type", "listed"), [("model", "user/thing"), ("dataset", "datasets/user/thing")]
)
def test_the_real_client_pushes_and_pulls_by_revision(hub, tmp_path, repo_type, listed):
    where = {"repo_id": "user/thing", "repo_type": repo_type}
    (tmp_path / "part").mkdir()
    (tmp_path / "part/keys.npy").write_bytes(b"\0old")
    (tmp_path / "README.md").write_text("---\nlicense: mit\n---\nHello")
    for _ in range(2):
        huggingface_hub.create_repo(**where, private=True, exist_ok=True)
    first = huggingface_hub.upload_folder(**where, folder_path=tmp_path)
    huggingface_hub.create_tag(**where, tag="v1")
    (tmp_path / "part/keys.npy").rename(tmp_path / "keys.npy")
    huggingface_hub.upload_folder(**where, folder_path=tmp_path, delete_patterns="*")

    assert hub.repos[listed].private
    assert list(hub.lfs_objects.values()) == [b"\0old"]
    assert not Path(huggingface_hub.snapshot_download(**where), "part").exists()
    assert Path(huggingface_hub.snapshot_download(**where, revision="v1"), "part/keys.npy").exists()
    old = huggingface_hub.hf_hub_download(**where, filename="part/keys.npy", revision=first.oid)
    assert Path(old).read_bytes() == b"\0old"


def test_a_hub_dataset_is_read_by_subset_and_split():
    dataset(("cat", "Katze")).push_to_hub("user/pets", "de-en")
    dataset(("dog", "Hund")).push_to_hub("user/pets", "de-en", split="test")
    dataset(("cow", "Kuh")).push_to_hub("user/pets", "farm")

    assert list(iter_pairs("user/pets", "en", "de", ReadOptions(subset="de-en"))) == [("cat", "Katze")]
    assert list(iter_pairs("user/pets", "en", "de", ReadOptions(subset="de-en", split="test"))) == [
        ("dog", "Hund")
    ]
    with pytest.raises(UserError, match=r"(?s)farm.*--subset"):
        iter_pairs("user/pets", "en", "de")


def test_an_unknown_dataset_is_named():
    with pytest.raises(UserError, match="user/nothing is not a file"):
        iter_pairs("user/nothing", "en", "de")
