import itertools
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hf_knn_diverse.retrieval.retriever import KNNRetriever
from hf_knn_diverse.search.beams import GAP, Beams, Hypothesis, Options
from hf_knn_diverse.search.strategies import spread_list
from hf_knn_diverse.search.strategies.ngram_distance import distances_between, gram_sets
from hf_knn_diverse.search.strategies.spread import Diversity, SpreadSearch

SEQUENCES = st.lists(st.integers(0, 3), min_size=1, max_size=14)


def grams(tokens, orders=(2, 4)):
    return {
        (order, *tokens[max(end - order, 0) : end]) for order in orders for end in range(1, len(tokens) + 1)
    }


def finished(tokens, total):
    return Hypothesis(tokens, total / len(tokens), total, [], truncated=False)


@given(st.lists(SEQUENCES, min_size=1, max_size=8))
def test_distances_equal_those_of_whole_sets(sequences):
    sets = list(map(grams, sequences))
    expected = [[1 - len(one & other) / len(one) for other in sets] for one in sets]
    np.testing.assert_allclose(distances_between(sequences), expected)


@given(SEQUENCES)
def test_the_search_and_the_score_count_the_same_repeats(tokens):
    unrepeated = len(grams(tokens, [4]))
    assert gram_sets(np.array([[*tokens, GAP, 0]]))[2] == [unrepeated]
    assert finished(tokens, -1.0).mean_log_prob(1) == -1 / unrepeated


def test_a_loop_does_not_improve_a_score():
    assert finished([5, 6, 7, 8, 9, 1], -6.0).mean_log_prob(3) == -1
    assert finished([5] * 40 + [1], -6.0).mean_log_prob(3) == -6 / 5
    assert finished([5] * 40 + [1], -6.0).mean_log_prob(50) == -6 / 41


@given(st.integers(0, 10_000), st.integers(2, 8))
def test_thinning_drops_what_the_list_misses_least(seed, n):
    rng = np.random.default_rng(seed)
    merits, points = -np.sort(rng.exponential(5, n + 4)), rng.random((n + 4, 2))
    distances = np.linalg.norm(points[:, None] - points, axis=2)
    odds = np.exp(spread_list._SHARPNESS * merits) / np.exp(spread_list._SHARPNESS * merits).sum()

    def first_half(kept):
        return np.mean([distances[pair] for pair in itertools.combinations(kept[: max(n // 2, 2)], 2)])

    def value(kept, slope):
        spread = slope * first_half(kept) - odds @ distances[:, kept].min(1)
        return 0.7 * spread + spread_list._WORTH_OF_A_NAT * merits[kept].sum()

    kept = list(range(n + 4))
    while len(kept) > n:
        slope = spread_list._WORTH_OF_DISTANCE * max(0.6 - first_half(kept), 0)
        rests = (kept[:place] + kept[place + 1 :] for place in range(1, len(kept)))
        kept = max(rests, key=lambda rest: value(rest, slope))
    assert spread_list.thin_out(merits, distances, n, 0.7, 0.6) == kept


@pytest.mark.parametrize(("diversity", "second"), [(0, "paraphrase"), (0.5, "other wording")])
def test_a_list_prefers_another_wording_to_a_paraphrase_and_to_half_a_sentence(diversity, second):
    texts = {
        "best": finished([*range(10, 22), 1], -2.0),
        "paraphrase": finished([*range(10, 21), 50, 1], -2.5),
        "other wording": finished([*range(30, 42), 1], -3.0),
        "half a sentence": finished([60, 61, 1], -2.4),
    }
    text_of = {tuple(hypothesis.tokens): text for text, hypothesis in texts.items()}
    found = spread_list.FinishedHypotheses(12, lambda tokens: text_of[tuple(tokens)])
    assert all(found.add(hypothesis, is_greedy=False) for hypothesis in reversed(texts.values()))
    assert not found.add(texts["best"], is_greedy=False)
    level = Diversity.at(diversity)
    assert found.chosen_first(2, level.strength, level.distance)[:2] == [texts["best"], texts[second]]


def test_a_beam_that_strays_from_the_store_cannot_close_its_gate():
    beams, scores = Beams.start(1, 3), np.tile(np.float32([-1, -50]), (1, 3, 1))
    beams = replace(beams, retrieval_states=np.float32([[[-4, 2, 0], [-1, 2, 0], [-6, 2, 0]]]))  # GateState
    options = Options(np.arange(10, 16).reshape(1, 3, 2), scores, scores, np.zeros((1, 3, 2), int))
    step = SimpleNamespace(
        beams=beams, retriever=KNNRetriever(None, None), shortlist=lambda *_, **__: options
    )
    beams = SpreadSearch([5], 3, 3, 0.5, [1], str).advance(step)
    assert beams.retrieval_states[0, :, 0].tolist() == [-4, -4, -6]
