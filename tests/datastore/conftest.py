import shutil

import pytest

from hf_knn_diverse import Datastore
from hf_knn_diverse.datastore.building import extracting
from tests.datastore.helpers import SMALL_INDEX, build, random_pairs


@pytest.fixture
def small_shards(monkeypatch):
    monkeypatch.setattr(extracting, "SHARD_TEXT_BYTES", 200)


@pytest.fixture(scope="session")
def original(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(extracting, "SHARD_TEXT_BYTES", 200)
        return build(tmp_path_factory.mktemp("original"), random_pairs(40), index=SMALL_INDEX)


@pytest.fixture
def store(original, tmp_path):
    """40 random pairs in several shards, with an index. Free to change."""
    return Datastore(shutil.copytree(original.path, tmp_path / "store"))
