"""The real t5-small, with small model-written memories."""

import logging
import re

import pytest

from hf_knn_diverse import (
    Datastore,
    DiverseTranslator,
    KNNLogitsProcessor,
    explain,
    group_beam_search,
    sample,
)
from hf_knn_diverse.corpus import iter_pairs
from hf_knn_diverse.text.placeholders import placeholders_match

MEMORY = [
    ("Give the child 200 mg every morning.", "Geben Sie dem Kind jeden Morgen 200 mg."),
    ("The gate is locked at night.", "Das Tor ist nachts abgesperrt."),
    ("Dogs are not allowed on the ferry.", "Hunde sind auf der Fähre nicht gestattet."),
    ("Turn the valve to the left.", "Drehen Sie das Ventil nach links."),
    ("Only signed-in guests can book a cabin.", "Eine Kabine können nur angemeldete Gäste buchen."),
    ("Print the receipt", "Beleg ausdrucken"),
    (
        "The ferry leaves at dawn. Bring a warm coat.",
        "Die Fähre legt im Morgengrauen ab. Nehmen Sie eine Jacke mit.",
    ),
    ("The bar is closed. Please use the stairs.", "Bitte nehmen Sie die Treppe. Die Bar ist geschlossen."),
    ("The museum opens on Sunday.", "Das Museum öffnet am Sonntag um 10 Uhr."),
    ("No.", "Nr."),
]
# A source, what its translation must hold, and what it must not.
EDITS = [
    ("Give the child 240 mg every morning.", "240", "200"),
    ("The gate is not locked at night.", "nicht", "^$"),
    ("Dogs are allowed on the ferry.", "Hund", "nicht|kein"),
    ("Turn the valve to the right.", "[Rr]echt", "links"),
    ("Print the ticket", "Ticket|[Kk]arte", "Beleg"),
]
FAR_AWAY = [
    "Two girls are jumping on a trampoline.",
    "See below.",
    "Sheet {0} of {1}",
    "A man plays the guitar.",
]


def build(espresso, path, pairs, **options):
    models = espresso.model, espresso.tokenizer
    store = Datastore.build(*models, pairs, path, source_lang="en", target_lang="de", **options)
    return DiverseTranslator(*models, store)


def firsts(translations):
    return [each.texts[0] for each in translations]


def assert_follow_the_edits(lists):
    for (source, wanted, unwanted), texts in zip(EDITS, lists, strict=True):
        for text in texts:
            assert re.search(wanted, text) and not re.search(unwanted, text), (source, text)


@pytest.fixture(scope="module")
def translator(espresso, tmp_path_factory):
    return build(espresso, tmp_path_factory.mktemp("memory") / "store", MEMORY)


@pytest.mark.parametrize("options", [{}, {"beams": 1}, {"search": "beam", "beams": 3}, {"weight": 0.9}])
def test_the_source_wins_over_a_near_match(translator, options):
    assert_follow_the_edits(each.texts for each in translator([edit[0] for edit in EDITS], **options))


def test_the_papers_rule_gives_the_stored_translation_back(translator):
    sources = [edit[0] for edit in EDITS[:2]]
    assert firsts(translator(sources, weight=0.9, temperature=10)) == [target for _, target in MEMORY[:2]]


def test_a_tuned_rule_keeps_the_meaning(espresso, tmp_path):
    tuned = build(espresso, tmp_path / "store", MEMORY[:1])
    tuned.store.save_settings({"weight": 0.9, "temperature": 10})
    assert "240" in firsts(tuned(EDITS[0][0]))[0]
    assert "200" in firsts(tuned(EDITS[0][0], weight=0.9, temperature=10))[0]


@pytest.mark.parametrize(
    "search", [{}, {"num_beams": 3}, {"num_beams": 2, "custom_generate": group_beam_search}]
)
def test_the_source_wins_inside_generate(translator, search):
    model, tokenizer = translator.model, translator.tokenizer
    batch = tokenizer([translator.task.prompt(edit[0]) for edit in EDITS], return_tensors="pt", padding=True)
    with KNNLogitsProcessor(model, translator.store) as knn:
        ids = model.generate(**batch, logits_processor=[knn], max_new_tokens=30, **search)
    assert_follow_the_edits([text] for text in tokenizer.batch_decode(ids, skip_special_tokens=True))


@pytest.mark.parametrize("search", ["spread", "groups", "beam", "sample"])
def test_no_alternative_changes_a_number_or_a_negation(translator, search):
    dose, locked, allowed = translator([edit[0] for edit in EDITS[:3]], n=8, search=search)
    assert [re.findall(r"\d+", text) for text in dose.texts] == [["240"]] * 8
    assert [bool(re.search("nicht|kein|nie", text, re.I)) for text in locked.texts] == [True] * 8
    assert [bool(re.search("nicht|kein|nie", text, re.I)) for text in allowed.texts] == [False] * 8


def test_an_edit_that_the_model_overlooks_after_the_stored_start_still_counts(translator):
    assert firsts(translator("Only signed-out guests can book a cabin.")) != [MEMORY[4][1]]


def test_the_store_adds_no_number(translator):
    (result,) = translator("The new museum opens on Sunday.", n=4)
    assert len(result.texts) == 4 and not re.search(r"\d", "".join(result.texts))


