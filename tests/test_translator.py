import itertools
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from hf_knn_diverse import DiverseTranslator, UserError, group_beam_search
from tests import slow
from tests.tiny import ARCHITECTURES, EOS, PAIRS, WORDS

SEARCHES = ["spread", "groups", "beam", "sample"]
PERTURBATIONS = ["none", "static:3,1", "adaptive:0.2,0.1", "randomized:3"]
SOURCES = ["the big red cat and the dog", "a dog", "the file"]


@pytest.fixture(scope="module")
def translator(tiny):
    return DiverseTranslator(tiny().model, tiny().tokenizer, tiny().store)


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_the_store_alone_gives_back_its_pairs(tiny, architecture):
    it = tiny(architecture)
    results = DiverseTranslator(it.model, it.tokenizer, it.store)(dict(PAIRS), k=1, weight=1, temperature=1)
    assert [(each.source, *each.texts) for each in results] == PAIRS


@pytest.mark.parametrize("perturbation", PERTURBATIONS)
@pytest.mark.parametrize("search", SEARCHES)
def test_a_result_does_not_depend_on_its_batch(translator, search, perturbation):
    options = {"n": 4, "search": search, "perturbation": perturbation, "k": 4, "weight": 0.6}
    options["keep_meaning"] = search != "sample"  # a random model's samples are full of numbers
    together = translator(SOURCES, **options)
    for batched, alone in zip(together, translator(SOURCES, batch_size=1, **options), strict=True):
        assert len(batched.candidates) == 4
        assert batched.texts == alone.texts


@pytest.fixture
def two_threads():
    threads = torch.get_num_threads()
    torch.set_num_threads(2)
    yield
    torch.set_num_threads(threads)


@pytest.mark.parametrize("perturbation", ["none", "randomized:3"])
@pytest.mark.parametrize("architecture", ["t5", "llama"])  # one is fused
def test_batches_side_by_side_give_the_same_lists(tiny, two_threads, architecture, perturbation, monkeypatch):
    it, threads = tiny(architecture), set()
    translator = DiverseTranslator(it.model, it.tokenizer, it.store)
    search = it.store.search
    monkeypatch.setattr(
        it.store, "search", lambda *query: threads.add(threading.current_thread()) or search(*query)
    )
    sources = [f"{first} {second}" for first, second in itertools.product(WORDS[:4], repeat=2)]
    options = {"n": 4, "perturbation": perturbation, "max_new_tokens": 6}
    together = [each.texts for each in translator(sources, **options)]
    assert threads and threading.current_thread() not in threads
    with ThreadPoolExecutor(1) as later:
        assert torch.get_num_threads() == later.submit(torch.get_num_threads).result() == 2
    assert together == [translator(source, **options)[0].texts for source in sources]


def test_a_perturbation_of_ones_own_runs_in_the_callers_thread(translator, two_threads):
    threads = set()

    def unperturbed(lookup):
        threads.add(threading.current_thread())
        return lookup.neighbors(lookup.k)

    translator(SOURCES, n=20, perturbation=unperturbed, max_new_tokens=2)
    assert threads == {threading.current_thread()}


def test_searches_work_under_autocast(tiny, translator):
    expected, it = translator(SOURCES, n=3), tiny()
    with torch.autocast("cpu"):
        assert translator(SOURCES, n=3) == expected
        ids = it.model.generate(
            **it.batch(*SOURCES), custom_generate=group_beam_search, num_beams=4, max_new_tokens=3
        )
    assert ids.shape == (3, 4)


@pytest.mark.parametrize("search", SEARCHES)
def test_scores_are_log_probabilities_without_noise_or_penalty(tiny, translator, search):
    it = tiny()
    chosen = translator.settings(
        n=4, search=search, k=5, weight=0.8, temperature=20, perturbation="static:3,1"
    )
    sentence = translator.searcher.prepare(["a red dog"], chosen)
    for hypothesis in translator.searcher(sentence, chosen)[0].hypotheses[:4]:
        log_probs = []
        for step, token in enumerate(hypothesis.tokens):
            p_model, query = slow.model_step(it.model, sentence[0].ids, hypothesis.tokens[:step])
            p_model[translator.codec.banned_ids] = 0
            log_probs.append(
                np.log(slow.papers_rule(p_model / p_model.sum(), query, it.store, 5, 0.8, 20)[token])
            )
        assert hypothesis.total_log_prob == pytest.approx(sum(log_probs), abs=1e-2)


@settings(max_examples=15)
@given(
    source=st.lists(st.sampled_from(WORDS), min_size=4, max_size=6).map(" ".join),
    n=st.integers(2, 8),
    diversity=st.floats(0, 1),
    perturbation=st.sampled_from(PERTURBATIONS),
)
def test_candidates_differ_and_the_first_is_no_worse_than_greedy_search(
    translator, source, n, diversity, perturbation
):
    by_score = {"weight": 0.9, "keep_meaning": False}
    (single,) = translator(source, beams=1, **by_score)[0].candidates
    (many,) = translator(source, n=n, diversity=diversity, perturbation=perturbation, **by_score)
    assert len(set(many.texts)) == n
    ranks = [(each.truncated, -each.score) for each in many.candidates]
    assert ranks == sorted(ranks)
    assert ranks[0] <= (single.truncated, -single.score + 1e-4)


