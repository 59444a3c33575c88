"""`--init`: continuing an EDITOR, and building on a pretrained model."""

import json
import random
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from hypothesis import example, given
from hypothesis import strategies as st
from rapidfuzz.distance import Levenshtein
from safetensors.torch import load_file
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

from hf_editor.model.sequences_editor import FIRST_BYTE, FIRST_WORD
from hf_editor.training import loop, teacher, train
from hf_editor.training.dictionary import build_dictionary
from hf_editor.training.inheritance import inherit
from hf_editor.training.source_states import SourceStates
from hf_editor.training.variations import variations
from hf_editor.translator import EditorTranslator
from hf_knn_diverse import UserError, sample
from hf_knn_diverse.corpus import iter_pairs
from tests.editor.test_training import after_calls, kill
from tests.editor.toy import DICTIONARY, tiny_settings
from tests.tiny import PAIRS, tiny_model, tiny_tokenizer

CPU = torch.device("cpu")
WITHOUT_THE_PACKAGE = """
import sys
sys.modules.update(hf_editor=None, hf_knn_diverse=None)
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

tokenizer = AutoTokenizer.from_pretrained(sys.argv[1], trust_remote_code=True)
model = AutoModelForSeq2SeqLM.from_pretrained(sys.argv[1], trust_remote_code=True)
output = model.generate(**tokenizer(sys.argv[2:], return_tensors="pt"))
print(tokenizer.decode(output[0], skip_special_tokens=True))
"""


def german(**changes):
    return replace(tiny_settings(**{"variations": 0, "max_pair_tokens": 100} | changes), target_lang="de")


def saved_tiny(architecture, folder):
    tiny_model(architecture).save_pretrained(folder)
    tiny_tokenizer(architecture).save_pretrained(folder)
    return str(folder)


@pytest.fixture(scope="module")
def from_t5(tmp_path_factory):
    """The real t5-small as the start of an EDITOR, which is hardly trained."""
    folder, pairs = tmp_path_factory.mktemp("from-t5"), list(iter_pairs(sample.MEMORY, "en", "de"))[:40]
    pairs.append(("Open the elephant.", "Öffnen Sie den Ätna."))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(teacher, "MOST_WORDS", 250)
        train(pairs, pairs[:2], folder, german(init=sample.MODEL, variations=20, draft="memory"))
    return folder, AutoTokenizer.from_pretrained(folder)


def test_the_gloss_has_the_teachers_words_and_copies_code(from_t5):
    _, tokenizer = from_t5
    draft = tokenizer("Elephant people people_id %(people)s 42")["draft_ids"]
    assert tokenizer.decode(draft, skip_special_tokens=True) == "Elefanten Menschen people_id %(people)s 42"
    assert tokenizer.repairs_matches


def test_whole_words_reach_the_encoder_as_t5_cuts_them(from_t5):
    ours, theirs = from_t5[1], AutoTokenizer.from_pretrained(sample.MODEL)
    words = {word for source, _ in iter_pairs(sample.MEMORY, "en", "de") for word in source.split()}
    pieces = AutoModelForSeq2SeqLM.from_pretrained(from_t5[0]).transformer.pretrained.pieces
    read = {word: [x for x in pieces[ours.encode(word)].flatten().tolist() if x >= 0] for word in words}
    assert sum(ids == theirs.encode(word) for word, ids in read.items()) > 0.9 * len(words)
    assert ours.tokenize("Öffnen Ätna") == [" Öffnen", " Ätna"]


@given(st.text())
@example("<s> </s> <pad> <extra_id_0> <0x41> a<b ▁  {x}\tÄ")
def test_any_text_round_trips_in_the_inherited_vocabulary(from_t5, text):
    ids = from_t5[1].encode(text, add_special_tokens=False)
    assert all(token >= FIRST_BYTE for token in ids) and from_t5[1].decode(ids) == text


def test_it_can_write_its_corpus_and_loads_without_the_package(from_t5, tmp_path):
    folder, tokenizer = from_t5
    translator, source = EditorTranslator.from_pretrained(str(folder)), "Clean the elephant."
    written = range(FIRST_WORD, translator.model.config.vocab_size)
    assert set(tokenizer.encode("Öffnen Sie den Ätna.")[:-1]) <= set(written) and len(written) < 2_000
    printed = subprocess.check_output(
        [sys.executable, "-c", WITHOUT_THE_PACKAGE, folder, source], cwd=tmp_path
    )
    assert printed.decode().strip() == translator(source)[0].text


