import json
import logging
import shlex
import sys

import pytest
from sacrebleu import corpus_bleu

from hf_editor.cli.main import main
from hf_knn_diverse.corpus import iter_pairs
from tests.editor.toy import DICTIONARY, write_corpus
from tests.hub_server import hub  # noqa: F401

LANGUAGES = "--source-lang en --target-lang eo"


@pytest.fixture
def command(monkeypatch, capsys, tmp_path, pairs, trained, baseline):
    """Runs `hf-editor` in a folder with the corpus `test`. Returns stdout, stderr and the exit's message."""
    monkeypatch.chdir(tmp_path)
    write_corpus(tmp_path / "test", pairs[:20])
    for package in ("hf_knn_diverse", "hf_editor"):
        monkeypatch.setattr(logging.getLogger(package), "handlers", [])

    def run(line):
        monkeypatch.setattr(
            sys, "argv", ["hf-editor", *shlex.split(line.format(model=trained, baseline=baseline))]
        )
        with pytest.raises(SystemExit) as exit:
            main()
        return *capsys.readouterr(), exit.value.code

    return run


def test_train_passes_its_options_on(command, tmp_path):
    options = (
        "--preset base --width 64 --layers 1 --max-steps 2 --batch-tokens 100 --recipe paper --draft empty"
    )
    _, log, code = command(f"train test --valid test {LANGUAGES} --output new {options}")
    assert not code and "dev BLEU" in log
    settings = json.loads((tmp_path / "new" / "training.json").read_text())["settings"]
    assert {"optimizer": "adam", "width": 64, "recipe": "paper"}.items() <= settings.items()
    assert command("lexicon new")[0] == "en\teo\tcorrelation\tshare\n"


def test_translate_and_evaluate_agree(command, pairs):
    texts = command("translate {model} --input test.en")[0].splitlines()
    records = map(
        json.loads, command("translate {model} -i test.en --format jsonl --batch-size 3")[0].splitlines()
    )
    assert [(each["source"], each["candidates"][0]["text"]) for each in records] == [
        (source, text) for (source, _), text in zip(pairs[:20], texts, strict=True)
    ]
    report = json.loads(command("evaluate {model} test --json")[0])
    assert report["bleu"] == pytest.approx(corpus_bleu(texts, [[target for _, target in pairs[:20]]]).score)
    assert report["mean_rounds"] >= 1 and {"ms_per_sentence", "draft_ms_per_sentence"} <= set(report)


def test_drafts_constraints_and_a_glossary_reach_the_model(command, tmp_path):
    lines = [
        {"source": "cat sees dog", "draft": "miru ka bako"},
        {"source": "owl sees fox", "constraints": ["tiwi"]},
    ]
    (tmp_path / "input.jsonl").write_text("\n\n".join(map(json.dumps, lines)))
    (tmp_path / "terms.tsv").write_text("en\teo\nFox\tvulpo\n")
    out, edits, _ = command(
        "translate {model} -i input.jsonl --glossary terms.tsv --hard-constraints --show-edits"
    )
    _, blank, constrained = out.splitlines()
    assert not blank and "tiwi" in constrained and "vulpo" in constrained
    assert "draft: miru ka bako\n" in edits and "round 1: " in edits and "  inserted: " in edits


def test_a_memory_that_holds_the_test_set_is_pointed_out(command):
    out, log, _ = command("evaluate {model} test --draft memory --memory test --max-rounds 0")
    assert out.startswith("BLEU 100.00") and "20 of the test sources are in the memory" in log


def test_the_exported_lexicon_reads_back_as_term_pairs(command):
    assert not command("lexicon {model} --output lexicon.tsv")[2]
    assert dict(iter_pairs("lexicon.tsv", "en", "eo")) == DICTIONARY


def test_distill_and_push(command, hub, pairs):  # noqa: F811
    assert not command(f"distill test --teacher {{baseline}} {LANGUAGES} --output new.jsonl")[2]
    assert len(set(iter_pairs("new.jsonl", "en", "eo")) & set(pairs)) >= 15
    assert command("push {baseline} user/teacher --public")[0].strip().endswith("user/teacher")
    assert command("translate user/teacher -i test.en")[0] == command("translate {baseline} -i test.en")[0]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("translate ./nowhere -i test.en", "Cannot load the model"),
        ("translate {model} -i missing.txt", "missing.txt"),
        ("translate {model} -i test.en -o test.eo", "--overwrite"),
        ("translate {model} -i test.en --draft memory", "--memory"),
        ("translate {baseline} -i test.en --glossary test", "no drafts or constraints"),
        ("lexicon {baseline}", "no lexicon"),
        ("push . user/nothing", "holds no model"),
        ("push {model} too/many/parts", "Cannot push"),
        (f"distill test --teacher {{model}} {LANGUAGES} -o new.jsonl", "cannot teach"),
        (f"train test --valid test {LANGUAGES} -o new --width 100", "--width must be a multiple of 64"),
        (f"train test --valid test {LANGUAGES} -o new --max-minutes 0", "--max-minutes must be above 0"),
        (f"train test --valid test {LANGUAGES} -o new --max-minutes 1 --max-steps 1", "not both"),
        (f"train test --valid test {LANGUAGES} -o new --max-pair-tokens 2", "Every pair is over"),
        (f"train test --valid test {LANGUAGES} -o new --tokenize words", "Unknown tokenizer"),
        (f"train test --valid test {LANGUAGES} -o new --log-with diary", "unknown or not installed"),
    ],
)
def test_a_mistake_ends_in_one_message(command, hub, line, message):  # noqa: F811
    assert message in command(line)[2]