def test_samples_follow_the_nucleus(tiny, translator):
    chosen = translator.settings(
        n=500, search="sample", top_p=0.5, weight=0, max_new_tokens=1, keep_placeholders=False
    )
    sentence = translator.searcher.prepare(["a dog"], chosen)
    counts = Counter(each.tokens[0] for each in translator.searcher(sentence, chosen)[0].hypotheses)
    p, _ = slow.model_step(tiny().model, sentence[0].ids, [])
    p[translator.codec.banned_ids] = 0
    order = np.argsort(-p)
    nucleus = order[: np.searchsorted(p[order].cumsum(), 0.5 * p.sum()) + 1]
    assert len(nucleus) > 1
    assert set(counts) == set(nucleus)
    assert [counts[token] / 500 for token in nucleus] == pytest.approx(
        p[nucleus] / p[nucleus].sum(), abs=0.06
    )


@pytest.mark.parametrize("architecture", ["t5", "fsmt", "llama"])
def test_one_beam_without_a_store_is_stock_greedy_search(tiny, skip_if_stock_generate_is_wrong, architecture):
    skip_if_stock_generate_is_wrong(architecture)
    it = tiny(architecture)
    alone = DiverseTranslator(
        it.model, it.tokenizer, source_lang="en", target_lang="de", template=it.store.task.template
    )
    batch = it.batch(*SOURCES)
    ids = it.model.generate(
        **batch, max_new_tokens=7, suppress_tokens=alone.codec.banned_ids, eos_token_id=EOS
    )
    start = 0 if it.model.config.is_encoder_decoder else batch["input_ids"].shape[1]
    expected = [text.strip() for text in it.tokenizer.batch_decode(ids[:, start:], skip_special_tokens=True)]
    greedy = alone(SOURCES, beams=1, max_new_tokens=7, keep_placeholders=False)
    assert [each.texts[0] for each in greedy] == expected


def test_a_stored_source_gets_its_stored_translation_first(translator):
    assert translator(" the red file ")[0].texts == [" die rote Datei "]
    texts = translator("the red file", n=5)[0].texts
    assert (texts[0], len(set(texts))) == ("die rote Datei", 5)
    assert translator("the red file", weight=0)[0].texts != ["die rote Datei"]
    assert translator("the red file", exact_matches=False)[0].candidates[0].score < 0


def test_blank_and_repeated_sources_keep_their_places(translator):
    results = translator(["a dog", "", "the file", "  ", "a dog"], n=2)
    assert [each.source for each in results] == ["a dog", "", "the file", "  ", "a dog"]
    assert [results[1].texts, results[3].texts] == [[""], ["  "]]
    assert results[0] == results[4]
    assert translator([]) == []


def test_an_endless_input_streams(translator):
    endless = (f"dog {number}" for number in itertools.count())
    assert next(translator.stream(endless, batch_size=2, max_new_tokens=2)).source == "dog 0"


def test_nothing_is_cut_silently(translator):
    with pytest.raises(UserError, match=r"Line 3 .* has 601 tokens.*512"):
        translator(["a", "", "cat " * 599 + "cat"], batch_size=1)
    assert translator("the big red dog", max_new_tokens=1)[0].candidates[0].truncated
    assert translator("東京 <b>")[0].unknown_characters == ("東", "京")


def test_a_search_that_ends_with_nothing_gives_a_marked_blank(translator, monkeypatch):
    monkeypatch.setattr("hf_knn_diverse.search.strategies.spread.SpreadSearch.hypotheses", lambda _: [[]])
    (candidate,) = translator("a dog", weight=0)[0].candidates
    assert (candidate.text, candidate.truncated) == ("", True)


def test_a_scorer_of_ones_own_sets_the_order_and_the_scores(translator):
    plain = translator("a dog", n=5)[0]
    shortest = translator("a dog", n=5, rerank=lambda source, texts: [-len(text) for text in texts])[0]
    assert set(shortest.texts) == set(plain.texts)
    assert [each.score for each in shortest.candidates] == [-len(text) for text in shortest.texts]


def test_a_preset_gives_the_papers_settings(translator):
    chosen = translator.settings(preset="law", perturbation="static", n=20)
    assert (chosen.k, chosen.weight, chosen.temperature, chosen.group_count) == (64, 0.8, 10, 20)
    assert (chosen.perturbation.mean, chosen.perturbation.std) == (16.9, 2.0)


@pytest.mark.parametrize(
    "options",
    [
        {"n": 0},
        {"n": 10**9},
        {"beams": 2, "n": 3},
        {"groups": 3, "n": 4, "search": "groups"},
        {"diversity": 2},
        {"search": "greedy"},
        {"perturbation": "static"},
        {"preset": "news"},
        {"rerank": "comet"},
        {"num_beams": 4},
    ],
)
def test_a_bad_option_is_named(translator, options):
    with pytest.raises(UserError, match=next(iter(options))):
        translator("a dog", **options)


@pytest.mark.parametrize("n", [2, 3, 4])
def test_a_short_list_stays_whole_when_it_runs_far_past_its_source(translator, n):
    (result,) = translator("cat", n=n, weight=0, max_new_tokens=30)
    assert len(set(result.texts)) == n
