import pytest
from hypothesis import given
from hypothesis import strategies as st

from hf_knn_diverse.tokenization.codec import Codec
from hf_knn_diverse.tokenization.task import Task


@pytest.mark.parametrize(
    ("source", "hidden", "required"),
    [
        (r"use \endif, then \if", "use [1], then [2]", ["[1]", "[2]"]),
        (r"open C:\Users\me or \%s", "open [1] or [2]%s", ["[1]", "[2]", "%s"]),
        (r"Done.\nNext step", "Done.[1]Next step", ["[1]"]),
        ("x^2 < <b>y^2", "x[1]2 [2] [b]y[1]2", ["[1]", "[2]", "[b]", "[1]"]),
        ("see [1] or ~", "see [1] or [2]", ["[1]", "[2]"]),
        ("see [1] or <b>", "see [1] or [b]", ["[1]", "[b]"]),
        ("thanks👍🏽 and 👨‍👩‍👧", "thanks[1] and [2]", ["[1]", "[2]"]),
        ("love❤️Łódź", "love[1]Lódz", ["[1]", "Lódz"]),
        ("ask Владимир Набоков in 東京 today", "ask [1] in [2] today", ["[1]", "[2]"]),
        ("Łukasz is in São Paulo", "Lukasz is in Sao Paulo", ["Lukasz", "Sao"]),
        ("Muñoz is not Munoz", "[1] is not Munoz", ["[1]"]),
        ("a naïve idea", "a naive idea", []),
        ("say ‹no› ‐ ¿why", "say 'no' - why", []),
        ("cafe\u0301 “Über” – open", "cafe\u0301 “Über” – open", []),
        ("Откройте файл и закройте его.", "Откройте файл и закройте его.", []),
        ("ファイルを %s で開く", "ファイルを %s で開く", ["%s"]),
    ],
)
def test_what_t5_reads_and_must_write(espresso, source, hidden, required):
    stand_ins = espresso.translator.codec.stand_ins(source)
    assert (stand_ins.hide(source), stand_ins.required(source)) == (hidden, required)


def test_a_respelled_word_is_restored_as_a_noun_and_not_inside_another(espresso):
    stand_ins = espresso.translator.codec.stand_ins("a piñata for Åke")
    assert stand_ins.restore("Pinata für Ake im Akelei-Beet") == "Piñata für Åke im Akelei-Beet"


def test_a_target_shares_only_its_sources_characters(espresso):
    stand_ins = espresso.translator.codec.stand_ins(r"\a or \b", r"Ändere \b oder \a")
    assert stand_ins.hide(r"Ändere \b oder \a") == "Ändere [2] oder [1]"


def test_every_candidate_carries_what_t5_lacks(espresso):
    wanted = {
        r"Type \watch to rinse the tank 👍": [r"\watch", "👍"],
        "Ask Łukasz to descale the machine in 東京.": ["Łukasz", "東京"],
    }
    for each in espresso.translator(list(wanted), n=8):
        assert not each.unknown_characters
        assert all(part in text for part in wanted[each.source] for text in each.texts)


def test_a_source_in_another_script_is_reported(espresso):
    assert set(espresso.translator("東京へ行く")[0].unknown_characters) == set("東京へ行く")


PARTS = [
    "<b>",
    "</b>",
    "{b}",
    "[b]",
    "[b2]",
    "{}",
    "\n",
    "</s>",
    "%s",
    "cat",
    "[1]",
    r"\d",
    "~",
    "😀",
    "Łódź",
    "ñ",
]


@given(st.lists(st.sampled_from(PARTS)).map(" ".join))
def test_text_survives_a_tokenizer_that_lacks_its_characters(tiny, text):
    codec = Codec(tiny().model, tiny().tokenizer, Task("en", "de"))
    stand_ins = codec.stand_ins(text)
    assert stand_ins.restore(codec.decode(codec.encode_targets([stand_ins.hide(text)])[0])) == text


def test_a_space_that_the_tokenizer_lacks_becomes_a_plain_one(tiny):
    codec, text = Codec(tiny().model, tiny().tokenizer, Task("en", "de")), "a\tbig\u00a0dog"
    assert codec.stand_ins(text).hide(text) == "a big dog"
