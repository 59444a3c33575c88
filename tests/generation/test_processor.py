import gc
import random

import numpy as np
import pytest
import torch

from hf_knn_diverse import (
    AdaptiveNoise,
    Datastore,
    KNNLogitsProcessor,
    RandomizedKNN,
    StaticNoise,
    UserError,
    group_beam_search,
)
from hf_knn_diverse.models.architectures import key_module
from tests import slow
from tests.tiny import ARCHITECTURES, EOS, PAD, PAIRS, tiny_model, tiny_tokenizer

PERTURBATIONS = [StaticNoise(3, 1), AdaptiveNoise(0.2, 0.1), RandomizedKNN(3)]
SEARCHES = {
    "greedy": {},
    "beam": {"num_beams": 3},
    "groups": {
        "num_beams": 4,
        "num_beam_groups": 2,
        "diversity_penalty": 0.5,
        "custom_generate": group_beam_search,
    },
}


def generate(it, knn, *sources, **options):
    options = {"max_new_tokens": 6, "return_dict_in_generate": True, "output_scores": True} | options
    return it.model.generate(**it.batch(*sources), logits_processor=[knn] if knn else [], **options)


@pytest.mark.parametrize("key_layer", ["ffn", "final"])
@pytest.mark.parametrize("search", SEARCHES)
@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_generation_asks_with_the_keys_that_were_stored(
    tiny, skip_if_stock_generate_is_wrong, architecture, search, key_layer
):
    if search != "groups":
        skip_if_stock_generate_is_wrong(architecture)
    it, distances = tiny(architecture, key_layer), []

    def watch(lookup):
        distances.append(lookup.neighbors(1).distances / lookup.queries.square().sum(1, keepdim=True))
        return lookup.neighbors(1)

    sources, targets = zip(*PAIRS[:5], strict=True)
    with KNNLogitsProcessor(it.model, it.store, 1, 1.0, 1.0, watch) as knn:
        output = generate(it, knn, *sources, **SEARCHES[search], max_new_tokens=16, length_penalty=0.0)
    texts = it.tokenizer.batch_decode(output.sequences, skip_special_tokens=True)
    assert [text.rpartition(":")[2].strip() for text in texts] == list(targets)
    assert max(step.min() for step in distances[:10]) < 1e-5


@pytest.mark.parametrize("uniquify", [False, True])
@pytest.mark.parametrize("architecture", ["t5", "marian", "gemma2"])
def test_a_given_weight_and_temperature_give_the_papers_rule(tiny, architecture, uniquify):
    it = tiny(architecture)
    with KNNLogitsProcessor(it.model, it.store, 20, 0.7, 15, uniquify=uniquify) as knn:
        output = generate(it, knn, "a red dog", max_new_tokens=3)
    source, generated = (
        it.batch("a red dog")["input_ids"][0].tolist(),
        output.sequences[0, -len(output.scores) :].tolist(),
    )
    for step, scores in enumerate(output.scores):
        p_model, query = slow.model_step(it.model, source, generated[:step])
        expected = slow.papers_rule(p_model, query, it.store, 20, 0.7, 15, uniquify)
        np.testing.assert_allclose(scores[0].softmax(0), expected, atol=1e-4)


@pytest.mark.parametrize("search", SEARCHES)
def test_weight_zero_is_the_plain_model(tiny, search):
    it, options = tiny("bart"), {"min_new_tokens": 3, "forced_bos_token_id": 9, **SEARCHES[search]}
    with KNNLogitsProcessor(it.model, it.store, weight=0) as knn:
        ours = generate(it, knn, "the cat", "no dog", **options)
    plain = generate(it, None, "the cat", "no dog", **options)
    assert torch.equal(torch.stack(ours.scores), torch.stack(plain.scores))


@pytest.mark.parametrize("search", [*SEARCHES.values(), {"do_sample": True}])
def test_banned_and_forced_tokens_stay_so(tiny, search):
    it = tiny("bart")
    favourites = it.tokenizer("die Katze der", add_special_tokens=False)["input_ids"]
    rules = {
        "suppress_tokens": favourites,
        "forced_bos_token_id": 9,
        "forced_eos_token_id": EOS,
        "min_length": 6,
    }
    with KNNLogitsProcessor(it.model, it.store, weight=1.0, temperature=1.0) as knn:
        output = generate(it, knn, "the cat", "the dog", **rules, **search)
    assert output.scores[0][:, 9].tolist() == pytest.approx([0] * len(output.scores[0]), abs=1e-6)
    for ids in output.sequences.tolist():
        assert ids[1] == 9
        assert not {*favourites, EOS} & set(ids[1:6])


