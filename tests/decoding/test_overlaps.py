import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hf_knn_diverse.decoding.beams import Hypothesis
from hf_knn_diverse.decoding.overlaps import Contenders, Overlaps


def grams(tokens, orders=(2, 4)):
    return {
        (order, *tokens[max(end - order, 0) : end]) for order in orders for end in range(1, len(tokens) + 1)
    }


@given(st.integers(0, 10_000))
def test_distances_kept_step_by_step_equal_those_of_whole_sets(seed):
    rng, overlaps, history = np.random.default_rng(seed), Overlaps(2, 3), np.zeros((2, 3, 0), np.int64)
    for _ in range(9):
        parents, tokens = rng.integers(3, size=(2, 2, 5))
        contenders = Contenders(overlaps, history, parents, tokens)
        extended = np.concatenate([history[[[0], [1]], parents], tokens[..., None]], 2)
        picks = rng.integers(5, size=(2, 3))
        for column in picks.T:
            mine, distances = grams(extended[1, column[1]].tolist()), contenders.pick(column)[1]
            others = [grams(each) for each in extended[1].tolist()]
            assert distances == pytest.approx(
                [1 - len(mine & each) / min(len(mine), len(each)) for each in others], abs=1e-6
            )
        contenders.commit()
        history = extended[[[0], [1]], picks]
    assert overlaps.fresh_tokens[1].tolist() == [len(grams(each, [4])) for each in history[1].tolist()]


def test_a_loop_does_not_improve_a_score():
    assert Hypothesis([5, 6, 7, 8, 9, 1], 0, -6.0, [], False).mean_log_prob(3) == -1
    assert Hypothesis([5] * 40 + [1], 0, -6.0, [], False).mean_log_prob(3) == -6 / 5
    assert Hypothesis([5] * 40 + [1], 0, -6.0, [], False).mean_log_prob(50) == -6 / 41
