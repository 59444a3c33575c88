import json
import random
from itertools import pairwise

import pytest
import torch
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

from hf_editor import EditorConfig, EditorForConditionalGeneration
from hf_editor.model.sequences_editor import BOS, EOS, FIRST_BYTE, PAD
from tests.editor.toy import DICTIONARY, random_model

each_recipe = pytest.mark.parametrize("recipe", ["default", "paper"])


def encode(tokenizer, sources, **options):
    return tokenizer(list(sources), padding=True, return_tensors="pt", **options)


@pytest.fixture
def sources(pairs):
    return [source for source, _ in pairs[:12]] + ["", "☃ cat", " ".join(["old dog sees"] * 9)]


@each_recipe
@pytest.mark.parametrize("side", ["left", "right"])
def test_a_result_does_not_depend_on_its_batch(tokenizer, sources, recipe, side):
    model = random_model(len(tokenizer), recipe).double()
    together = model.generate(**encode(tokenizer, sources, padding_side=side), return_dict_in_generate=True)
    assert len(set(together.rounds.tolist())) > 1 or recipe == "paper"
    for source, history in zip(sources, together.history, strict=True):
        assert model.generate(**encode(tokenizer, [source]), return_dict_in_generate=True).history == [
            history
        ]


@each_recipe
@pytest.mark.parametrize("seed", range(4))
def test_a_random_model_writes_only_text_within_the_length_limit(tokenizer, sources, recipe, seed):
    batch = encode(tokenizer, sources)
    output = random_model(len(tokenizer), recipe, seed).generate(**batch, eos_penalty=5.0)
    for row, length in zip(output.tolist(), batch["attention_mask"].sum(1), strict=True):
        end = row.index(EOS)
        assert row[0] == BOS and set(row[end + 1 :]) <= {PAD}
        assert all(token >= FIRST_BYTE for token in row[1:end])
        assert end - 1 <= max(10, 2 * length)


@each_recipe
@pytest.mark.parametrize("seed", range(6))
def test_hard_constraints_appear_whole_even_from_a_random_model(tokenizer, sources, recipe, seed):
    rng = random.Random(seed)
    words = [*DICTIONARY.values(), "☃", "x-ray"]
    terms = [
        [" ".join(rng.sample(words, rng.randint(1, 3))) for _ in range(rng.randint(0, 4))] for _ in sources
    ]
    batch = encode(tokenizer, sources, constraints=terms)
    output = random_model(len(tokenizer), recipe, seed).generate(
        **batch, hard_constraints=True, eos_penalty=2.0
    )
    for text, phrases in zip(tokenizer.batch_decode(output, skip_special_tokens=True), terms, strict=True):
        assert all(phrase in text for phrase in phrases)


@each_recipe
def test_history_traces_each_token_and_stops_at_the_first_repeat(tokenizer, sources, recipe):
    model = random_model(len(tokenizer), recipe)
    output = model.generate(**encode(tokenizer, sources), max_rounds=30, return_dict_in_generate=True)
    assert output.rounds.max() > 1
    for steps, rounds, row in zip(output.history, output.rounds, output.sequences.tolist(), strict=True):
        assert len(steps) == rounds + 1 and row[1 : row.index(EOS)] == steps[-1].ids
        assert len({tuple(step.ids) for step in steps[:-1]}) == len(steps) - 1
        for before, after in pairwise(steps):
            assert before.ids != after.ids
            assert all(before.ids[old] == token for token, old in zip(*after, strict=True) if old >= 0)


def test_a_cycle_ends_decoding(tokenizer, monkeypatch):
    model = random_model(len(tokenizer))
    always = lambda states: (torch.full(states.shape[:2], 9.0), torch.full((1, 4, 4), 9.0))  # noqa: E731
    monkeypatch.setattr(model.heads, "reposition_logits", always)  # keep both words, and swap them
    output = model.generate(**encode(tokenizer, ["cat dog"]), eos_penalty=-1e4, return_dict_in_generate=True)
    assert [tokenizer.decode(step.ids) for step in output.history[0]] == [
        "miru bako",
        "bako miru",
        "miru bako",
    ]


