"""Scoring, hooks, search options, pickling and the self-check."""

import functools
import json
import pickle

import datasets
import pytest
import torch

from hf_knn_diverse import Datastore, DiverseTranslator, KNNLogitsProcessor, UserError
from hf_knn_diverse.experiments.self_check import self_check
from hf_knn_diverse.metrics import evaluate_candidates
from tests import slow
from tests.tiny import ARCHITECTURES, PAIRS, tiny_model, tiny_tokenizer

LANGUAGES = {"source_lang": "en", "target_lang": "de"}
RULE = {"k": 4, "weight": 0.4, "temperature": 20.0}


def translator_of(it):
    return DiverseTranslator(it.model, it.tokenizer, it.store)


@pytest.mark.parametrize("architecture", ["t5", "llama"])
def test_each_tokens_score_is_the_papers_rule(tiny, architecture):
    it = tiny(architecture)
    translator = translator_of(it)
    (source,), (target,) = (
        translator.codec.encode_sources(["a cat"]),
        translator.codec.encode_targets(["rot Hut"]),
    )
    expected = []
    for step, token in enumerate(target):
        p_model, query = slow.model_step(it.model, source, target[:step])
        p_model[translator.codec.banned_ids] = 0
        p_model /= p_model.sum()
        expected.append(float(slow.papers_rule(p_model, query, it.store, *RULE.values())[token]))
    (scored,) = translator.score_tokens("a cat", "rot Hut", **RULE)
    assert "".join(text for text, _ in scored).strip() == "rot Hut"
    assert torch.tensor([each for _, each in scored]).exp().tolist() == pytest.approx(expected, rel=1e-3)


def test_score_gives_a_candidate_the_score_that_the_search_gave_it(espresso):
    results = espresso.translator(espresso.sources[:3], search="beam", beams=2, exact_matches=False)
    scores = espresso.translator.score(espresso.sources[:3], [each.texts[0] for each in results])
    assert scores == pytest.approx([each.candidates[0].score for each in results], abs=0.01)


def test_the_score_command_prefers_the_right_translation(espresso, command, save):
    sources = save("sources.txt", f"{espresso.sources[0]}\n" * 2)
    targets = save("targets.txt", "\n".join(espresso.references[:2]))
    done = command("score", targets, "--sources", sources, "--store", espresso.store.path, "--tokens")
    right, wrong = (json.loads(line)["candidates"][0] for line in done.out.splitlines())
    assert right["score"] > wrong["score"] + 1
    assert "".join(text for text, _ in right["tokens"]).strip() == espresso.references[0]
    assert "Perplexity" in done.err


def test_a_gate_hook_sets_the_weight_and_the_temperature(tiny):
    def constant(gate, neighbors, model_log_probs):
        weight = torch.full_like(gate.weight, RULE["weight"])
        return gate._replace(weight=weight, temperature=torch.full_like(weight, RULE["temperature"]))

    translate = functools.partial(translator_of(tiny()), "a cat", n=3, k=RULE["k"], max_new_tokens=8)
    assert translate(gate=constant, weight=0.9, temperature=1.0) == translate(**RULE)


def test_length_penalty_is_transformers(tiny):
    it, lengths = tiny("marian"), set()
    translator = DiverseTranslator(it.model, it.tokenizer, **LANGUAGES)
    settings = functools.partial(translator.settings, search="beam", beams=3, max_new_tokens=12)
    for penalty in (0.0, 2.0):
        chosen = settings(length_penalty=penalty)
        best = translator.searcher(translator.searcher.prepare(["the cat"], chosen), chosen)[0].hypotheses[0]
        assert best.score == pytest.approx(best.total_log_prob / len(best.tokens) ** penalty, rel=1e-4)
        lengths.add(round(best.score, 3))
    assert len(lengths) == 2


def test_cold_sampling_is_greedy(espresso):
    source, options = "The weather is nice today.", {"weight": 0}
    (greedy,) = espresso.translator(source, beams=1, **options)
    cold, hot = (
        espresso.translator(source, n=4, sampling_temperature=each, **options)[0] for each in (0.001, 2)
    )
    assert set(cold.texts) == set(greedy.texts)
    assert len(set(hot.texts)) == 4


def test_an_option_chooses_its_search(tiny):
    assert translator_of(tiny()).settings(n=4, groups=2).search == "groups"


