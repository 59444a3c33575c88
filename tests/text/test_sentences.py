import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hf_knn_diverse import Candidate, Translation
from hf_knn_diverse.text.alignment import aligned_sentences
from hf_knn_diverse.text.languages import primary_language
from hf_knn_diverse.text.placeholders import PLACEHOLDER, placeholders_match
from hf_knn_diverse.text.sentences import clause_spans, sentence_spans
from hf_knn_diverse.translation.paragraphs import Paragraph

PIECES = [
    "Go",
    "on",
    ".",
    ". ",
    "?  ",
    "\n",
    "\n\n",
    '"',
    "(",
    ")",
    "<b>",
    "</b>",
    "<br/>",
    "%s",
    "3",
    "。",
    " ",
]


def sentences(text, lang="en"):
    return [text[start:end] for start, end in sentence_spans(text, lang)]


def joined(text, translate, source_lang="en", target_lang="de"):
    paragraph = Paragraph.of(text, sentence_spans(text, source_lang), target_lang)
    return paragraph.joined({part: Translation(part, translate(part)) for part in paragraph.parts})


@pytest.mark.parametrize(
    ("lang", "expected"),
    [
        ("en", ["The tank is empty.", "Fill it!", "Is it full?", "Go on."]),
        (
            "en",
            ["Ask Dr. Lee, e.g. about v1.2.3 or the U.S. model.", "See https://a.example/b.c?d=1.", "Done."],
        ),
        ("en", ["It takes approx. 5 minutes.", "3 lights flash.", "J. R. Smith says no.", "Ask me.", "Go."]),
        ("en", ["1. Open the lid.", "2. Close it."]),
        ("en", ['She said: "It is late.', 'Go home."', "(We went.)", "It's Ann's car."]),
        ("en", ['Read <a href="x. Y">this</a>.', "%s failed.", "Set ``a. B`` now."]),
        ("en", ["Open File.Save and see pg_dump. then go on."]),
        ("de", ["Am 3. Oktober kam z. B. der 2. Zug.", "Er war voll."]),
    ],
)
def test_sentences_are_found(lang, expected):
    assert sentences(" ".join(expected), lang) == expected


def test_full_width_stops_need_no_space():
    assert sentences("水がありません。入れてください。", "jpn_Jpan") == [
        "水がありません。",
        "入れてください。",
    ]


def test_a_sentence_takes_only_the_tags_that_it_needs():
    text = "<p><b>Stop</b> here.<br/><i>Go on. Or <u>wait.</u></i></p>"
    assert sentences(text) == ["<b>Stop</b> here.", "Go on.", "Or <u>wait.</u>"]


@pytest.mark.parametrize(("code", "primary"), [("de-AT", "de"), ("de_DE", "de"), ("zho_Hans", "zh")])
def test_a_models_own_language_codes_are_understood(code, primary):
    assert primary_language(code) == primary


@given(st.lists(st.sampled_from(PIECES), max_size=25).map("".join).map(str.strip))
def test_splitting_loses_no_word_and_cuts_no_placeholder(text):
    paragraph = Paragraph.of(text, sentence_spans(text, "en"), "de")
    pieces = [piece for pair in zip(paragraph.gaps, [*paragraph.parts, ""], strict=True) for piece in pair]
    assert "".join(pieces).replace(" ", "") == text.replace(" ", "")
    assert [found for piece in pieces for found in PLACEHOLDER.findall(piece)] == PLACEHOLDER.findall(text)
    assert not re.search(r"\w", PLACEHOLDER.sub("", "".join(paragraph.gaps)))


def test_gaps_come_back_as_they_were():
    text = "<p>One.  Two.\tThree.\n\nFour</p>"
    assert joined(text, lambda part: [Candidate(part.upper(), 0)]).texts == [
        "<p>ONE.  TWO.\tTHREE.\n\nFOUR</p>"
    ]


def test_the_space_between_sentences_follows_the_target_language():
    assert joined("Yes. Go.", lambda _: [Candidate("はい。", 0)], "en", "ja").texts == ["はい。はい。"]
    assert joined("はい。行く。", lambda _: [Candidate("Yes.", 0)], "ja", "en").texts == ["Yes. Yes."]


@pytest.mark.parametrize(
    ("second", "translated", "expected"),
    [
        ("Move %s to %d.", "Nach %2$d mit %1$s.", "%1$s, 5%% weg. Nach %3$d mit %2$s."),
        ("Move %s to %d.", "%s nach %d.", "%s, 5%% weg. %s nach %d."),
        ("Move %.*s to %d.", "Nach %3$d mit %2$.*1$s.", "%1$s, 5%% weg. Nach %4$d mit %3$.*2$s."),
    ],
)
def test_printf_arguments_are_numbered_over_the_whole_paragraph(second, translated, expected):
    known, source = {"%s lost 5%% here.": "%s, 5%% weg.", second: translated}, f"%s lost 5%% here. {second}"
    assert joined(source, lambda part: [Candidate(known[part], 0)]).texts == [expected]
    assert placeholders_match(source, expected)


def test_every_candidate_varies_all_sentences_and_avoids_flagged_ones():
    lists = {
        "One.": [Candidate("a.", -1), Candidate("b.", -2), Candidate("c.", -3)],
        "Two.": [Candidate("x.", -1), Candidate("y.", -2), Candidate("?", -0.1, flags=("omission",))],
    }
    found = joined("One. Two.", lists.get).candidates
    assert [(each.text, each.score) for each in found] == [("a. x.", -1), ("b. y.", -2), ("c. x.", -2)]


def test_a_long_sentence_is_cut_at_its_strongest_marks():
    clauses = ["we packed tents, ropes, stoves and maps;", "they brought bread, cheese, apples and tea."]
    text = " ".join(clauses)
    assert [text[slice(*span)] for span in clause_spans(text, 50)] == clauses
    assert clause_spans("no mark " * 30 + "1,000 more " * 30, 50) == [(0, 570)]


@pytest.mark.parametrize(
    "pairs",
    [
        [
            ("Fill the tank.", "Füllen Sie den Tank."),
            ("Wait until the light is on.", "Warten Sie auf das Licht."),
        ],
        [
            ("Stop.", "Halt."),
            (
                "Fill the tank with cold water, and wait until the light is on.",
                "Füllen Sie den Tank mit Wasser. Warten Sie, bis das Licht brennt.",
            ),
        ],
    ],
)
def test_sentences_are_aligned(pairs):
    source, target = map(" ".join, zip(*pairs, strict=True))
    spans = aligned_sentences(source, target, "en", "de")
    assert [(source[slice(*one)], target[slice(*other)]) for one, other in spans] == pairs


@pytest.mark.parametrize(
    "pair",
    [
        ("Fill the tank. Wait.", "Tank füllen und warten."),
        ("Open %s now. Then wait a bit.", "Warten Sie kurz. Dann %s öffnen."),
        ("Stop. " + "Fill the tank with water " * 5 + "now.", "Füllen Sie den Tank " * 6 + "jetzt. Halt."),
    ],
)
def test_a_doubtful_alignment_is_none(pair):
    assert aligned_sentences(*pair, "en", "de") == []
