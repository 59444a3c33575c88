"""A stored entry comes back as stored: by its context, plural form, date, margins and any Unicode form."""

import unicodedata

import pytest

from hf_knn_diverse import DiverseTranslator
from hf_knn_diverse.corpus import fill_document
from hf_knn_diverse.datastore.building.updating import Change
from hf_knn_diverse.datastore.files.contents import Contents
from tests.datastore.helpers import add, build, model_and_tokenizer

HEADER = (
    'msgid ""\nmsgstr "Language: de\\nContent-Type: text/plain; charset=UTF-8\\n"\n'
    '"Plural-Forms: nplurals=2; plural=n != 1;\\n"\n\n'
)
ENTRIES = [
    ('msgctxt "coffee"\nmsgid "Ground"', 'msgstr "Gemahlen"'),
    ('msgctxt "wire"\nmsgid "Ground"', 'msgstr "Erde"'),
    ('msgctxt "beans"\nmsgid "Ground"', 'msgstr "Gemahlen"'),
    ('msgid "Ground"', 'msgstr "Boden"'),
    ('msgid "%d fish"\nmsgid_plural "%d fish"', 'msgstr[0] "%d Fisch"\nmsgstr[1] "%d Fische"'),
    ('msgid "Weight: "', 'msgstr "Gewicht:  "'),
    ('msgid "Weight:"', 'msgstr "Masse:"'),
    ('msgid "<none>"', 'msgstr "<keine>"'),
    ('msgid "%s: %s"', 'msgstr "%s - %s"'),
    ('msgid "The pump did not\\nstart. Wait."', 'msgstr ""\n"Die Pumpe\\n"\n"lief nicht. Warten."'),
]
MEMORY = HEADER + "".join(f"{source}\n{target}\n\n" for source, target in ENTRIES)
BLANK = HEADER + "".join(
    source + ('\nmsgstr[0] ""\nmsgstr[1] ""\n\n' if "plural" in source else '\nmsgstr ""\n\n')
    for source, _ in ENTRIES
)


@pytest.fixture
def filled(save, tmp_path):
    def filled(store, name="job.po", content=BLANK):
        output = tmp_path / f"filled-{name}"
        fill_document(
            save(name, content), output, DiverseTranslator(*model_and_tokenizer(), store), overwrite=True
        )
        return (
            output.read_text("utf-8").replace("#, fuzzy\n", "").replace("#. knn-diverse: exact match\n", "")
        )

    return filled


def test_a_blanked_catalogue_is_filled_from_its_own_store_unchanged(save, tmp_path, filled):
    store = build(tmp_path / "store", save("de.po", MEMORY))
    assert store.pair_count == len(ENTRIES)  # a repeat, and a plural of two
    assert filled(store) == MEMORY
    assert add(store, save("de.po", MEMORY)) == Change()


def test_a_store_without_contexts_gains_them_from_the_same_catalogue(save, read, tmp_path, filled):
    store = build(tmp_path / "store", list(map(tuple, read(save("de.po", MEMORY)))))
    pairs = store.pairs()
    assert filled(store) != MEMORY
    assert add(store, tmp_path / "de.po") == Change()
    assert filled(store) == MEMORY and store.pairs() == pairs


def test_a_correction_replaces_only_its_own_context(save, tmp_path, filled):
    store = build(tmp_path / "store", save("de.po", MEMORY))
    correction = save("new.po", HEADER + 'msgctxt "wire"\nmsgid "Ground"\nmsgstr "Masse"\n')
    assert add(store, correction, replace=True) == Change(1, 1)
    assert filled(store) == MEMORY.replace("Erde", "Masse")
    assert add(store, [("Ground", "Grund")], replace=True) == Change(1, 3)


def test_an_xliff_unit_gets_the_translation_of_its_resource_name(save, tmp_path, filled):
    def xliff(*targets):
        units = (
            f'<trans-unit resname="{name}"><source>Ground</source>{target}</trans-unit>'
            for name, target in zip("ab", targets, strict=True)
        )
        return f'<xliff><file source-language="en" target-language="de">{"".join(units)}</file></xliff>'

    store = build(
        tmp_path / "store", save("old.xlf", xliff("<target>Erde</target>", "<target>Boden</target>"))
    )
    output = filled(store, "job.xlf", xliff("", ""))
    assert 0 < output.index(">Erde<") < output.index('resname="b"') < output.index(">Boden<")


def test_the_newest_unit_of_a_memory_wins_until_a_correction_comes(save, tmp_path):
    unit = '<tu {}><tuv xml:lang="en"><seg>cup</seg></tuv><tuv xml:lang="de"><seg>{}</seg></tuv></tu>'
    units = [('changedate="20240102T080000Z"', "Tasse"), ('creationdate="20190102T080000Z"', "Becher")]
    store = build(
        tmp_path / "store", save("a.tmx", f"<tmx>{''.join(unit.format(*each) for each in units)}</tmx>")
    )
    assert store.targets_of("cup") == ["Tasse", "Becher"]
    add(store, [("cup", "Schale")])
    assert store.translation_of("cup") == "Schale"


def decomposed(text):
    return unicodedata.normalize("NFD", text)


@pytest.mark.parametrize("stored_as", [str, decomposed], ids=["NFC", "NFD, by an earlier release"])
@pytest.mark.parametrize("asked_as", [str, decomposed])
def test_both_unicode_forms_are_the_same_text(tmp_path, monkeypatch, stored_as, asked_as):
    pairs = [("the café", "das Café"), ("a crème", "eine Crème"), ("no dog", "kein Hund")]
    with monkeypatch.context() as patch:
        patch.setattr("hf_knn_diverse.corpus.pairs.normalized", stored_as)
        store = build(tmp_path / "store", pairs)
    assert store.pairs()[0][0] == stored_as("the café")
    assert store.translation_of(asked_as("the café")) == "das Café"
    assert add(store, [tuple(map(asked_as, pairs[0]))]) == Change()
    assert add(store, [(asked_as("the café"), "die Bar")], replace=True) == Change(1, 1)
    assert store.remove([tuple(map(asked_as, pairs[1]))]) == Change(removed=1)


def test_removing_many_targets_of_one_source_reads_them_once(tmp_path, monkeypatch):
    pairs = [("cup", f"Tasse {number}") for number in range(40)]
    store, read, with_source = build(tmp_path / "store", pairs), [], Contents.with_source
    monkeypatch.setattr(Contents, "with_source", lambda *arguments: read.append(1) or with_source(*arguments))
    assert store.remove(pairs[1:]) == Change(removed=39) and len(read) == 1
