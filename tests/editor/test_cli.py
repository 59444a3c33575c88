import json
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from sacrebleu import corpus_bleu

from hf_knn_diverse import Datastore, DiverseTranslator
from hf_knn_diverse.corpus import iter_pairs
from hf_knn_diverse.models.loading import load_model
from hf_knn_diverse.text.placeholders import placeholders_match
from tests.editor.toy import DICTIONARY, write_corpus
from tests.hub_server import hub  # noqa: F401
from tests.tiny import tiny_model, tiny_tokenizer

LANGUAGES = "--source-lang en --target-lang eo"


@pytest.fixture
def hf_editor(command, monkeypatch, tmp_path, pairs, trained, baseline):
    """Runs a line of arguments in a folder with the corpus `test`."""
    monkeypatch.chdir(tmp_path)
    write_corpus(tmp_path / "test", pairs[:20])
    return lambda line: command(
        *shlex.split(line.format(model=trained, baseline=baseline)), program="hf-editor"
    )


def test_help_imports_no_torch_and_a_command_still_finds_the_model(trained):
    def printed(*arguments):
        line = [sys.executable, "-X", "importtime", Path(sys.executable).with_name("hf-editor"), *arguments]
        done = subprocess.run(line, capture_output=True, text=True, check=True)
        return done.stdout, set(done.stderr.split()) & {"torch", "transformers"}

    usage, heavy = printed("translate", "--help")
    assert "--glossary" in usage and not heavy
    table, heavy = printed("lexicon", trained)
    assert "miru" in table and heavy


def test_train_passes_its_options_on(hf_editor, tmp_path):
    options = (
        "--preset base --width 64 --layers 1 --max-steps 2 --batch-tokens 100 --recipe paper --draft empty"
    )
    result = hf_editor(f"train test --valid test {LANGUAGES} --output new {options} --device cpu")
    assert not result.error and "dev BLEU" in result.err
    settings = json.loads((tmp_path / "new" / "training.json").read_text())["settings"]
    assert {"optimizer": "adam", "width": 64, "recipe": "paper"}.items() <= settings.items()
    assert hf_editor("lexicon new").out == "en\teo\tcorrelation\tshare\n"


def test_translate_and_evaluate_agree(hf_editor, pairs):
    texts = hf_editor("translate {model} --input test.en").out.splitlines()
    records = map(
        json.loads, hf_editor("translate {model} -i test.en --format jsonl --batch-size 3").out.splitlines()
    )
    assert [(each["source"], each["candidates"][0]["text"]) for each in records] == [
        (source, text) for (source, _), text in zip(pairs[:20], texts, strict=True)
    ]
    report = json.loads(hf_editor("evaluate {model} test --json").out)
    assert report["bleu"] == pytest.approx(corpus_bleu(texts, [[target for _, target in pairs[:20]]]).score)
    assert report["mean_rounds"] >= 1 and {"ms_per_sentence", "draft_ms_per_sentence"} <= set(report)


def test_drafts_constraints_and_a_glossary_reach_the_model(hf_editor, tmp_path):
    lines = [
        {"source": "cat sees dog", "draft": "miru ka bako"},
        {"source": "owl sees fox", "constraints": ["tiwi"]},
    ]
    (tmp_path / "input.jsonl").write_text("\n\n".join(map(json.dumps, lines)))
    (tmp_path / "terms.tsv").write_text("en\teo\nFox\tvulpo\n")
    result = hf_editor(
        "translate {model} -i input.jsonl --glossary terms.tsv --hard-constraints --show-edits"
    )
    _, blank, constrained = result.out.splitlines()
    assert not blank and "tiwi" in constrained and "vulpo" in constrained
    assert (
        "draft: miru ka bako\n" in result.err and "round 1: " in result.err and "  inserted: " in result.err
    )


def test_a_store_ranks_the_candidates(hf_editor, pairs):
    for part in (tiny_model(), tiny_tokenizer()):
        part.save_pretrained("scorer")
    Datastore.build(
        *load_model("scorer"), pairs[:20], "store", source_lang="en", target_lang="eo", template="{source}"
    )
    printed = hf_editor("translate {model} -i test.en -n 3 --rescore store --format jsonl").out
    lists = map(json.loads, printed.splitlines())
    candidates = [(each["source"], x["text"], x["score"]) for each in lists for x in each["candidates"]]
    sources, texts, scores = zip(*candidates, strict=True)
    assert len(set(zip(sources, texts, strict=True))) == len(texts) > 40
    assert scores == pytest.approx(DiverseTranslator.from_pretrained("store").score(sources, texts), abs=1e-3)


def test_a_po_file_is_filled_and_a_memory_is_refused(hf_editor, tmp_path, pairs):
    (source, target), long = pairs[0], "cat " * 2_000
    (tmp_path / "eo.po").write_text(f'msgid " {source}\\t%%\\n"\nmsgstr ""\n\nmsgid "{long}"\nmsgstr ""\n')
    result = hf_editor("translate {model} -i eo.po")
    assert f'" {target}\\t%%\\n"' in result.out and "\n  line 4 has 2,001 tokens" in result.error
    (tmp_path / "memory.tmx").write_text("<tmx/>")
    assert "is a translation file" in hf_editor("translate {model} -i memory.tmx").error


