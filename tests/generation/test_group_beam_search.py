import functools
import json
import subprocess
import sys

import numpy as np
import pytest
import torch
import transformers as hf
from hypothesis import given, settings
from hypothesis import strategies as st

from hf_knn_diverse import (
    AdaptiveNoise,
    KNNLogitsProcessor,
    RandomizedKNN,
    StaticNoise,
    UserError,
    group_beam_search,
)
from tests import slow
from tests.generation import cases
from tests.tiny import ARCHITECTURES, EOS, PAD, WORDS, tiny_model

RECORDED = json.loads(cases.FIXTURES.read_text())
GROUPS = {"num_beams": 4, "num_beam_groups": 2, "diversity_penalty": 0.5, "num_return_sequences": 4}


def search(model, batch, *processors, **options):
    options = GROUPS | {"max_new_tokens": 8, "return_dict_in_generate": True} | options
    return model.generate(
        **batch, custom_generate=group_beam_search, logits_processor=list(processors), **options
    )


def unpadded(sequences):
    return [[token for token in row if token != PAD] for row in sequences.tolist()]


@pytest.mark.parametrize("output_scores", [False, True])
@pytest.mark.parametrize(("architecture", "variant"), cases.CASES)
def test_it_returns_what_transformers_4_56_returned(architecture, variant, output_scores):
    recorded = RECORDED[f"{architecture}: {variant}"]
    output = cases.generate(
        architecture, variant, custom_generate=group_beam_search, output_scores=output_scores
    )
    assert output.sequences.tolist() == recorded["sequences"]
    assert output.sequences_scores.tolist() == pytest.approx(recorded["scores"], rel=1e-4, abs=1e-3)


@settings(max_examples=24)
@given(
    architecture=st.sampled_from(ARCHITECTURES),
    sources=st.lists(
        st.lists(st.sampled_from(WORDS), min_size=1, max_size=4).map(" ".join), min_size=1, max_size=3
    ),
    groups=st.integers(1, 3),
    size=st.integers(1, 3),
    penalty=st.sampled_from([0.0, 0.3, 2.0]),
    weight=st.sampled_from([0.0, 0.4, 0.9]),
)
def test_it_equals_a_slow_search_that_penalises_after_interpolating(
    tiny, architecture, sources, groups, size, penalty, weight
):
    it, beams, steps, end_ids = tiny(architecture), groups * size, 5, [EOS, *cases.FREQUENT]
    batch = it.batch(*sources)
    with KNNLogitsProcessor(it.model, it.store, k=5, weight=weight, temperature=20) as knn:
        output = search(
            it.model, batch, knn, num_beams=beams, num_beam_groups=groups, num_return_sequences=beams,
            diversity_penalty=penalty, max_new_tokens=steps, eos_token_id=end_ids, suppress_tokens=[PAD],
        )  # fmt: skip
    start = 1 if it.model.config.is_encoder_decoder else batch["input_ids"].shape[1]
    for number, source in enumerate(unpadded(batch["input_ids"])):

        @functools.cache
        def probabilities(prefix, source=source):
            p_model, query = slow.model_step(it.model, source, prefix)
            p_model[PAD] = 0
            return slow.papers_rule(p_model, query, it.store, 5, weight, 20)

        expected = slow.diverse_beam_search(
            lambda prefix: probabilities(tuple(prefix)), groups, size, penalty, steps, end_ids, PAD
        )
        rows = slice(number * beams, (number + 1) * beams)
        assert output.sequences_scores[rows].tolist() == pytest.approx(
            [score for score, _ in expected], abs=1e-3
        )
        same_end = [[EOS if token in end_ids else token for token in ids] for _, ids in expected]
        assert sorted(unpadded(output.sequences[rows, start:])) == sorted(same_end)


@pytest.mark.parametrize("architecture", ["t5", "gpt2"])
def test_scores_and_beam_indices_add_up_to_the_sequence_scores_in_every_row(tiny, architecture):
    it = tiny(architecture)
    with KNNLogitsProcessor(it.model, it.store) as knn:
        output = search(
            it.model, it.batch("the cat", "a big red dog"), knn, output_scores=True, output_logits=True
        )
    steps = it.model.compute_transition_scores(output.sequences, output.scores, output.beam_indices)
    lengths = (output.beam_indices >= 0).sum(1)
    torch.testing.assert_close(steps.sum(1) / lengths, output.sequences_scores, atol=1e-4, rtol=0)
    assert [logits.shape for logits in output.logits] == [scores.shape for scores in output.scores]


def test_one_group_is_stock_beam_search(tiny):
    it = tiny("marian")
    batch = it.batch("the cat", "a big red dog")
    stock = it.model.generate(**batch, num_beams=4, num_return_sequences=4, max_new_tokens=8)
    assert unpadded(search(it.model, batch, num_beam_groups=1, diversity_penalty=0.0).sequences) == unpadded(
        stock
    )


def test_a_huge_penalty_gives_the_groups_different_first_tokens(tiny):
    output = search(tiny().model, tiny().batch("the cat"), diversity_penalty=1e6, min_new_tokens=2)
    first = output.sequences[:, 1].tolist()
    assert not set(first[:2]) & set(first[2:])


def test_a_processor_sees_the_full_layout(tiny):
    def own_token_per_sentence(input_ids, scores):
        assert len(scores) == 8
        wanted = 10 + torch.arange(8)[:, None] // 4
        return scores.scatter(1, wanted, 100.0)

    output = search(tiny().model, tiny().batch("the cat", "no dog"), own_token_per_sentence)
    assert set(output.sequences[0, 1:].tolist()) == {10}
    assert set(output.sequences[4, 1:].tolist()) == {11}


