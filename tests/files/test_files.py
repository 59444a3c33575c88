import gzip
import io
import os
import subprocess
import sys

import pytest

from hf_knn_diverse import UserError
from hf_knn_diverse.documents.lines import read_segments
from hf_knn_diverse.files.limits import EXPANSION_ALLOWANCE_BYTES, MAX_SEGMENT_CHARACTERS
from hf_knn_diverse.files.reading import read_lines
from hf_knn_diverse.files.writing import open_output
from hf_knn_diverse.text.source_text import facts_of


@pytest.mark.parametrize(
    ("content", "lines"),
    [
        ("a\n\nb", ["a", "", "b"]),
        ("\ufeffa\r\n\r\nb\r\n", ["a", "", "b"]),
        ("a\u2028b\x85c\x0cd\re\nf\n", ["a\u2028b\x85c\x0cd\re", "f"]),
        ("a\r\rb\r", ["a", "", "b"]),
        ("", []),
    ],
)
def test_nothing_inside_a_sentence_ends_a_line(save, content, lines):
    assert list(read_lines(save("in.txt", content))) == lines
    assert list(read_lines(save("in.txt.gz", gzip.compress(content.encode())))) == lines


def test_stdin_is_utf_8_whatever_the_locale_and_stays_open(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO("größer\n".encode()), "ascii"))
    assert list(read_lines(None)) == ["größer"]
    assert not sys.stdin.closed


@pytest.mark.parametrize(
    ("encoding", "text"), [("cp1252", "größer"), ("utf-16-le", "plain"), ("shift_jis", "猫")]
)
def test_another_encoding_must_be_named(save, encoding, text):
    path = save("in.txt", text + "\n", encoding)
    with pytest.raises(UserError, match=r"in\.txt.*--encoding"):
        list(read_lines(path))
    assert list(read_lines(path, encoding)) == [text]


@pytest.mark.parametrize("saved_as", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("named", ["utf-8", "cp1252"])
def test_a_file_that_is_plainly_unicode_needs_no_name_and_takes_no_other(save, saved_as, named):
    lines = ["plain"] * 20_000 + ["größer"]
    assert list(read_lines(save("in.txt", "\n".join(lines), saved_as), named)) == lines


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("cut.gz", gzip.compress(b"some text\n" * 50)[:-9], "not a complete gzip"),
        ("bomb.gz", gzip.compress(b"\n" * 2**20) * (EXPANSION_ALLOWANCE_BYTES // 2**20 + 1), "expands"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_named(save, name, content, message):
    with pytest.raises(UserError, match=f"{name}.*{message}"):
        list(read_segments(save(name, content)))


@pytest.mark.parametrize(
    ("line", "error"),
    [
        (f'{{"source": "{"a" * (MAX_SEGMENT_CHARACTERS + 1)}"}}', "has 100,001 characters"),
        ('{"text": "a"}', 'has no "source"'),
        ('{"source', "is not JSON"),
        ('{"source": "\\ud83d"}', "is not JSON"),
    ],
    ids=range(4),
)
def test_a_bad_line_carries_its_error(save, line, error):
    bad, good = read_segments(save("in.jsonl", line + '\n{"source": "a"}'))
    assert facts_of(bad).error.startswith(error) and (good, facts_of(good).error) == ("a", None)


def test_segments_are_json_only_if_they_have_a_source(save):
    assert list(read_segments(save("in", '\n{"source": "a\\nb"}\n\n'))) == ["", "a\nb", ""]
    assert list(read_segments(save("in", '{name} left\n{"a": 1}\n'))) == ["{name} left", '{"a": 1}']


def test_output_is_replaced_only_when_asked_and_complete(save, tmp_path):
    path = save("out.txt", "old")
    path.chmod(0o600)
    with pytest.raises(UserError, match="--overwrite"), open_output(path):
        pytest.fail("the work started")
    with pytest.raises(KeyboardInterrupt), open_output(path, overwrite=True) as file:
        file.write("half\n")
        raise KeyboardInterrupt
    assert [each.read_text() for each in tmp_path.iterdir()] == ["old"]
    with open_output(path, overwrite=True) as file:
        file.write("größer\n")
    assert path.read_bytes() == "größer\n".encode()
    assert path.stat().st_mode & 0o777 == 0o600


def test_a_file_that_appears_meanwhile_is_kept(tmp_path):
    path = tmp_path / "out.txt"
    with pytest.raises(UserError, match="already exists"), open_output(path):
        path.write_text("theirs")
    assert path.read_text() == "theirs"


def test_output_named_gz_is_compressed(tmp_path):
    with open_output(tmp_path / "out.gz") as file:
        file.write("a\n")
    assert gzip.decompress((tmp_path / "out.gz").read_bytes()) == b"a\n"


def test_import_is_light_and_stdout_is_utf_8():
    script = """
import sys
import hf_knn_diverse.corpus
from hf_knn_diverse.files.writing import open_output
with open_output(None) as file:
    print("\\u732b", *{"torch", "datasets", "lxml", "translate", "pyarrow"} & set(sys.modules), file=file)
"""
    environment = os.environ | {"PYTHONIOENCODING": "ascii"}
    assert subprocess.check_output([sys.executable, "-c", script], env=environment) == "猫\n".encode()
