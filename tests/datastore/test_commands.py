import json
import subprocess
import sys

import pytest
from typer.testing import CliRunner

from hf_knn_diverse import Datastore
from hf_knn_diverse.cli.main import app
from tests.datastore.helpers import model_and_tokenizer
from tests.hub_server import hub as hub
from tests.tiny import PAIRS


def run(command):
    return CliRunner().invoke(app, command.split(), catch_exceptions=False).stdout


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for part in model_and_tokenizer():
        part.save_pretrained("model")
    for name, pairs in {"train": PAIRS, "fix": [("the cat", "Katze")], "old": PAIRS[1:3]}.items():
        (tmp_path / f"{name}.tsv").write_text("".join(f"{s}\t{t}\n" for s, t in [("en", "de"), *pairs]))


def test_the_life_of_a_store(files, hub, monkeypatch):
    assert run("build train.tsv --model model --source-lang en --target-lang de --output store") == ""
    monkeypatch.chdir("store")  # the model is found from anywhere
    run("add . ../fix.tsv --replace")
    run("remove . ../old.tsv")
    store = Datastore.from_pretrained(".")
    assert store.pairs() == [*PAIRS[3:], ("the cat", "Katze")]
    assert "intact: 6 pairs" in run("verify .")
    assert "translate English to German: {source}" in run("info .")

    assert run("push . user/store --public").strip() == f"{hub.url}/user/store"
    assert not hub.repos["user/store"].private
    summary = json.loads(run("info user/store --json"))
    assert (summary["pairs"], summary["keys"]) == (6, store.key_count)


def test_info_and_verify_load_no_heavy_library(original):
    script = f"""
import sys
from hf_knn_diverse.cli import store
store.info({str(original.path)!r})
store.verify({str(original.path)!r})
assert not {{"torch", "transformers", "faiss", "huggingface_hub"}} & set(sys.modules)
"""
    assert b"intact" in subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stdout
