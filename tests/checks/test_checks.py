import pytest
from hypothesis import given
from hypothesis import strategies as st

from hf_knn_diverse.checks.flags import SourceCheck
from hf_knn_diverse.checks.numbers import numbers_in
from hf_knn_diverse.checks.terms import Terms
from hf_knn_diverse.text.spelling import translation_by_spelling

LONG = (
    "Switch the machine off, pull the plug from the socket, and let all of the parts cool down for an hour."
)
MEMORY = [
    ("Rinse the jug.", "Spülen Sie die Kanne."),
    ("Rinse the cup.", "Spülen Sie die Tasse."),
    *((f"Use the pot {n}.", f"Nehmen Sie den Topf {n}.") for n in range(8)),
    ("Dry the jug.", "Trocknen Sie die Kanne."),
]


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("1,500.25 kg", "1.500,25 kg"),
        ("12,000", "12\u202f000"),
        ("1,00,000", "100.000"),
        ("at 3:30 p.m.", "um 15.30 Uhr"),
        ("10:00", "10 Uhr"),
        ("12/05/2020", "5.12.2020"),
        ("42", "４２"),
        ("%1$s has <h2>7&#160;", "7 hat %2$s"),
    ],
)
def test_a_number_may_be_localised(one, other):
    assert numbers_in(one) == numbers_in(other) != frozenset()


@pytest.mark.parametrize(
    ("one", "other"), [("200", "240"), ("0.05", "0.5"), ("1.5", "15"), ("1.2.3", "1.3.2"), ("1.1", "1.10")]
)
def test_different_numbers_differ(one, other):
    assert numbers_in(one) != numbers_in(other)


@given(st.integers(0, 10**12), st.sampled_from(",.' \u00a0"))
def test_any_grouping_of_thousands_is_the_same_number(number, separator):
    assert numbers_in(f"only {number:,} left".replace(",", separator)) == {str(number)}


@pytest.mark.parametrize(
    ("source", "text", "flags"),
    [
        ("Take 240 mg.", "Nehmen Sie 240 mg.", ()),
        ("Take 240 mg.", "Nehmen Sie 200 mg.", ("number",)),
        ("Take a pill.", "Nehmen Sie 2 Pillen.", ("number",)),
        ("It isn't locked.", "Es ist gesperrt.", ("negation",)),
        ("It is locked.", "Es ist nicht gesperrt.", ("negation",)),
        ("failed to lock", "konnte nicht sperren", ()),
        ("column is NOT NULL", "Spalte ist NOT NULL", ()),
        ("use --no-sync here", "hier --no-sync verwenden", ()),
        (LONG, "Schalten Sie das Gerät aus und ziehen Sie den Stecker.", ("omission",)),
        ("Turn it on.", "Schalten Sie es ein und es ein und es ein und es ein.", ("loop",)),
        ("Turn it on.", "Einschaltenenenenen.", ("loop",)),
        (LONG, LONG, ("copy",)),
        (LONG, "Schalten Sie das Gerät aus, ziehen Sie den Stecker, " + LONG[55:], ("copy",)),
        ("DROP TABLE name [ CASCADE ]", "DROP TABLE name [ CASCADE ]", ()),
    ],
)
def test_flags(source, text, flags):
    assert SourceCheck(source, "en", "de").flags(text) == flags


def test_a_witness_excuses_what_the_language_needs():
    check = SourceCheck("It opens in May.", "en", "ja")
    assert check.flags("5月に開きます。") == ("number",)
    assert check.flags("5月に開きます。", witness="5月開店です。") == ()
    assert check.flags("6月に開きます。", witness="5月開店です。") == ("number",)
    assert SourceCheck("No matter.", "en", "de").flags("Egal.", witness="Ist egal.") == ()


def test_a_close_match_excuses_what_its_translator_did():
    match = "No 3rd-party tool is needed here.", "Fremde Werkzeuge sind hier unnötig."
    source, text = "No 3rd-party app is needed here.", "Fremde Apps sind hier unnötig."
    assert SourceCheck(source, "en", "de").flags(text) == ("number", "negation")
    assert SourceCheck(source, "en", "de", [match]).flags(text) == ()
    assert SourceCheck(source.replace("3rd", "4th"), "en", "de", [match]).flags(text) == ("number",)


def test_a_stored_translation_is_stale_for_an_edited_source():
    edit = SourceCheck("Rinse the old jug.", "en", "de", MEMORY).edit
    assert edit.match == MEMORY[0]
    assert edit.is_ignored_by("Spülen Sie die Kanne.")
    assert not edit.is_ignored_by("Spülen Sie die alte Kanne.")
    edit.expect("Reinigen Sie den Krug.", "Reinigen Sie den alten Krug.")
    assert edit.is_ignored_by("Spülen Sie bitte die Kanne.")
    assert not edit.is_ignored_by("Spülen Sie die alte, blaue Kanne.")


@pytest.mark.parametrize("source", ["rinse a jug", "Rinse the jug %s!", "Something else entirely, and long."])
def test_a_source_that_is_the_same_or_far_is_no_edit(source):
    assert SourceCheck(source, "en", "de", MEMORY).edit is None


def test_a_term_is_stray_without_its_source_word():
    terms = Terms.of(MEMORY)
    assert terms.stray("Dry the cup.", "Spülen Sie die Tasse.") == ["spülen"]
    assert terms.stray("Keep rinsing the cup.", "Spülen Sie die Tasse.") == []
    assert terms.extended([("Flush it.", "Spülen Sie es.")]).stray("Dry the cup.", "Spülen Sie.") == []


@pytest.mark.parametrize(
    ("source", "stored", "expected"),
    [
        ("Save the draft.", "Save the Draft", "Ziel."),
        ("Re-create  the web page", "Recreate the Web page.", "Ziel"),
        ("Open the cafe\u0301 list", "Open the café list", "Ziel"),
        ("save the draft", "Save the draft", None),
        ("Send it to US", "Send it to us", None),
        ("Set {Name} here", "Set {name} here", None),
        ("Set ``DEBUG`` here", "Set ``debug`` here", None),
        ("Save the draft?", "Save the draft", None),
        ("No", "No.", None),
    ],
)
def test_another_spelling_matches_only_if_it_cannot_change_the_meaning(source, stored, expected):
    assert translation_by_spelling(source, stored, "Ziel." if stored.endswith(".") else "Ziel") == expected
