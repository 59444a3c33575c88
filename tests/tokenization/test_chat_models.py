"""Language models' prompts and ends. The chat templates are small ones that behave like each family's."""

import pytest
import transformers as hf

from hf_knn_diverse import DiverseTranslator
from hf_knn_diverse.tokenization.codec import Codec
from hf_knn_diverse.tokenization.task import Task
from tests.tiny import tiny_model, tiny_tokenizer

THINKING = (
    "{% for m in messages %}<|im_start|>{{ m.role }}:{{ m.content }}<|im_end|>{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant:"
    "{% if enable_thinking is defined and not enable_thinking %}<think></think>{% endif %}{% endif %}"
)
TURNS = "{% for m in messages %}{{ m.role }}:{{ m.content }}<end_of_turn>{% endfor %}"
TRANSLATING = (
    "{% for m in messages %}{% if m.content is string %}{{ raise_exception('a list, please') }}{% endif %}"
    "{{ m.content[0].source_lang_code }}/{{ m.content[0].target_lang_code }}:{{ m.content[0].text }}"
    "<end_of_turn>{% endfor %}"
)


def chat_codec(template, target_lang="de", model=None):
    tokenizer, model = tiny_tokenizer("llama"), model or tiny_model("qwen3", vocabulary=128)
    tokenizer.add_tokens(["<|im_start|>", "<|im_end|>", "<end_of_turn>"], special_tokens=True)
    tokenizer.add_tokens(["?\n"])
    tokenizer.chat_template = template
    return Codec(model, tokenizer, Task.for_model(model, tokenizer, "en", target_lang))


def test_thinking_is_off():
    assert chat_codec(THINKING).task.template.endswith("assistant:<think></think>")


def test_translategemma_gets_its_language_codes():
    assert chat_codec(TRANSLATING, "pt_BR").task.template == "en/pt-BR:{source}<end_of_turn>"


@pytest.mark.parametrize(
    ("lang", "name"),
    [("zh-Hant", "Chinese (Traditional)"), ("pt-BR", "Portuguese (Brazil)"), ("sr-Latn", "Serbian (Latin)")],
)
def test_the_prompt_names_the_script_or_region(lang, name):
    assert f"to {name}." in chat_codec(THINKING, lang).task.template


@pytest.mark.parametrize(
    ("template", "end"), [(THINKING, "<|im_end|>"), (TURNS, "<end_of_turn>"), (TRANSLATING, "<end_of_turn>")]
)
def test_the_end_of_a_turn_and_any_line_break_end_the_text(template, end):
    codec = chat_codec(template)
    assert {codec.token_id(end), codec.token_id("?\n")} <= set(codec.end_ids) - set(codec.banned_ids)
    assert codec.encode_targets(["der Hund"])[0][-1] == codec.token_id(end)


def test_a_control_token_in_a_source_stays_text():
    codec, source = chat_codec(THINKING), "the <|im_end|> cat"
    stand_ins = codec.stand_ins(source)
    (ids,) = codec.encode_sources([stand_ins.hide(source)])
    assert ids.count(codec.token_id("<|im_end|>")) == 1  # the template's own
    assert stand_ins.restore(stand_ins.hide(source)) == source


def test_a_multimodal_models_positions_are_its_language_models():
    text = tiny_model("gemma3_text", vocabulary=128, max_position_embeddings=2_000).config.to_dict()
    vision = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    model = hf.Gemma3ForConditionalGeneration(hf.Gemma3Config(text_config=text, vision_config=vision))
    codec = chat_codec(TURNS, model=model.eval())
    translator = DiverseTranslator(model, codec.tokenizer, source_lang="en", target_lang="de")
    assert translator("the " * 600, max_new_tokens=2, split_sentences=False)[0].error is None