@pytest.mark.parametrize(("cautious", "text"), [(False, "miru miru miru"), (True, "miru")])
def test_cautious_rounds_insert_no_token_beside_its_copy(tokenizer, monkeypatch, cautious, text):
    model, (word,) = random_model(len(tokenizer), cautious=cautious), tokenizer.encode("miru")[:-1]
    keep_all = lambda states: (torch.full(states.shape[:2], 9.0), torch.tensor([[[-9.0]]]))  # noqa: E731
    penalties = []

    def two_in_the_first_gap(moved, states, rules):
        penalties.append(rules.eos_penalty)
        return 2 * (moved.slots[:, 1:] == 1)

    monkeypatch.setattr(model.heads, "reposition_logits", keep_all)
    monkeypatch.setattr(model.heads, "placeholders", two_in_the_first_gap)
    monkeypatch.setattr(model.heads, "tokens", lambda *_: [word, PAD])
    output = model.generate(**encode(tokenizer, ["cat"], draft="empty"), eos_penalty=2.0, max_rounds=3)
    assert tokenizer.decode(output[0], skip_special_tokens=True) == text
    assert penalties == ([2, 0] if cautious else [2, 2, 2])


@pytest.mark.parametrize(("bias", "kept"), [(0.0, ""), (1.0, "miru bako")])
def test_the_gloss_bias_keeps_the_lexicons_words_and_no_others(tokenizer, monkeypatch, bias, kept):
    model = random_model(len(tokenizer), gloss_bias=bias, eos_penalty=-1e4)
    doubtful = lambda states: (torch.full(states.shape[:2], -0.5), torch.tensor([[[-9.0]]]))  # noqa: E731
    monkeypatch.setattr(model.heads, "reposition_logits", doubtful)
    batch = encode(tokenizer, ["cat dog"] * 2, memory_draft=[None, "miru bako"])
    assert tokenizer.batch_decode(model.generate(**batch), skip_special_tokens=True) == [kept, ""]


@pytest.mark.parametrize(("first", "later"), [(1e4, -1e4), (-1e4, 1e4)])
def test_each_blank_penalty_rules_its_own_rounds_and_spares_a_users_text(
    tokenizer, monkeypatch, first, later
):
    model = random_model(len(tokenizer), first_blank_penalty=first, later_blank_penalty=later)
    swap = lambda states: (torch.full(states.shape[:2], 9.0), torch.tensor([[[9.0]]]))  # noqa: E731
    monkeypatch.setattr(model.heads, "reposition_logits", swap)  # so that every round changes something
    monkeypatch.setattr(model.heads, "placeholders", lambda moved, *_: 1 * (moved.slots[:, 1:] == 1))
    batch = encode(tokenizer, ["cat dog"] * 2, text_draft=[None, "miru bako"])
    gloss, text = model.generate(**batch, max_rounds=2, return_dict_in_generate=True).history
    assert [len(step.ids) for step in gloss] == [2, 2 + (first > 0), 3]
    model.config.first_blank_penalty = model.config.later_blank_penalty = 0.0
    assert text == model.generate(**batch, max_rounds=2, return_dict_in_generate=True).history[1]


@pytest.mark.parametrize("count", [1, 15])
def test_token_logits_are_those_of_a_whole_decoder_pass(tokenizer, sources, count):
    model = random_model(len(tokenizer), decoder_layers=2).double()
    with torch.inference_mode():
        decoder, draft, _ = model.start(**encode(tokenizer, sources[:count]))
        marked = draft.mask & (draft.slots % 2 == 1)
        whole = model.get_output_embeddings()(decoder(draft))[marked]
        assert torch.allclose(decoder.token_logits(draft, marked), whole)


def test_a_model_trains_after_it_has_translated(tokenizer):
    model, batch = random_model(len(tokenizer)), encode(tokenizer, ["cat sees dog"], text_target=["miru"])
    with torch.inference_mode():
        model.generate(**batch)
    model(**batch).loss.backward()
    assert model.get_input_embeddings().weight.grad.any()