@pytest.mark.parametrize("architecture", ["t5", "marian", "mbart", "m2m_100"])
def test_the_frozen_encoder_stays_the_pretrained_one(architecture, tmp_path):
    settings = german(init=saved_tiny(architecture, tmp_path / "old"), template="{source}", dropout=0.1)
    train(PAIRS, PAIRS[:2], tmp_path / "new", settings)
    model, tokenizer = (
        auto.from_pretrained(tmp_path / "new") for auto in (AutoModelForSeq2SeqLM, AutoTokenizer)
    )
    sources = ["the red cat sleeps", "no dog"]
    theirs = tiny_tokenizer(architecture)(sources, padding=True, return_tensors="pt")
    states = tiny_model(architecture).get_encoder()(**theirs).last_hidden_state[theirs["attention_mask"] > 0]
    words = [word for source in sources for word in (*tokenizer.tokenize(source), "")]
    sizes = [
        len(tiny_tokenizer(architecture).tokenize(x.strip())) if x[:1] == " " and x.strip() else 1
        for x in words
    ]
    states = torch.stack([each.mean(0) for each in states.split(sizes)])
    ids = tokenizer(sources, padding=True, padding_side="left", return_tensors="np")["input_ids"]
    encoder = model.train().transformer.pretrained
    torch.testing.assert_close(
        encoder.states(ids, ids > 0), torch.layer_norm(states, states.shape[1:]), atol=1e-4, rtol=0
    )
    cache = SourceStates(encoder)
    cache(ids[1:], ids[1:] > 0)
    torch.testing.assert_close(cache(ids, ids > 0), encoder.states(ids, ids > 0), atol=0.03, rtol=0)
    # A label that it cannot write, as in a later run of Trainer, still gives a loss.
    assert model(
        **tokenizer(sources, text_target=["XYZ", "Q"], padding=True, return_tensors="pt")
    ).loss.isfinite()


def test_a_run_from_a_pretrained_model_resumes_without_it(tmp_path, monkeypatch):
    settings = german(
        init=saved_tiny("t5", tmp_path / "old"), template="{source}", eval_steps=2, variations=5
    )
    train(PAIRS, PAIRS[:2], tmp_path / "whole", settings)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        after_calls(patch, loop.Run, "_step", 2, kill)
        train(PAIRS, PAIRS[:2], tmp_path / "broken", settings)
    (tmp_path / "old").rename(tmp_path / "gone")
    train(PAIRS, PAIRS[:2], tmp_path / "broken", settings)
    whole, resumed = (load_file(tmp_path / name / "model.safetensors") for name in ("whole", "broken"))
    torch.testing.assert_close(resumed, whole, atol=0.02, rtol=0)


def test_an_editor_goes_on_with_new_words_and_keeps_the_old(trained, pairs, tmp_path):
    new = [
        (source, target.replace("miru", "miruĉ").replace("bako", "hupo"))
        for source, target in pairs
        if "owl" not in source
    ]
    train(
        new[20:],
        new[:20],
        tmp_path,
        tiny_settings(init=str(trained), layers=2, max_steps=120, learning_rate=3e-3),
    )
    translator = EditorTranslator.from_pretrained(str(tmp_path))
    assert translator.model.config.decoder_layers == 2
    assert translator("dog likes owl")[0].draft == "hupo ameda hupo"
    results = translator(source for source, _ in new[:20])
    assert sum(result.text == target for result, (_, target) in zip(results, new, strict=False)) >= 15
    assert any("ĉ" in result.text for result in results)


@pytest.mark.parametrize("start", ["format 1", "pretrained"])
def test_a_larger_vocabulary_leaves_a_model_as_it_was(start, from_t5):
    folder = from_t5[0] if start == "pretrained" else Path(__file__).with_name("format-1") / "default"
    settings = replace(
        german(init=str(folder), draft="memory", width=256, layers=3),
        target_lang="de" if start == "pretrained" else "eo",
    )
    new = inherit([("zebra", "Regierung ☃")], settings, CPU)
    old = (
        AutoModelForSeq2SeqLM.from_pretrained(folder, dtype=torch.float32),
        AutoTokenizer.from_pretrained(folder),
    )
    states = [
        model.eval()(**tokenizer(["old cat sees dog"], return_tensors="pt")).decoder_hidden_states[0]
        for model, tokenizer in (old, new[:2])
    ]
    torch.testing.assert_close(*states)
    assert FIRST_WORD <= new.tokenizer.convert_tokens_to_ids("☃") < new.model.config.vocab_size
    assert json.loads(new.model.config.to_json_string())["repairs_matches"]


def test_a_start_that_does_not_fit_is_refused(trained, baseline, pairs, tmp_path):
    for settings, message in [
        (tiny_settings(init=str(trained), layers=5), "has --layers 2"),
        (german(init=str(trained)), "translates en to eo"),
        (tiny_settings(init=str(baseline)), "is neither"),
        (german(init=saved_tiny("llama", tmp_path / "llama")), "is neither"),
    ]:
        with pytest.raises(UserError, match=message):
            train(pairs, pairs[:2], tmp_path / "new", settings)


def test_the_dictionary_holds_whole_words(pairs):
    rare = [("dog %(cat)s sees zebra yak", "bako %(cat)s ka jako zebro vada")]
    known = {"cat": "kato", "yak": "jako", "emu": "emuo"}
    assert build_dictionary([*pairs, *rare], known, 0.2) == known | DICTIONARY | {"zebra": "zebro"}


def test_variations_are_new_near_and_of_every_kind():
    sources = [
        "the file is not open",
        "the table is empty",
        "wait 10 seconds for %1$s",
        "the table was dropped",
    ]
    found = variations(sources, ["zebra"], "en", 200, random.Random(0))
    assert len(set(found) - set(sources)) == len(found)
    assert {"the file is open", "the table is not empty", "the zebra is empty"} <= set(found)
    assert any(Levenshtein.distance(each, sources[2]) <= 2 for each in found)
    assert all("%1$s" in each for each in found if "%" in each)
