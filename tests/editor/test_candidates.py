"""Several translations of one source."""

from dataclasses import replace

import pytest
import torch
from transformers import GenerationConfig

from hf_editor.model.sequences_editor import Sequences
from hf_editor.translator import EditorTranslator
from hf_knn_diverse import UserError
from tests.editor.toy import random_model

SOURCES = ["old cat sees dog", "fox likes small owl", "bird"]


@pytest.fixture(scope="module")
def translator(trained):
    return replace(EditorTranslator.from_pretrained(str(trained), "cpu"), n=4)


@pytest.mark.parametrize("recipe", ["default", "paper"])
def test_each_source_gets_its_usual_result_and_then_others_by_score(tokenizer, recipe):
    model = random_model(len(tokenizer), recipe).double()

    def generate(sources, **options):
        batch = tokenizer(
            sources, constraints=[["vada ka"]] * len(sources), padding=True, return_tensors="pt"
        )
        output = model.generate(**batch, hard_constraints=True, return_dict_in_generate=True, **options)
        return tokenizer.batch_decode(output.sequences, skip_special_tokens=True), output.sequences_scores

    texts, scores = generate(SOURCES, num_return_sequences=3)
    assert texts[::3] == generate(SOURCES)[0] and len(set(texts[:3])) == 3
    assert all("vada ka" in text for text in texts) and (scores[1::3] >= scores[2::3]).all()
    assert texts[3:6] == generate(SOURCES[1:2], num_return_sequences=3)[0]


def test_the_score_prefers_a_right_translation_to_a_wrong_or_short_one(translator):
    texts = ["veki miru ka bako vada", "veki miru ka renu vada", "veki miru ka vada"]
    batch = translator.tokenizer(SOURCES[:1] * 3, text_target=texts, padding=True, return_tensors="pt")
    with torch.no_grad():
        decoder, *_ = translator.model.start(batch["input_ids"], None, None, None)
        right, *wrong = translator.model.heads.approval(
            decoder, Sequences.from_tokens(batch["labels"].numpy())
        )
    assert right > max(wrong)


def test_a_rescorer_chooses_among_different_texts(translator):
    plain = translator([f" {source}" for source in SOURCES])
    rescored = replace(translator, rescore=lambda _, texts: map(len, texts))(x.source for x in plain)
    for before, after in zip(plain, rescored, strict=True):
        texts = [each.text for each in (before, *before.alternatives)]
        assert len(set(texts)) == len(texts) > 1 and all(text[0] == " " for text in texts)
        assert after.text == max(texts, key=len) and after.score == len(after.text) - 1
    with pytest.raises(UserError, match="Give -n too"):
        replace(translator, n=1, rescore=len)


def test_a_generation_config_sets_what_the_call_does_not(tokenizer):
    model, batch = (
        random_model(len(tokenizer)),
        tokenizer(SOURCES, draft="empty", padding=True, return_tensors="pt"),
    )
    config = GenerationConfig(max_new_tokens=2, num_return_sequences=2, do_sample=True, eos_penalty=1e4)
    assert model.generate(**batch, generation_config=config).shape == (6, 4)
    assert model.generate(**batch, generation_config=config, max_new_tokens=1).shape == (6, 3)
    with pytest.raises(TypeError, match="no option 'top_k'"):
        model.generate(**batch, top_k=3)