def test_a_stopping_criterion_ends_only_the_beams_that_meet_it(tiny):
    class SecondSentenceIsShort(hf.StoppingCriteria):
        def __call__(self, input_ids, scores, **_):
            return (torch.arange(len(input_ids)) >= 4) & (input_ids.shape[1] >= 3)

    options = {"stopping_criteria": [SecondSentenceIsShort()], "min_new_tokens": 8, "suppress_tokens": [PAD]}
    output = search(tiny().model, tiny().batch("the cat", "no dog"), **options)
    assert [len(ids) for ids in unpadded(output.sequences)] == [9] * 4 + [4] * 4


@pytest.mark.parametrize("perturbation", [StaticNoise(3, 1), AdaptiveNoise(0.2, 0.1), RandomizedKNN(3)])
@pytest.mark.parametrize("architecture", ["t5", "llama"])
def test_random_draws_follow_the_seed_and_not_the_batch(tiny, architecture, perturbation):
    it = tiny(architecture)

    def last_sentence(seed, *sources):
        with KNNLogitsProcessor(it.model, it.store, 4, 0.9, 20, perturbation, seed=seed) as knn:
            return search(it.model, it.batch(*sources), knn).sequences_scores[-4:].tolist()

    alone = last_sentence(1, "the cat")
    assert last_sentence(1, "open the big red file", "no dog", "the cat") == pytest.approx(alone, abs=1e-4)
    assert last_sentence(2, "the cat") != pytest.approx(alone, abs=1e-4)


def test_the_model_is_left_as_it_was_and_later_changes_to_it_count():
    model, batch = tiny_model("bart").train(), {"input_ids": torch.tensor([[10, 11, EOS]])}
    modules = [(module, dict(module._forward_pre_hooks), module.training) for module in model.modules()]
    search(model, batch)
    assert modules == [(module, module._forward_pre_hooks, True) for module in model.modules()]
    before = search(model.eval(), batch).sequences_scores
    model.model.decoder.layers[0].fc1.weight.data.mul_(3)
    assert not torch.allclose(before, search(model, batch).sequences_scores)


def test_an_unlisted_architecture_takes_the_general_path():
    model, batch = tiny_model("pegasus"), {"input_ids": torch.tensor([[10, 11, EOS], [20, 21, EOS]])}
    stock = model.generate(**batch, num_beams=4, num_return_sequences=4, max_new_tokens=8)
    assert unpadded(search(model, batch, num_beam_groups=1, diversity_penalty=0.0).sequences) == unpadded(
        stock
    )


def test_a_model_with_accelerate_hooks_gives_the_same_result(tiny):
    from accelerate.hooks import attach_align_device_hook

    hooked, batch = tiny_model("t5"), tiny().batch("the cat", "no big dog")
    attach_align_device_hook(hooked, execution_device="cpu")
    assert search(hooked, batch).sequences.tolist() == search(tiny().model, batch).sequences.tolist()


def test_it_works_on_whisper():
    model = hf.WhisperForConditionalGeneration.from_pretrained("openai/whisper-tiny")
    audio = torch.randn(2, 80, 3000, generator=torch.Generator().manual_seed(0))
    options = {"num_beams": 3, "max_new_tokens": 4, "language": "en"}
    one_group = model.generate(audio, custom_generate=group_beam_search, **options)
    assert one_group.tolist() == model.generate(audio, **options).tolist()

    start = torch.tensor([[model.config.decoder_start_token_id]])
    groups = GROUPS | {"diversity_penalty": 100.0, "num_beam_groups": 4, "max_new_tokens": 4}
    found = hf.GenerationMixin.generate(
        model, audio[:1], decoder_input_ids=start, custom_generate=group_beam_search, **groups
    )
    assert len(set(found[:, 1].tolist())) == 4


def test_it_needs_no_module_that_windows_lacks():
    script = """
import sys, torch, tests.tiny
model = tests.tiny.tiny_model()
sys.modules |= dict.fromkeys(["resource", "fcntl", "pwd", "grp", "termios"])
from hf_knn_diverse import group_beam_search
options = dict(num_beams=2, num_beam_groups=2, diversity_penalty=1.0, num_return_sequences=2)
print(len(model.generate(torch.tensor([[9, 2]]), custom_generate=group_beam_search, **options)))
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout == "2\n", done.stderr


def test_stop_strings_end_a_beam(espresso):
    batch = espresso.tokenizer("translate English to German: The house is old and red.", return_tensors="pt")
    output = search(
        espresso.model, batch, stopping_criteria=[hf.StopStringCriteria(espresso.tokenizer, "Haus")]
    )
    assert espresso.tokenizer.decode(output.sequences[0], skip_special_tokens=True) == "Das Haus"


def test_labels_from_the_trainer_are_ignored(tiny):
    batch = tiny().batch("the cat")
    with_labels = search(tiny().model, {**batch, "labels": torch.tensor([[10, EOS]])})
    assert with_labels.sequences.tolist() == search(tiny().model, batch).sequences.tolist()


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"num_beam_groups": 3}, "num_beam_groups"),
        ({"num_beam_groups": 0}, "num_beam_groups"),
        ({"diversity_penalty": -1.0}, "diversity_penalty"),
        ({"diversity_penalty": np.nan}, "diversity_penalty"),
        ({"do_sample": True}, "do_sample"),
        ({"output_attentions": True}, "attentions"),
        ({"force_words_ids": [[10]]}, "force_words_ids"),
        ({"guidance_scale": 2.0}, "guidance_scale"),
    ],
)
def test_senseless_settings_are_refused(tiny, options, named):
    with pytest.raises(UserError, match=named):
        search(tiny().model, tiny().batch("the cat"), **options)