def test_the_calibrated_weight_follows_beams_through_stock_beam_search(tiny):
    """Stock search reorders rows unannounced, and ours carries each beam's history itself."""
    it = tiny("marian")
    options = {"num_beams": 4, "num_return_sequences": 4, "max_new_tokens": 10}
    with KNNLogitsProcessor(it.model, it.store) as knn:
        for sources in (["the red dog", "zzz qqq", "a cat"], ["no file"]):
            stock = generate(it, knn, *sources, **options)
            ours = generate(it, knn, *sources, **options, custom_generate=group_beam_search)
            torch.testing.assert_close(stock.sequences_scores, ours.sequences_scores, atol=1e-4, rtol=0)


@pytest.mark.parametrize("perturbation", PERTURBATIONS)
def test_a_seed_repeats_and_leaves_the_global_generators_alone(tiny, perturbation):
    it = tiny()
    before = torch.get_rng_state(), np.random.get_state()[1].copy(), random.getstate()
    knn, other = (
        KNNLogitsProcessor(it.model, it.store, 4, 0.9, 20, perturbation, seed=seed) for seed in (1, 2)
    )
    first, again, different = (
        generate(it, each, "a cat", num_beams=3).scores[0] for each in (knn, knn, other)
    )
    assert torch.equal(first, again)
    assert not torch.equal(first, different)
    assert not torch.equal(first[0], first[1])  # each beam draws for itself
    assert torch.equal(before[0], torch.get_rng_state())
    assert (before[1] == np.random.get_state()[1]).all()
    assert before[2] == random.getstate()


@pytest.mark.parametrize("perturbation", [None, *PERTURBATIONS])
def test_a_store_with_fewer_keys_than_k_gives_a_distribution(tmp_path, tiny, perturbation):
    it = tiny()
    store = Datastore.build(
        it.model,
        it.tokenizer,
        PAIRS[:1],
        tmp_path / "one",
        source_lang="en",
        target_lang="de",
        template="{source}",
    )
    with KNNLogitsProcessor(it.model, store, 64, 1.0, 1e9, perturbation) as knn:
        p = generate(it, knn, "no dog").scores[0][0].softmax(0)
    stored = it.tokenizer("die Katze")["input_ids"]
    assert p[stored].tolist() == pytest.approx([1 / 3] * 3, abs=1e-4)


def test_noise_does_not_close_the_gate(tiny):
    it = tiny()

    def first_step(perturbation):
        with KNNLogitsProcessor(it.model, it.store, 1, perturbation=perturbation, seed=0) as knn:
            return generate(it, knn, "the cat").scores[0][0].softmax(0)

    plain = generate(it, None, "the cat").scores[0][0].softmax(0)
    model_shares = [(first_step(each) / plain).median().item() for each in (None, StaticNoise(1e3, 0))]
    assert model_shares[0] < 0.5
    assert model_shares[1] == pytest.approx(model_shares[0], rel=1e-3)


def test_the_hook_ends_with_close_a_block_or_collection(tiny):
    model, store = tiny_model(), tiny().store
    hooks = key_module(model, "ffn")._forward_pre_hooks
    closed, dropped = KNNLogitsProcessor(model, store), KNNLogitsProcessor(model, store)
    with KNNLogitsProcessor(model, store):
        assert len(hooks) == 3
    closed.close()
    del dropped
    gc.collect()
    assert not hooks
    for search in SEARCHES.values():
        with pytest.raises(UserError, match="closed"):
            model.generate(**tiny().batch("the cat"), logits_processor=[closed], max_new_tokens=2, **search)


