import io
import json

import pytest

from hf_knn_diverse import Candidate, Translation, UserError
from hf_knn_diverse.documents.candidates import read_translations, write_translations

TRANSLATIONS = [
    Translation("a\nb", [Candidate("x\r\ny\u2028z", -0.5), Candidate("||| p |||| q |", -1.0, True)], ("<",)),
    Translation("", []),
    Translation("c", [Candidate("猫", -2.0)]),
]


def written(format):
    file = io.StringIO()
    write_translations(TRANSLATIONS, file, format)
    return file.getvalue()


def test_jsonl_keeps_everything_on_one_line_each(save):
    lines = written("jsonl").splitlines()
    assert [json.loads(line) for line in lines][1:] == [
        {"source": "", "candidates": [], "match": None},
        {"source": "c", "candidates": [{"text": "猫", "score": -2.0}], "match": None},
    ]
    assert list(read_translations(save("out", written("jsonl")))) == TRANSLATIONS


def test_text_has_one_line_for_each_source(save):
    assert written("text") == "x y z\n\n猫\n"
    assert [each.texts for each in read_translations(save("out", written("text")))] == [
        ["x y z"],
        [""],
        ["猫"],
    ]


def test_nbest_always_has_four_fields(save):
    assert [len(line.split("|||")) for line in written("nbest").splitlines()] == [4] * 4
    assert [each.candidates for each in read_translations(save("out", written("nbest")))] == [
        [Candidate("x y z", -0.5), Candidate("||| p |||| q |", -1.0)],
        [Candidate("", 0.0)],
        [Candidate("猫", -2.0)],
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("0 ||| a ||| f ||| 0\n2 ||| b ||| f ||| 0\n", "line 2 belongs to sentence 2"),
        ("0 ||| a ||| f ||| 0\nb\n", "line 2 is not in the Moses format"),
        ('{"candidates": ["a"]}\n{"candidates": [{"score": 1}]}\n', "line 2 is not a list of candidates"),
    ],
)
def test_a_broken_line_is_named(save, content, message):
    with pytest.raises(UserError, match=message):
        list(read_translations(save("out", content)))