@pytest.mark.parametrize(
    ("sources", "options", "named"),
    [
        ("a", {"search": "beam", "n": 4, "groups": 2}, "groups"),
        ("a", {"search": "sample", "n": 5, "beams": 20}, "no beams"),
        ("a", {"search": "sample", "temperature": 0.7}, "sampling_temperature"),
        ({"en": ["the cat"]}, {}, "column"),
    ],
)
def test_what_would_be_ignored_is_refused(tiny, sources, options, named):
    with pytest.raises(UserError, match=named):
        translator_of(tiny())(sources, **options)


def test_the_models_no_repeat_ngram_size_holds():
    def repeats(size):
        model = tiny_model("marian")
        model.generation_config.no_repeat_ngram_size = size
        translator = DiverseTranslator(model, tiny_tokenizer(), **LANGUAGES)
        settings = translator.settings(n=3, max_new_tokens=30)
        (found,) = translator.searcher(translator.searcher.prepare(["the cat"], settings), settings)
        bigrams = [list(zip(each.tokens, each.tokens[1:], strict=False)) for each in found.hypotheses]
        return sum(len(each) - len(set(each)) for each in bigrams)

    assert repeats(2) == 0 < repeats(0)


def test_the_processor_refuses_an_input_without_the_stores_template(espresso):
    batch = espresso.tokenizer(espresso.sources[0], return_tensors="pt")
    with KNNLogitsProcessor(espresso.model, espresso.store) as knn, pytest.raises(UserError, match="prompt"):
        espresso.model.generate(**batch, logits_processor=[knn])


def test_the_processor_respects_a_bias_against_a_word(tiny):
    it = tiny()

    def tokens(**options):
        with KNNLogitsProcessor(it.model, it.store, 1, 0.9, 1.0) as knn:
            return it.model.generate(**it.batch("the dog"), logits_processor=[knn], **options)[0].tolist()

    word = it.tokenizer.convert_tokens_to_ids("▁Hund")
    assert word in tokens()
    assert word not in tokens(sequence_bias=[[[word], -1000.0]])


def test_metrics_take_results_and_a_translation_column(espresso):
    sources, references = espresso.sources[:4], espresso.references[:4]
    column = [{"en": source, "de": target} for source, target in zip(sources, references, strict=True)]
    dataset, results = datasets.Dataset.from_dict({"translation": column}), espresso.translator(sources, n=2)
    expected = evaluate_candidates([each.texts for each in results], references, sources=sources)
    assert evaluate_candidates(results, dataset["translation"]) == expected


def _translated(batch, translator):
    return {"de": [each.texts[0] for each in translator(batch["en"], max_new_tokens=8)]}


def test_datasets_map_runs_in_processes_and_its_cache_follows_the_store(tmp_path):
    model, tokenizer = tiny_model(), tiny_tokenizer()
    store = Datastore.build(model, tokenizer, PAIRS, tmp_path / "store", **LANGUAGES)
    datasets.Dataset.from_dict({"en": ["the dog", "a cow"]}).save_to_disk(tmp_path / "data")

    def mapped():
        translator = DiverseTranslator(model, tokenizer, Datastore.from_pretrained(store.path))
        options = {"batched": True, "num_proc": 2, "fn_kwargs": {"translator": translator}}
        return datasets.load_from_disk(tmp_path / "data").map(_translated, **options)

    first = mapped()
    assert first["de"][0] == "der Hund"
    assert mapped().cache_files == first.cache_files
    store.add([("a cow", "eine Kuh")], model=model, tokenizer=tokenizer)
    assert mapped()["de"][1] == "eine Kuh"
    assert pickle.loads(pickle.dumps(store)).pairs() == store.pairs()


@pytest.mark.parametrize("architecture", [*ARCHITECTURES, "phi3", "olmo2"])
def test_the_self_check_passes_on_each_family(architecture, skip_if_stock_generate_is_wrong):
    if architecture == "fsmt":
        skip_if_stock_generate_is_wrong(architecture)
    findings = self_check(
        tiny_model(architecture, sliding_window=192), tiny_tokenizer(architecture), "en", "de", "{source}:"
    )
    assert all(passed for passed, _ in findings), findings


def test_the_check_command_fails_when_the_engine_is_wrong(command, monkeypatch):
    assert "6 of 6" in command("check", "google-t5/t5-small").out
    from transformers.models.t5.modeling_t5 import T5LayerFF

    forward = T5LayerFF.forward  # which the fused engine never calls
    monkeypatch.setattr(T5LayerFF, "forward", lambda self, states: forward(self, states) / 2)
    done = command("check", "google-t5/t5-small")
    assert done.error
    assert "FAILED Our engine" in done.out
