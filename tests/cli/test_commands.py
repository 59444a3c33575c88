import io
import json
import os
import shutil
import signal
import subprocess
import sys
import unicodedata
from importlib.metadata import version

import pytest

from hf_knn_diverse import DiverseTranslator
from tests.tiny import PAIRS, tiny_model, tiny_tokenizer

LINES = ["the big cat", "", "a dog\u2028and ä cat", "東京", "the dog"]


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """A folder with a saved model, its store, and files to read."""
    from hf_knn_diverse import Datastore
    from hf_knn_diverse.models.loading import load_model

    folder = tmp_path_factory.mktemp("commands")
    tiny_model("marian").save_pretrained(folder / "model")
    tiny_tokenizer().save_pretrained(folder / "model")
    Datastore.build(
        *load_model(str(folder / "model")), PAIRS, folder / "store", source_lang="en", target_lang="de"
    )
    (folder / "input.txt").write_text("\r\n".join(LINES), "utf-8-sig", newline="")
    (folder / "dev.tsv").write_text("en\tde\nthe red dog\tder rote Hund\na cat\teine Katze\n")
    return folder


@pytest.fixture(autouse=True)
def in_that_folder(saved, monkeypatch):
    monkeypatch.chdir(saved)


def test_text_output_has_one_line_for_each_input_line_and_equals_python(command, caplog):
    result = command("translate", "--store", "store", "--input", "input.txt")
    expected = DiverseTranslator.from_pretrained("store")(LINES)
    assert result.out.split("\n") == [*(each.texts[0] for each in expected), ""]
    assert result.out.split("\n")[1::3] == ["", "der Hund"]
    assert "ä" in expected[2].texts[0]
    assert "'東' in 1" in caplog.text
    assert "in the store: 1." in caplog.text


def test_several_candidates_come_as_json_lines_that_evaluate_reads(command, tmp_path):
    options = ["-n", 3, "--search", "groups", "--perturbation", "randomized:2", "--max-new-tokens", 2]
    assert not command(
        "translate", "--store", "store", "-i", "input.txt", "-o", tmp_path / "out", *options
    ).error
    records = [json.loads(line) for line in (tmp_path / "out").read_text().split("\n")[:-1]]
    assert [record["source"] for record in records] == LINES
    assert [len(record["candidates"]) for record in records] == [3, 1, 3, 3, 3]
    assert any(each.get("truncated") for record in records for each in record["candidates"])
    report = command("evaluate", tmp_path / "out", "--references", "input.txt", "--json")
    assert json.loads(report.out)["sentences"] == 5


def test_a_model_translates_without_a_store(command):
    alone = command(
        "translate", "--model", "model", "--source-lang", "en", "--target-lang", "de", "-i", "input.txt"
    )
    assert alone.out == command("translate", "--store", "store", "--weight", 0, "-i", "input.txt").out != ""


def test_a_po_file_is_filled(command, tmp_path):
    (tmp_path / "de.po").write_text('msgid "the dog"\nmsgstr ""\n')
    assert (
        '#, fuzzy\nmsgid "the dog"\nmsgstr "der Hund"'
        in command("translate", "--store", "store", "-i", tmp_path / "de.po").out
    )


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "--store"),
        (["--store", "./nowhere"], "no store"),
        (["--store", "store", "-i", "nothing.txt"], "nothing.txt"),
        (["--store", "./nowhere", "-i", "input.txt", "-o", "dev.tsv"], "--overwrite"),
        (["--store", "store", "-i", "input.txt", "--weight", 7], "weight must be from 0 to 1"),
        (["--store", "store", "-i", "input.txt", "--target-lang", "fr"], "'de', not 'fr'"),
        (["--store", "store", "-i", "input.txt", "--device", "abacus"], "abacus"),
        (["--model", "model", "-i", "input.txt"], "both languages"),
        (["--model", "store", "-i", "input.txt"], "Cannot load the model"),
    ],
)
def test_a_mistake_gives_one_message(command, arguments, cause):
    result = command("translate", *arguments)
    assert cause in result.error
    assert "\n" not in result.error
    assert not result.out