def test_a_correction_helps_what_is_like_it_and_survives_a_full_stop(translator):
    sources = ["Print the receipt.", "The gate is locked at night", "The door is locked at night.", "No"]
    gained, lost, similar, word = firsts(translator(sources))
    assert (gained, lost) == ("Beleg ausdrucken.", "Das Tor ist nachts abgesperrt")
    assert "Die Tür ist nachts" in similar
    assert word != "Nr"


@pytest.mark.parametrize("size", [1, 20])
def test_a_small_store_leaves_other_text_alone(espresso, tmp_path, size):
    small = build(espresso, tmp_path / "store", list(iter_pairs(sample.MEMORY, "en", "de"))[:size])
    assert firsts(small(FAR_AWAY)) == firsts(small(FAR_AWAY, weight=0))


def test_the_demos_alternatives_do_not_take_other_instructions_verbs(espresso):
    wipe, _, grind = espresso.translator(espresso.sources[:3], n=5)
    assert not re.search("Leeren|Spülen", " ".join(wipe.texts))
    assert "fein" not in " ".join(grind.texts)


def test_no_sentence_of_a_paragraph_is_lost(espresso):
    sentences = ["The tank is almost empty.", "Buy some milk.", "Do not ask %s.", "Wait for {name} until 5."]
    source = "<p>{}  {}\n{}</p> {}".format(*sentences)
    expected = "<p>{}  {}\n{}</p> {}".format(*firsts(espresso.translator(sentences, n=4)))
    (result,) = espresso.translator(source, n=4)
    assert (result.texts[0], len(set(result.texts))) == (expected, 4)
    assert all(placeholders_match(source, text) for text in result.texts)


@pytest.mark.parametrize("options", [{"split_sentences": False}, {"preset": "wmt"}])
def test_a_line_can_be_left_alone(translator, monkeypatch, options):
    searched, prepare = [], translator.searcher.prepare
    monkeypatch.setattr(
        translator.searcher, "prepare", lambda *given: searched.append(given[0]) or prepare(*given)
    )
    translator("It is late. Go home.", **options)
    assert searched[0] == ["It is late. Go home."]


def test_stored_paragraphs_and_sentences_help_each_other(translator):
    paragraph, target = MEMORY[6]
    whole, sentence, mixed = translator(
        [paragraph, "Bring a warm coat.", f"{MEMORY[1][0]} Bring a warm coat."], n=2
    )
    assert (whole.texts[0], whole.candidates[0].score, len(set(whole.texts))) == (target, 0, 2)
    assert sentence.texts[0] == "Nehmen Sie eine Jacke mit."
    assert mixed.texts[0] == f"{MEMORY[1][1]} Nehmen Sie eine Jacke mit."
    by_its_keys = translator("Bring a warm coat.", exact_matches=False)
    assert firsts(by_its_keys) == ["Nehmen Sie eine Jacke mit."]


def test_sentences_that_a_translator_swapped_are_not_paired(translator):
    assert translator.store.translation_of("The bar is closed.") is None
    assert firsts(translator(MEMORY[7][0])) == [MEMORY[7][1]]


def test_a_store_can_keep_lines_whole(espresso, tmp_path):
    whole = build(espresso, tmp_path / "store", MEMORY[6:7], split_sentences=False).store
    assert whole.key_count == len(espresso.tokenizer(MEMORY[6][1])["input_ids"])


def test_a_sentence_of_a_hundred_words_keeps_every_clause(espresso):
    things = {"dog": "Hund", "horse": "Pferd", "doctor": "Arzt", "teacher": "Lehrer", "king": "König"}
    things |= {"bird": "Vogel", "child": "Kind", "farmer": "Bauer|Landwirt"}
    places = ["river", "church", "station", "forest", "market", "school", "bridge", "castle"]
    clauses = (
        f"the old {a} walked slowly to the {b} in the morning" for a, b in zip(things, places, strict=True)
    )
    source = ", and ".join(clauses) + "."
    assert len(source.split()) > 90
    (text,) = firsts(espresso.translator(source))
    assert [thing for thing, german in things.items() if not re.search(german, text)] == []


@pytest.mark.parametrize("source", ["\u200b", "...", "%s: {0}", "42"])
def test_a_segment_without_words_comes_back_as_it_is(espresso, source):
    assert espresso.translator(source, n=3)[0].texts == [source]


def test_a_paragraph_is_explained_sentence_by_sentence(translator):
    (segment,) = explain(translator, "It is cold.  Bring a warm coat.", n=1).segments
    (candidate,) = segment["candidates"]
    assert "".join(token["text"] for token in candidate["tokens"]) == candidate["text"]
    assert max(token["store_share"] for token in candidate["tokens"] if "Jack" in token["text"]) > 0.5


@pytest.mark.parametrize("lost_line", [None, 10, 30])
def test_a_misaligned_corpus_is_reported(espresso, tmp_path, caplog, lost_line):
    sources, targets = map(list, zip(*list(iter_pairs(sample.MEMORY, "en", "de"))[::7], strict=True))
    if lost_line is not None:
        del targets[lost_line]
    with caplog.at_level(logging.WARNING):
        build(espresso, tmp_path / "store", list(zip(sources, targets, strict=False)))
    reported = re.search(r"looks misaligned.* before pair (\d+)", caplog.text)
    assert not reported if lost_line is None else 0 < int(reported[1]) - lost_line <= 4
