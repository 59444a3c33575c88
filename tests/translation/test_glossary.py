import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from hf_knn_diverse import DiverseTranslator
from hf_knn_diverse.corpus import iter_pairs
from hf_knn_diverse.text.glossary import Glossary
from tests.tiny import WORDS

TERMS = {
    "tank": "Vorratsgefäß",
    "cloth": "Lappen",
    "button": "Drücker",
    "change": "Änderung",
    "Red Fox": None,
}
TBX = """<martif type="TBX"><text><body>
<termEntry><langSet xml:lang="en"><tig><term>tank</term></tig><tig><term>reservoir</term></tig></langSet>
<langSet xml:lang="de-DE">
<tig><term>Panzer</term><termNote type="administrativeStatus">deprecatedTerm-admn-sts</termNote></tig>
<tig><term>Tank</term></tig>
<ntig><termGrp><term>Behälter</term><termNote type="administrativeStatus">preferredTerm-admn-sts</termNote>
</termGrp></ntig></langSet></termEntry>
<termEntry weblate-flags="read-only">
<langSet xml:lang="en"><tig><term>Red Fox</term></tig></langSet></termEntry>
</body></text></martif>"""


@pytest.mark.parametrize(
    ("source", "term", "count", "gone"),
    [
        ("Rinse the tank with cold water.", "vorratsgefäß", 1, "tank"),
        ("Dry the cup with a cloth.", "lappen", 1, "tuch"),
        ("Press the left button and then the right button.", "drücker", 2, "taste"),
        ("This change is small.", "änderung", 1, "change"),
        ("Clean the Red Fox every week.", "red fox", 1, "fuchs"),
    ],
)
def test_a_term_replaces_the_models_word_in_every_candidate(espresso, source, term, count, gone):
    (result,) = espresso.translator(source, glossary=TERMS, n=4)
    assert len(result.texts) == 4
    assert all(text.lower().count(term) >= count for text in result.texts)
    first = result.texts[0].lower()
    assert first.count(term) == count
    assert gone not in first
    assert len(first.split()) <= len(source.split()) + 3


def test_a_stored_translation_yields_to_the_glossary(espresso):
    source, target = next(pair for pair in espresso.store.pairs() if "cloth" in pair[0])
    assert espresso.translator(source, glossary={"zebra": "Zebra"})[0].texts == [target]
    assert "Lappen" in espresso.translator(source, glossary=TERMS)[0].texts[0]


@settings(max_examples=20)
@given(
    words=st.lists(st.sampled_from([*WORDS[:6], "%s", "{0}"]), min_size=1, max_size=5),
    search=st.sampled_from(
        [{"n": 3}, {"beams": 1}, {"search": "groups", "n": 2}, {"search": "sample", "n": 2}]
    ),
)
@example(words=["cat"], search={"beams": 1})  # its spelling begins with a token that is only a space
def test_even_a_random_model_writes_each_term_and_placeholder(tiny, words, search):
    it, terms = tiny(), {"cat": "Kater", "dog": "guter Hund"}
    (result,) = DiverseTranslator(it.model, it.tokenizer, it.store)(" ".join(words), glossary=terms, **search)
    for text in result.texts:
        assert text.lower().count("kater") >= words.count("cat")
        assert text.lower().count("hund") >= words.count("dog")
        assert text.count("{0}") == words.count("{0}")


@pytest.mark.parametrize(
    ("lang", "entry", "source", "text", "is_used"),
    [
        ("de", ("flow", "Ablauf"), "two flows", "zwei Arbeitsabläufe", True),
        ("de", ("flow", "Ablauf"), "a flow, a flow", "ein Ablauf", False),
        ("de", ("red key", "roter Knopf"), "the red key", "dem roten Knopf", True),
        ("de", ("delete", "löschen"), "we delete", "gelöscht", True),
        ("de", ("user", "Benutzer"), "a user", "die Benutzung", False),
        ("de", ("ear", "Ohr"), "an ear", "ein Rohr", False),
        ("ru", ("table", "таблица"), "in the table", "в таблице", True),
        ("ja", ("cat", "猫"), "a cat", "この猫は", True),
        ("de", ("iPad", "iPad"), "an iPad", "ein Ipad", False),
        ("de", ("name", "Titel"), "hello {name}", "hallo {name}", True),
    ],
)
def test_a_target_may_inflect_or_join_a_compound(lang, entry, source, text, is_used):
    glossary = Glossary([entry], "en", lang)
    assert (not glossary.missing(glossary.terms_in(source), text)) is is_used


@pytest.mark.parametrize("version", [2, 3])
def test_tbx_gives_each_synonym_the_preferred_term(save, version):
    text = TBX
    for old, new in {
        "termEntry": "conceptEntry",
        "langSet": "langSec",
        "<tig": "<termSec",
        "/tig": "/termSec",
    }.items():
        text = text.replace(old, new) if version == 3 else text
    text = text.replace("<martif", '<martif xmlns="urn:iso:std:iso:30042:ed-2"') if version == 3 else text
    expected = [("tank", "Behälter"), ("reservoir", "Behälter"), ("Red Fox", "Red Fox")]
    assert list(iter_pairs(save("terms.tbx", text), "en", "de")) == expected


def test_the_command_takes_a_glossary(espresso, command, save):
    files = ["--glossary", save("terms.tbx", TBX), "-i", save("in.txt", "Rinse the reservoir twice.")]
    assert "behälter" in command("translate", "--store", espresso.store.path, *files).out.lower()