@pytest.mark.parametrize("bad", ["cat " * 300, "a\0b", "x" * 100_001], ids=["tokens", "NUL", "characters"])
def test_a_bad_line_keeps_its_place_and_the_rest_is_written(command, tmp_path, save, bad):
    arguments = ["translate", "--store", "store", "-i", save("in.txt", f"the dog\n{bad}\nno dog\n")]
    result = command(*arguments, "-o", tmp_path / "out")
    assert "1 of" in result.error and "\n  line 2 " in result.error
    assert (tmp_path / "out").read_text() == "der Hund\n\nkein Hund\n"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in.txt", "out"]
    records = map(json.loads, command(*arguments, "--format", "jsonl").out.splitlines())
    assert ["error" in record for record in records] == [False, True, False]


def test_a_stray_byte_is_named_before_the_work_or_costs_one_line_of_a_pipe(command, save, monkeypatch):
    content = b"the dog\n" * 8_000 + b"caf\xe9\nno dog\n"
    assert (
        "line 8,001 is not utf-8"
        in command("translate", "--store", "./nowhere", "-i", save("in.txt", content)).error
    )
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content)))
    result = command("translate", "--store", "store")
    assert "line 8,001 is not utf-8" in result.error and result.out.endswith("der Hund\n\nkein Hund\n")


@pytest.mark.parametrize("words", [300, 30_000])
def test_a_long_entry_costs_one_entry_of_a_po_file(command, save, words):
    path = save("de.po", f'msgid "the dog"\nmsgstr ""\n\nmsgid "{"cat " * words}"\nmsgstr ""\n')
    result = command("translate", "--store", "store", "-i", path)
    assert 'msgstr "der Hund"' in result.out and "\n  line 4 " in result.error


@pytest.mark.parametrize("name", ["in.txt", "in.po"])
def test_a_run_that_is_terminated_tidies_up_and_resumes(command, tmp_path, save, monkeypatch, name):
    line = 'msgid "dog {}"\nmsgstr ""\n\n' if name.endswith("po") else "dog {}\n"
    arguments = [
        "translate",
        "--store",
        "store",
        "--batch-size",
        1,
        "--max-new-tokens",
        30,
        "--beams",
        1,
        "-i",
    ]
    arguments.append(save(name, "".join(map(line.format, range(6)))))
    expected, seen, translate = command(*arguments).out, [], DiverseTranslator._translate

    def watched(translator, sources, settings):
        seen.extend(sources)
        if len(seen) == 5:
            os.kill(os.getpid(), signal.SIGTERM)
        return translate(translator, sources, settings)

    monkeypatch.setattr(DiverseTranslator, "_translate", watched)
    assert command(*arguments, "-o", tmp_path / "out").error == 143
    assert not list(tmp_path.glob(".*")) and not (tmp_path / "out").exists()
    command(*arguments, "-o", tmp_path / "out")
    assert seen[5:] == ["dog 4", "dog 5"] and (tmp_path / "out").read_text() == expected
    assert sorted(path.name for path in tmp_path.iterdir()) == [name, "out"]


@pytest.mark.parametrize("repeated", [["-i", "a.po", "--input", "b.po"], ["--uniquify", "--no-uniquify"]])
def test_an_option_given_twice_is_refused(command, repeated):
    assert "is given 2 times" in command("translate", "--store", "store", *repeated).error


@pytest.mark.parametrize(
    ("name", "content", "kind"),
    [
        ("app.yml", "title: the dog\n", "a resource file"),
        ("page.rst", "the dog\n", "a formatted document"),
        ("clip.vtt", "1\n", "a subtitle file"),
        ("strings", '<?xml version="1.0"?>\n<a/>\n', "XML"),
        ("de.txt", '# note\nmsgid "a"\nmsgstr ""\n', "a PO file"),
    ],
)
def test_a_file_of_another_kind_is_refused_by_name(command, save, name, content, kind):
    assert f"{name} is {kind}" in command("translate", "--store", "store", "-i", save(name, content)).error


@pytest.mark.parametrize(("encoding", "form"), [("cp1252", "NFC"), ("utf-8", "NFD"), ("utf-16", "NFC")])
def test_equal_texts_score_100_however_each_file_is_saved(command, save, encoding, form):
    text = "Die größte Tasse für Gäste\n"
    references = save("ref.de", unicodedata.normalize(form, text), encoding)
    report = command("evaluate", save("out.de", text), "-r", references, "--encoding", encoding, "--json")
    assert json.loads(report.out)["bleu"] == pytest.approx(100)


def test_a_moved_or_truncated_model_is_named(command, tmp_path):
    arguments = ["translate", "--store", "store", "-i", "input.txt", "--model", tmp_path / "model"]
    assert "no such folder. If it has moved" in command(*arguments).error
    weights = shutil.copytree("model", tmp_path / "model") / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-100])
    assert "damaged or cut short" in command(*arguments).error


