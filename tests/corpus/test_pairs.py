import gzip
import json

import datasets
import pytest

from hf_knn_diverse import UserError
from hf_knn_diverse.corpus import iter_pairs, read_parallel

PAIRS = [("NA", "007"), ("a\u2028b", "größer")]
BY_LANGUAGE = [{"en": en, "de": de} for en, de in PAIRS]
SHAPES = {
    "flat": BY_LANGUAGE,
    "nested": [{"id": 1, "translation": row} for row in BY_LANGUAGE],
    "regions": [{"DE_de": de, "en-US": en, "fr": "non"} for en, de in PAIRS],
    "roles": [{"target": de, "source": en} for en, de in PAIRS],
    "variable": [{"translation": {"language": ["de", "en"], "translation": [de, en]}} for en, de in PAIRS],
}


@pytest.mark.parametrize("rows", SHAPES.values(), ids=SHAPES)
def test_records_read_alike_from_every_container(read, save, tmp_path, rows):
    dataset = datasets.Dataset.from_list(rows)
    dataset.to_parquet(tmp_path / "a.parquet")
    dataset.save_to_disk(tmp_path / "saved")
    lines = save("a.jsonl", "\ufeff" + "\r\n\r\n".join(json.dumps(row, ensure_ascii=False) for row in rows))
    streamed = dataset.to_iterable_dataset()
    for corpus in [rows, iter(rows), dataset, streamed, tmp_path / "a.parquet", tmp_path / "saved", lines]:
        assert read(corpus) == PAIRS


def test_a_dataset_is_read_as_selected_and_by_split(read):
    dataset = datasets.Dataset.from_list(BY_LANGUAGE)
    splits = datasets.DatasetDict(train=dataset.select([1]), test=dataset.select([0]))
    assert read(splits) == PAIRS[1:]
    assert read(splits, split="test") == PAIRS[:1]
    with pytest.raises(UserError, match="--split: train, test"):
        read(splits, split="dev")


def test_read_parallel_gives_a_translation_column_and_sees_edits(save):
    for target in ["alt", "neu"]:
        dataset = read_parallel(
            save("a.tsv", f"en\tde\nword\t{target}\n"), source_lang="en", target_lang="de"
        )
        assert dataset.to_list() == [{"translation": {"en": "word", "de": target}}]
    assert dataset.features["translation"] == datasets.Translation(["en", "de"])


def test_aligned_text_is_found_by_prefix_or_by_either_file(read, save, tmp_path):
    source = save("train.de-en.EN_us", "\ufeffNA\r\na\u2028b\r\n\r\n")
    target = save("train.de-en.de.gz", gzip.compress("007\ngrößer".encode()))
    (tmp_path / "train.de-en").mkdir()
    for corpus in [tmp_path / "train.de-en", str(source), [source, target]]:
        assert read(corpus) == PAIRS


def test_unequal_files_fail_before_any_pair(save):
    good = save("good.tsv", "a\tb\n")
    save("train.de", "x\ny\n")
    with pytest.raises(UserError, match=r"train\.en has 3 lines and .*train\.de has 2"):
        iter_pairs([good, save("train.en", "a\nb\nc\n")], "en", "de")


def test_skipped_entries_are_counted(read, caplog):
    assert read([(" a ", "b\n"), ("c", ""), ("d", None), ("", ""), {"en": "e", "fr": "f"}]) == [("a", "b")]
    assert "skipped 4 of 5 entries (2 untranslated, 1 empty, 1 in other languages)" in caplog.text


@pytest.mark.parametrize(
    ("corpus", "message"),
    [
        ([("a", "b", "c")], "entry 1 is"),
        ([{"en": "a", "fr": "b"}], "'en', 'fr'.*--columns"),
        ([{"en-US": "a", "en-GB": "b", "de": "c"}], "en-gb or en-us.*--source-lang"),
        ([("a" * 100_001, "b")], "limit is 100,000"),
        ("missing.tmx", "Found neither missing.tmx"),
    ],
)
def test_mistakes_name_their_fix(read, corpus, message):
    with pytest.raises(UserError, match=message):
        read(corpus)


@pytest.mark.parametrize(
    "name", ["a.parquet", "a.xlsx", "a.mo", "a.po", "a.tmx", "a.xlf", "a.jsonl", "a.csv", "a.doc"]
)
@pytest.mark.parametrize("content", ["", "not what its name says\n"])
def test_an_empty_or_foreign_file_is_named(read, save, name, content):
    with pytest.raises(UserError, match=name):
        read(save(name, content))