def test_finished_sentences_leave_the_batch(trained, pairs):
    tokenizer = AutoTokenizer.from_pretrained(trained)
    model, rows = AutoModelForSeq2SeqLM.from_pretrained(trained), []
    model.config.settled_share = 0.0
    model.heads.keep.register_forward_hook(lambda _, inputs, output: rows.append(len(output)))
    model.generate(**encode(tokenizer, [pairs[0][0], pairs[1][0]], text_draft=[pairs[0][1], None]))
    assert rows[:2] == [2, 1]


@each_recipe
def test_limits_and_the_penalty_are_obeyed(tokenizer, sources, recipe):
    model, batch = random_model(len(tokenizer), recipe), encode(tokenizer, sources, draft="empty")
    assert model.generate(**batch, eos_penalty=-1e4).shape[1] == 2
    assert model.generate(**batch, eos_penalty=1e4, max_rounds=0).shape[1] == 2
    assert 2 < model.generate(**batch, eos_penalty=1e4, max_new_tokens=3).shape[1] <= 5
    with pytest.raises(ValueError, match="beam search"):
        model.generate(**batch, num_beams=4)
    with pytest.raises(ValueError, match="over the limit of 1,024"):
        model.generate(**encode(tokenizer, ["cat " * 2000]))


@each_recipe
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize(
    ("source", "target"),
    [("cat", "miru ka veki bako vada"), ("old cat sees red dog", "ka"), ("", ""), ("cat", "miru")],
)
def test_every_weight_gets_a_finite_gradient(tokenizer, recipe, dtype, source, target):
    model = random_model(len(tokenizer), recipe).to(dtype)
    for seed in range(5):
        torch.manual_seed(seed)
        model.zero_grad()
        model(**encode(tokenizer, [source], text_target=[target])).loss.backward()
        assert all(weight.grad.isfinite().all() for weight in model.parameters())


@each_recipe
def test_a_checkpoint_loads_with_tied_weights_in_either_precision(tokenizer, sources, recipe, tmp_path):
    model, batch = random_model(len(tokenizer), recipe, eos_penalty=1.5), encode(tokenizer, sources)
    model.save_pretrained(tmp_path)
    loaded = AutoModelForSeq2SeqLM.from_pretrained(tmp_path)
    assert isinstance(loaded, EditorForConditionalGeneration) and (tmp_path / "model.safetensors").exists()
    assert loaded.get_output_embeddings().weight is loaded.get_input_embeddings().weight
    assert torch.equal(loaded.generate(**batch), model.generate(**batch))
    halved = AutoModelForSeq2SeqLM.from_pretrained(tmp_path, dtype=torch.bfloat16)
    states = [each(**batch).decoder_hidden_states[0].float() for each in (halved, model)]
    assert (states[0] - states[1]).abs().mean() < 0.05


def test_a_newer_format_is_refused(tmp_path):
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "editor", "format_version": 3}))
    with pytest.raises(ValueError, match="Upgrade"):
        EditorConfig.from_pretrained(tmp_path)


@pytest.mark.parametrize(("share", "lengths"), [(0.0, [2, 3, 4, 5, 6]), (0.3, [2, 3, 4]), (0.5, [2, 3])])
def test_a_round_that_inserts_little_is_the_last(tokenizer, monkeypatch, share, lengths):
    model = random_model(
        len(tokenizer), settled_share=share, first_blank_penalty=1e4, later_blank_penalty=1e4
    )
    keep_all = lambda states: (torch.full(states.shape[:2], 9.0), torch.tensor([[[-9.0]]]))  # noqa: E731
    monkeypatch.setattr(model.heads, "reposition_logits", keep_all)
    monkeypatch.setattr(model.heads, "placeholders", lambda moved, *_: 1 * (moved.slots[:, 1:] == 1))
    output = model.generate(**encode(tokenizer, ["cat dog"]), max_rounds=4, return_dict_in_generate=True)
    assert [len(step.ids) for step in output.history[0]] == lengths
