"""Accelerators, ICU messages, links and tags."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hf_knn_diverse import Candidate, Translation
from hf_knn_diverse.text.accelerators import accelerator_of, mark_used_in
from hf_knn_diverse.text.placeholders import PLACEHOLDER, placeholders_match
from hf_knn_diverse.text.source_text import Facts, SourceText
from hf_knn_diverse.text.tags import nested_like
from hf_knn_diverse.translation.messages import translate_messages


def translated(message, change=str.upper, lang="de"):
    """With a translator that changes only the prose."""

    def keeping_placeholders(text):
        prose, found = PLACEHOLDER.split(text), [*PLACEHOLDER.findall(text), ""]
        return "".join(change(one) + other for one, other in zip(prose, found, strict=True))

    def translate(texts):
        return [Translation(text, [Candidate(keeping_placeholders(text), -1.0)]) for text in texts]

    (result,) = translate_messages([message], translate, lang)
    return result.error or result.texts[0]


@pytest.mark.parametrize(
    ("source", "plain", "target", "expected"),
    [
        ("E&xit", "Exit", "Beenden", "&Beenden"),
        ("Save &As...", "Save As...", "Speichern als...", "Speichern &als..."),
        ("Pre_ferences", "Preferences", "Präferenzen", "Prä_ferenzen"),
        ("_Open…", "Open…", "Öffnen…", "Ö_ffnen…"),
        ("&Open...", "Open...", "開く...", "開く(&O)..."),
        ("Cut && &Paste", "Cut & Paste", "Aus & Ein", "&Aus && Ein"),
    ],
)
def test_an_accelerator_is_translated_as_a_word_and_marked_again(source, plain, target, expected):
    assert translated(source, {plain: target}.__getitem__) == expected


@pytest.mark.parametrize(
    "text",
    [
        "R&D",
        "Drag&Drop",
        "This & that",
        "a &amp; b",
        "Run pg_dump",
        "_RETURN",
        "%(user_name)s",
        "My_file.txt",
    ],
)
def test_other_marks_are_text(text):
    assert accelerator_of(text) is None


def test_a_file_shows_which_mark_it_uses():
    mark = mark_used_in(["_Open", "_Close", "Cu_t", "Show line n_umbers"])
    assert accelerator_of("Show line n_umbers") is None
    assert accelerator_of(SourceText("Show line n_umbers", Facts(accelerator_mark=mark))) == ("_", "u")


@pytest.mark.parametrize(
    ("message", "lang", "expected"),
    [
        ("{n, plural, one {# cat} other {# cats}}", "de", "{n, plural, one {# CAT} other {# CATS}}"),
        ("{r, select, a {Admin} other {Guest}} {x}", "de", "{r, select, a {ADMIN {x}} other {GUEST {x}}}"),
        (
            "we have {n,plural,offset:1 =0{none} other{# more}}.",
            "ru",
            "{n, plural, offset:1 =0 {WE HAVE NONE.} one {WE HAVE # MORE.} few {WE HAVE # MORE.} "
            "many {WE HAVE # MORE.} other {WE HAVE # MORE.}}",
        ),
        (
            "{n, plural, other {# of {g, select, f {hers} other {theirs}}}}",
            "ja",
            "{n, plural, other {{g, select, f {{n, number} OF HERS} other {{n, number} OF THEIRS}}}}",
        ),
    ],
)
def test_each_branch_of_an_icu_message_is_a_whole_sentence(message, lang, expected):
    assert translated(message, lang=lang) == expected
    assert placeholders_match(message, expected)


def test_an_apostrophe_does_not_quote_an_icu_argument():
    message = "{g, select, other {of {name}}}"
    assert translated(message, lambda text: text.replace("of ", "d'")) == "{g, select, other {d''{name}}}"


@pytest.mark.parametrize(
    "message", ["{n, plural, one {a} other {b}", "{n, plural, }", "{g, select, a {a} b {b}}" * 9]
)
def test_a_broken_or_huge_icu_message_fails_alone(message):
    assert "ICU message" in translated(message)


@given(
    st.lists(
        st.sampled_from(["{n, plural, ", "{g, select, ", "other {", "one {", "}", "#", "a ", "'", "{x}"])
    )
)
def test_any_icu_message_that_is_accepted_comes_back_valid(parts):
    message = "".join(parts)
    text = translated(message, str)
    assert "ICU message" in text or translated(text, str) == text


@pytest.mark.parametrize(
    "span",
    [
        "&nbsp;", "&#x2014;", "https://example.org/a_b?c=1&d=%20", "me@example.org", "$t(menu.items)",
        "$NAME$",
        ":count", "``a `b` c``", "`make all`", ":ref:`a guide <guide>`", "`a site <https://example.org>`_",
        "[a `b`](https://example.org/c_(d))", "![a](b.png)", "<code>x = 1</code>", "{\\an8}",
    ],
)  # fmt: skip
def test_a_span_of_markup_is_one_placeholder(span):
    assert PLACEHOLDER.findall(f"Use {span}, twice.") == [span]


@pytest.mark.parametrize("text", ["`a' or `b'", "note: this", "at 10:30", "a[i](x)", "R&D; more", "@name"])
def test_prose_that_looks_like_markup_is_none(text):
    assert PLACEHOLDER.findall(text) == []


def test_only_a_links_label_may_change():
    assert placeholders_match("[a](x) :ref:`b <y>`", "[c](x) :ref:`d <y>`")
    assert not placeholders_match("[a](x)", "[a](y)")
    assert not placeholders_match("`a <b>`", "`c <b>`")


def test_crossed_tags_take_the_sources_order():
    source = '<a href="x">a</a><br><b>b</b>'
    assert nested_like(source, '<b>1<a href="x">2</b>3</a><br>') == '<a href="x">1</a>2<br>3<b></b>'
    assert nested_like(source, '<b>b</b><br><a href="x">a</a>') == '<b>b</b><br><a href="x">a</a>'


def test_a_real_model_keeps_markup_and_translates_labels(espresso):
    source = (
        "Read the [red book](https://example.org/a) and run ``brew --all`` or :ref:`the big house <x-y>`."
    )
    for text in espresso.translator(source, n=3)[0].texts:
        assert placeholders_match(source, text)
        assert "Buch](" in text
        assert "Haus <x-y>`" in text