def test_a_bad_line_costs_one_line(hf_editor, tmp_path, pairs):
    (source, target), long = pairs[0], "cat " * 2_000
    (tmp_path / "in.txt").write_text(f" {source}\n{long}\na\0b\n{source}\n")
    assert hf_editor("translate {model} -i in.txt -o out").error.count("\n  line ") == 2
    assert (tmp_path / "out").read_text() == f" {target}\n\n\n{target}\n"


def test_a_memory_that_holds_the_test_set_is_pointed_out(hf_editor):
    result = hf_editor("evaluate {model} test --memory test --max-rounds 0")
    assert result.out.startswith("BLEU 100.00") and "20 of the test sources are in the memory" in result.err


def test_the_exported_lexicon_reads_back_as_term_pairs(hf_editor):
    assert not hf_editor("lexicon {model} --output lexicon.tsv").error
    assert dict(iter_pairs("lexicon.tsv", "en", "eo")) == DICTIONARY


def test_distill_and_push(hf_editor, hub, pairs):  # noqa: F811
    assert not hf_editor(f"distill test --teacher {{baseline}} {LANGUAGES} --output new.jsonl").error
    assert len(set(iter_pairs("new.jsonl", "en", "eo")) & set(pairs)) >= 15
    assert hf_editor("push {baseline} user/teacher --public").out.strip().endswith("user/teacher")
    assert (
        hf_editor("translate user/teacher -i test.en").out == hf_editor("translate {baseline} -i test.en").out
    )


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("translate ./nowhere -i test.en", "Cannot load the model"),
        ("translate {model} -i missing.txt", "missing.txt"),
        ("translate {model} -i test.en -o test.eo", "--overwrite"),
        ("translate {model} -i test.en --draft memory", "--memory"),
        ("translate {model} -i test.en --draft empty --memory test", "go together"),
        ("translate {baseline} -i test.en --glossary test", "no drafts or constraints"),
        ("translate {model} -i test.en -i test.eo", "given 2 times"),
        ("lexicon {baseline}", "no lexicon"),
        ("push . user/nothing", "holds no model"),
        ("push {model} too/many/parts", "Pushing to too/many/parts failed"),
        (f"distill test --teacher {{model}} {LANGUAGES} -o new.jsonl", "cannot teach"),
        ("translate {baseline} -i test.en -n 3", "1 for a baseline"),
        (f"train test --valid test {LANGUAGES} -o new --device mps", "Use --device cpu"),
        (f"train test --valid test {LANGUAGES} -o new --variations 5", "Give one as --init"),
        (f"train test --valid test {LANGUAGES} -o new --init {{model}} --vocab-size 500", "own vocabulary"),
        (f"train test --valid test {LANGUAGES} -o new --width 100", "--width must be a multiple of 64"),
        (f"train test --valid test {LANGUAGES} -o new --max-minutes 0", "--max-minutes must be above 0"),
        (f"train test --valid test {LANGUAGES} -o new --max-minutes 1 --max-steps 1", "not both"),
        (f"train test --valid test {LANGUAGES} -o new --max-pair-tokens 2", "Every pair is over"),
        (f"train test --valid test {LANGUAGES} -o new --tokenize words", "Unknown tokenizer"),
        (f"train test --valid test {LANGUAGES} -o new --log-with diary", "unknown or not installed"),
    ],
)
def test_a_mistake_ends_in_one_message(hf_editor, hub, line, message):  # noqa: F811
    assert message in hf_editor(line).error


def test_a_project_gets_the_shared_formats_placeholders_glossary_and_report(hf_editor, tmp_path, pairs):
    texts = {
        "a": next(source for source, _ in pairs[:20] if "cat" in source) + " %s",
        "b": "{g, select, other {dog sees fox}}",
        "c": "&cat likes `x y` {0}",
    }
    (tmp_path / "in").mkdir()
    (tmp_path / "in/app.json").write_text(json.dumps(texts, indent=1))
    (tmp_path / "terms.tsv").write_text(f"en\teo\ncat\t{DICTIONARY['owl']}\n")
    done = hf_editor("translate {model} -i in -o out --glossary terms.tsv --report r.json --memory test")
    assert not done.error
    written = json.loads((tmp_path / "out/app.json").read_text())
    assert all(placeholders_match(texts[key], written[key]) for key in texts)
    assert DICTIONARY["owl"] in written["a"]
    assert DICTIONARY["dog"] in written["b"]
    assert written["c"].count("&") == 1
    first = json.loads((tmp_path / "r.json").read_text())["segments"][0]
    assert first["match"]["similarity"] > 0.4
    assert 0 < first["candidates"][0]["confidence"] < 1