def test_two_processors_on_one_model_do_not_disturb_each_other(tiny):
    it = tiny()
    first = KNNLogitsProcessor(it.model, it.store, weight=0.5)
    alone = generate(it, first, "the cat").scores
    with KNNLogitsProcessor(it.model, tiny("t5", "final").store) as second:
        generate(it, second, "no dog", "a big cat")
        beside = generate(it, first, "the cat").scores
    assert torch.equal(torch.stack(alone), torch.stack(beside))
    assert torch.equal(torch.stack(alone), torch.stack(generate(it, first, "the cat").scores))


def test_another_model_is_refused(tiny):
    it, other = tiny(), tiny_model(seed=1)
    with pytest.raises(UserError, match="differ"):
        KNNLogitsProcessor(other, it.store)
    with KNNLogitsProcessor(it.model, it.store) as knn:
        it.model(**it.batch("the cat"), decoder_input_ids=torch.tensor([[EOS]]))  # leaves a stale query
        for search in SEARCHES.values():
            with pytest.raises(UserError, match="model"):
                other.generate(**it.batch("the cat"), logits_processor=[knn], max_new_tokens=3, **search)


def test_an_unknown_architecture_needs_its_layer_named(tmp_path):
    model, tokenizer = tiny_model("pegasus"), tiny_tokenizer()
    options = {"source_lang": "en", "target_lang": "de"}
    with pytest.raises(UserError, match="key_layer"):
        Datastore.build(model, tokenizer, PAIRS, tmp_path / "a", **options)
    store = Datastore.build(
        model, tokenizer, PAIRS, tmp_path / "b", key_layer="model.decoder.layers.1.fc1", **options
    )
    with KNNLogitsProcessor(model, store, 1, 1.0, 1.0) as knn:
        ids = model.generate(
            **tokenizer(["the dog"], return_tensors="pt"), logits_processor=[knn], max_new_tokens=5
        )
    assert tokenizer.decode(ids[0], skip_special_tokens=True) == "der Hund"


@pytest.mark.parametrize(
    "options", [{"k": 0}, {"weight": 1.5}, {"temperature": 0}, {"seed": -1}, {"perturbation": 2}]
)
def test_bad_settings_are_named(tiny, options):
    with pytest.raises(UserError, match=next(iter(options))):
        KNNLogitsProcessor(tiny().model, tiny().store, **options)


def test_a_row_with_every_token_banned_stays_banned(tiny):
    it = tiny()
    with KNNLogitsProcessor(it.model, it.store) as knn:
        ids = torch.tensor([[EOS], [PAD]])
        scores = it.model(**it.batch("the cat", "no dog"), decoder_input_ids=ids).logits[:, 0].detach()
        scores[1] = -torch.inf
        mixed = knn(ids, scores)
    assert mixed[0].isfinite().all()
    assert mixed[1].isneginf().all()


def test_a_vote_is_discounted_by_how_far_the_models_probabilities_fell(tiny, monkeypatch):
    it, source = tiny(), "a red dog"
    monkeypatch.setattr(
        "hf_knn_diverse.retrieval.discount._MARGINS", (0.1, 0.3)
    )  # a random model moves little
    with KNNLogitsProcessor(it.model, it.store, 40, 0.7, 15, keep_meaning=True) as knn:
        (scores,) = generate(it, knn, source, max_new_tokens=1).scores
    p_now, query = slow.model_step(it.model, it.batch(source)["input_ids"][0].tolist(), [])
    stored = [  # each key's value, and the model's distribution there
        (target[step], slow.model_step(it.model, ids, target[:step])[0])
        for ids, target in (it.tokenizer(list(pair))["input_ids"] for pair in PAIRS)
        for step in range(len(target))
    ]
    found, expected, kept = it.store.search(query[None], 40), np.zeros_like(p_now), []
    for vote, key in zip((-found.distances[0] / 15).softmax(0).tolist(), found.ids[0], strict=True):
        value, p_then = stored[key]
        falls = p_now / p_then
        of_value = falls[value] ** 3 if value == EOS else np.exp(0.1) * falls[value]
        kept.append(min(1, of_value, np.exp(0.3) * falls[p_then.argmax()]))
        expected[value] += 0.7 * vote * kept[-1]
    assert min(kept) < 0.9
    assert scores[0].softmax(0).numpy() == pytest.approx(expected + (1 - expected.sum()) * p_now, abs=2e-3)