def test_tune_saves_what_it_prints(command, tmp_path):
    DiverseTranslator.from_pretrained("store").store.save_pretrained(tmp_path / "store")
    options = json.loads(command("tune", tmp_path / "store", "dev.tsv", "-n", 3, "--target-dp", 80).out)
    assert DiverseTranslator.from_pretrained(tmp_path / "store").settings().diversity == options["diversity"]


def test_compare_writes_a_table_json_and_a_plot(command, tmp_path):
    result = command("compare", "store", "dev.tsv", "-o", tmp_path, "-n", 2, "--level", 1)
    assert result.out == (tmp_path / "report.md").read_text()
    assert "| kNN + DBS + adaptive |" in result.out
    assert len(json.loads((tmp_path / "report.json").read_text())["systems"]) == 11 + 4
    assert (tmp_path / "report.png").read_bytes().startswith(b"\x89PNG")


def test_explain_writes_a_page_or_its_data(command):
    assert "<summary" in command("explain", "--store", "store", "-i", "input.txt", "-n", 2).out
    data = json.loads(command("explain", "--store", "store", "-i", "input.txt", "-n", 2, "--json").out)
    assert [segment["source"] for segment in data["segments"]] == [line for line in LINES if line]


def test_explain_takes_the_untranslated_entries_of_a_po_file(command, tmp_path):
    done = 'msgid "the cat"\nmsgstr "die Katze"\n\n'
    (tmp_path / "de.po").write_text(done)
    assert "nothing to translate" in command("explain", "--store", "store", "-i", tmp_path / "de.po").error
    (tmp_path / "de.po").write_text(done + 'msgid "a dog"\nmsgstr ""\n')
    data = json.loads(command("explain", "--store", "store", "-i", tmp_path / "de.po", "--json").out)
    assert [segment["source"] for segment in data["segments"]] == ["a dog"]


@pytest.mark.parametrize(
    "arguments",
    [
        ["translate", "--store", "store", "-i"],
        ["evaluate", "input.txt", "-r"],
        ["evaluate", "-r", "input.txt"],
    ],
)
def test_a_corpus_is_not_taken_for_lines(command, tmp_path, arguments):
    (tmp_path / "memory.tmx").write_text("<tmx>\n" * len(LINES))
    assert "one segment a line" in command(*arguments, tmp_path / "memory.tmx").error


def test_a_missing_file_is_named_plainly(command):
    assert (
        command("evaluate", "nothing", "-r", "input.txt").error
        == "Error: nothing: No such file or directory."
    )


def test_the_version_is_the_packages(command):
    assert command("--version").out.strip() == version("hf-knn-diverse")


def test_the_demo_shows_the_stores_terms(command):
    alone, adapted = command("demo", "-n", 2).out.split("\n")[3:5]
    assert "Siebträger" in adapted
    assert "Siebträger" not in alone


def test_help_imports_no_torch():
    code = "import sys, hf_knn_diverse.cli.main; sys.exit(bool({'torch', 'transformers'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_a_command_that_imports_torch_prints_nothing_after_its_message(tmp_path):
    code = "import torch._dynamo; from hf_knn_diverse.cli.main import main; main()"
    line = [sys.executable, "-c", code, "info", str(tmp_path)]
    done = subprocess.run(line, capture_output=True, text=True, check=False)
    assert (done.returncode, done.stderr[:6], done.stderr.count("\n")) == (1, "Error:", 1)


def test_two_processes_write_what_one_does(command, tmp_path, free_port):
    (tmp_path / "in.txt").write_text("".join(f"the dog {number}\n" for number in range(70)))
    arguments = ["translate", "--store", "store", "-i", str(tmp_path / "in.txt"), "--batch-size", "2"]
    launch = [sys.executable, "-m", "accelerate.commands.launch", "--multi_gpu", "--num_processes", "2"]
    launch += [
        "--main_process_ip",
        "127.0.0.1",
        "--main_process_port",
        str(free_port),
        "-m",
        "hf_knn_diverse.cli",
    ]
    environment = os.environ | {"ACCELERATE_USE_CPU": "true", "OMP_NUM_THREADS": "1"}
    subprocess.run([*launch, *arguments, "-o", tmp_path / "out"], env=environment, check=True, timeout=300)
    assert (tmp_path / "out").read_text() == command(*arguments).out
