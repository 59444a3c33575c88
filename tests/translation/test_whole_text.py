"""What goes into a real model comes out again: characters, spacing and placeholders."""

import unicodedata

import pytest

from hf_knn_diverse import Datastore, DiverseTranslator, explain
from hf_knn_diverse.text.placeholders import placeholders_match


@pytest.fixture(scope="module")
def alone(espresso):
    return DiverseTranslator(espresso.model, espresso.tokenizer, source_lang="en", target_lang="de")


@pytest.mark.parametrize(
    "options", [{}, {"beams": 1}, {"n": 5}, {"n": 2, "search": "groups"}, {"keep_meaning": False}]
)
def test_a_letter_that_t5_lacks_is_recovered_without_a_store(alone, options):
    wanted = {
        "Austria lies in the Alps.": "Österreich",
        "Austria is small.": "Österreich",
        "The changes are small.": "Änderungen",
        "Doctors need more time.": "Ärzte",
        "Oil is expensive.": "Öl",
    }
    for each in alone(list(wanted), **options):
        assert wanted[each.source] in each.texts[0]
        assert not each.candidates[0].flags


def test_a_french_ligature_and_a_capital_are_recovered(espresso):
    french = DiverseTranslator(espresso.model, espresso.tokenizer, source_lang="en", target_lang="fr")
    heart, sure = french(["The heart is a muscle.", "Are you sure?"])
    assert "cœur" in heart.texts[0] and sure.texts[0].startswith("Êtes-vous")


def test_the_stores_targets_spell_what_no_alphabet_has(espresso, tmp_path):
    pairs = [
        (f"The {size} filter is ready.", f"Der {name} Filtær ist bereit.")
        for size, name in [("big", "große"), ("new", "neue")]
    ]
    store = Datastore.build(
        espresso.model, espresso.tokenizer, pairs, tmp_path / "s", source_lang="en", target_lang="de"
    )
    translator = DiverseTranslator(espresso.model, espresso.tokenizer, store)
    rule = {"k": 1, "weight": 0.9, "temperature": 10}
    (best,) = translator("The big filter is ready.", **rule)[0].candidates
    assert (best.text, best.flags) == (pairs[0][1], ())
    tokens = explain(translator, "The big filter is ready.", n=1, **rule).segments[0]["candidates"][0][
        "tokens"
    ]
    assert "æ" in [token["text"] for token in tokens]


@pytest.mark.parametrize("keep_meaning", [True, False])
def test_what_cannot_be_recovered_is_flagged_and_stays_first(espresso, keep_meaning):
    template = "translate English to German: {source}"
    no_alphabet = DiverseTranslator(
        espresso.model, espresso.tokenizer, source_lang="en", target_lang="gsw", template=template
    )
    best = no_alphabet("Austria lies in the Alps.", n=4, keep_meaning=keep_meaning)[0].candidates[0]
    assert best.text.startswith("\ufffdsterreich") and best.flags == ("character",)


@pytest.mark.parametrize(
    ("source", "parts"),
    [
        ("Weight:\t%s\nColour:\t%s", [":\t%s\n", ":\t%s"]),
        ("Loading the recipes…", ["…"]),
        ("The room has 12 m² of space.", ["12 m²"]),
        ("Copy $1 to the folder $target.", ["$1", "$target"]),
        ("It has %'d grams.", ["%'d"]),
        ("Press {1>Start<1} to begin.", ["{1>", "<1}"]),
    ],
)
def test_tabs_respelled_characters_and_variables_come_through(alone, source, parts):
    for text in alone(source, n=3)[0].texts:
        assert all(part in text for part in parts), text


def test_a_sum_of_money_is_no_placeholder(alone):
    assert "12" in alone("The cup costs $12.")[0].texts[0]
    assert placeholders_match("It cost $5 million.", "Es kostete 5 Millionen Dollar.")


def test_the_space_around_a_segment_comes_back(alone, espresso):
    assert alone("  The cup is hot.\n")[0].texts == [f"  {alone('The cup is hot.')[0].texts[0]}\n"]
    source, target = espresso.store.pairs([0])[0]
    assert espresso.translator(f"\t{source} ", n=2)[0].texts[0] == f"\t{target} "


def test_a_sentence_that_was_wrapped_by_hand_is_translated_as_one(alone):
    wrapped, whole = alone(
        ["The kettle did not\nboil the water in time.", "The kettle did not boil the water in time."]
    )
    assert wrapped.texts[0].count("\n") == 1
    assert wrapped.texts[0].replace("\n", " ") == whole.texts[0]


def test_a_decomposed_source_gets_the_same_translation(alone):
    source = "Renée drinks her coffee in Zürich."
    composed, decomposed = alone([source, unicodedata.normalize("NFD", source)])
    assert composed.texts == decomposed.texts and decomposed.source != source


def test_long_placeholders_are_not_forced_early(alone):
    (result,) = alone("Dear {recipientGivenName} {recipientFamilyName},", max_new_tokens=24)
    assert (
        result.texts[0].endswith(" {recipientGivenName} {recipientFamilyName},")
        and result.texts[0][0].isalpha()
    )


def test_fifty_long_placeholders_all_arrive(alone):
    source = "Columns " + " ".join(f"{{accountSetting{number}}}" for number in range(50))
    (result,) = alone(source, beams=1)
    assert placeholders_match(source, result.texts[0]) and "[" not in result.texts[0]
