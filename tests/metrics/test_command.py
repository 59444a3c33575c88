import json
import sys
from pathlib import Path

import pytest
import typer
from typer.testing import CliRunner

from hf_knn_diverse import Candidate, Translation, UserError, metrics
from hf_knn_diverse.cli.evaluate import evaluate
from hf_knn_diverse.documents.candidates import write_translations
from hf_knn_diverse.files.writing import open_output

LISTS = [["the cat sat on a mat", "the cat sat on the\nmat"], ["it is raining again today"]]
REFERENCES = ["the cat sat on the mat", "it is raining today"]

# Takes comet-score's arguments, writes its JSON, and scores a line by its length.
COMET_MOCK = """
import json, sys
option = lambda name: sys.argv[sys.argv.index(name) + 1]
if "--model" in sys.argv:
    sys.exit("no such checkpoint")
lines = open(option("--translations")).read().splitlines()
json.dump({"system": [{"COMET": len(line)} for line in lines]}, open(option("--to_json"), "w"))
"""


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for format in ["jsonl", "text", "nbest"]:
        with open_output(format) as file:
            write_translations(
                [Translation("s", [Candidate(t, 0) for t in texts]) for texts in LISTS], file, format
            )
    Path("references").write_text("\n".join(REFERENCES) + "\n\n")
    Path("comet").write_text(f"#!{sys.executable}{COMET_MOCK}")
    Path("comet").chmod(0o755)


def run(arguments):
    app = typer.Typer()
    app.command()(evaluate)
    return CliRunner().invoke(app, f"{arguments} --references references", catch_exceptions=False).stdout


def test_each_format_gives_the_librarys_scores():
    assert json.loads(run("jsonl --json")) == metrics.evaluate_candidates(
        LISTS, REFERENCES, sources=["s", "s"]
    )
    assert json.loads(run("nbest --json")) == metrics.evaluate_candidates(LISTS, REFERENCES)
    assert json.loads(run("text --json")) == json.loads(run("nbest -n 1 --json"))
    assert "nrefs:2" in run("text --references text")


def test_the_table_shows_what_is_defined():
    rows = {
        line.split()[0]: line.split()[1:] for line in run("jsonl --baseline text --bootstrap 9").splitlines()
    }
    assert rows["BLEU@2"][0] == f"{metrics.oracle_bleu(LISTS, REFERENCES):.2f}"
    assert rows["BLEU@2"][4] == rows["BLEU@1"][0]
    assert "DP" in rows
    assert "DP" not in run("text")


def test_a_different_count_gives_both_numbers():
    Path("references").write_text("a\nb\nc\n")
    with pytest.raises(UserError, match="jsonl has 2 sentences, but references has 3 lines"):
        run("jsonl")


def test_comet_scores_return_to_their_candidates():
    report = json.loads(run("jsonl --json --comet-program ./comet"))
    assert (report["comet"], report["oracle_comet"]) == ((20 + 25) / 2, (22 + 25) / 2)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("jsonl --comet-program ./missing", "Install unbabel-comet"),
        ("jsonl --comet-program ./comet --comet-model x", "failed: no such checkpoint"),
        ("text --comet-program ./comet", "--sources"),
        ("text --tokenize words", "Choose from: none"),
    ],
)
def test_mistakes_name_their_fix(arguments, message):
    with pytest.raises(UserError, match=message):
        run(arguments)
