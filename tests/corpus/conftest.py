import pytest

from hf_knn_diverse.corpus import ReadOptions, iter_pairs
from tests.hub_server import hub  # noqa: F401


@pytest.fixture
def save(tmp_path):
    """Write text or bytes exactly as given."""

    def save(name, content, encoding="utf-8"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode(encoding))
        return path

    return save


@pytest.fixture
def read():
    def read(corpus, source_lang="en", target_lang="de", **options):
        return list(iter_pairs(corpus, source_lang, target_lang, ReadOptions(**options)))

    return read
