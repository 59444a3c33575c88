import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from hf_knn_diverse.models.batching import even_batches
from hf_knn_diverse.models.halves import HALF, add_halves, halved, store
from hf_knn_diverse.models.kernels import aligned
from hf_knn_diverse.models.linear import PackedLinear, can_pack
from hf_knn_diverse.models.precedents import NearestPrecedents, Nearness, SameTokens
from hf_knn_diverse.models.summary import Summary, banning, likely_tokens

seeds = st.integers(0, 10_000)


@pytest.mark.skipif(not can_pack(torch.ones(1)), reason="not on this CPU")
@given(
    seeds, st.sampled_from([3, 70, 8_300]), st.integers(1, 20), st.sampled_from([0.1, 1, 30]), st.booleans()
)
def test_a_summary_is_the_log_softmax(seed, vocabulary, size, spread, first_half_banned):
    generator = torch.Generator().manual_seed(seed)
    weight, states = (torch.randn(rows, 16, generator=generator) for rows in (vocabulary, 4))
    banned = range(vocabulary // 2 if first_half_banned else 0)
    head, states = banning(PackedLinear(weight), banned), spread * states
    expected = (states @ weight.T).index_fill(1, torch.tensor(banned).long(), -torch.inf).log_softmax(1)
    summary = Summary(head, states.numpy(), *likely_tokens(head, states.numpy(), size))
    rows, tokens = torch.tensor([3, 0, 0]), torch.randint(vocabulary, (3, 5), generator=generator)
    close = {"atol": 2e-4, "rtol": 1e-4}
    torch.testing.assert_close(summary.at(rows, tokens), expected[rows].gather(1, tokens), **close)
    with pytest.raises(IndexError):
        summary.at(rows, tokens + vocabulary)
    torch.testing.assert_close(summary.highest(), expected.amax(1), **close)
    best = expected.topk(min(size, vocabulary - len(banned))).values
    torch.testing.assert_close(expected.gather(1, summary.likeliest(size)), best, **close)


@given(seeds)
def test_a_row_gets_the_answer_of_its_nearest_precedent_or_its_own(seed):
    rng, precedents = np.random.default_rng(seed), NearestPrecedents(3, Nearness(0.1, 0.25))
    for _ in range(2):  # nothing of the first batch may reach the second
        precedents.start(2, 0)
        known = [[], []]
        for _ in range(8):
            sentences = np.sort(rng.integers(2, size=9))
            states = torch.tensor(rng.normal(size=(9, 3))).bfloat16().float().numpy()  # as they are kept
            tokens = rng.choice([4, 5, 260], 9)
            expected, new = [], []
            for row, (sentence, state, token) in enumerate(zip(sentences, states, tokens, strict=True)):
                distances = [np.square(state - other).sum() for other, _ in known[sentence]]
                limit = min(0.1 * (row - sentences.searchsorted(sentence)), 0.25) * np.mean(distances or 0)
                near = [
                    (distance, *other)
                    for distance, (other, its_token) in zip(distances, known[sentence], strict=True)
                    if its_token == token and distance < limit
                ]
                expected.append(min(near)[1:] if near else state)
                if not near:
                    known[sentence].append((state, token))
                    new.append(row)
            precedents.match(states, sentences, tokens)
            asked = []
            (answers,) = precedents.shared(
                "state", lambda rows, s=states, a=asked: [a.extend(rows) or s[rows]]
            )
            np.testing.assert_array_equal(answers, expected)
            assert asked == new


@given(st.lists(st.lists(st.integers(0, 5), min_size=1, max_size=8), min_size=1, max_size=4))
def test_each_distinct_token_of_a_step_is_answered_once_and_stays_answered(steps):
    precedents, asked, followed = SameTokens(), [], []
    precedents.start(1, 0)
    for step, tokens in enumerate(map(np.array, steps)):
        precedents.match(tokens)
        (table,) = precedents.answers(
            "", lambda rows, t=10 * step + tokens: [asked.extend(t[rows]) or t[rows]]
        )
        followed.extend(precedents.of_row)
    expected = [10 * step + token for step, tokens in enumerate(steps) for token in tokens]
    assert table[followed].tolist() == expected
    assert sorted(asked) == sorted(set(expected))


def test_a_question_that_its_precedent_was_not_asked_goes_to_the_row_itself():
    precedents = NearestPrecedents(1, Nearness(1, 1))
    precedents.start(1, 0)
    for values in ([0, 10], [20, 10.5]):
        states = np.array(values, np.float32)[:, None]
        precedents.match(states, np.zeros(2, int), np.arange(2))
    assert precedents.shared("state", lambda rows: [states[rows]])[0].tolist() == [[20], [10.5]]


@given(st.lists(st.floats(-(2.0**100), 2.0**100, width=32), min_size=2, max_size=40))
def test_half_keys_are_the_nearest_bfloat16(numbers):
    rows = np.array([numbers], np.float32)
    pool = store(rows, aligned(2, len(numbers) - 1, dtype=HALF), np.array([1]))
    stored, exact = torch.from_numpy(pool[1]).view(torch.bfloat16).float(), torch.from_numpy(rows[0, 1:])
    assert torch.equal((stored - exact).abs(), (exact.bfloat16().float() - exact).abs())


@given(seeds)
def test_halves_are_added_by_place(seed):
    rng = np.random.default_rng(seed)
    (rows, table), places = (
        (rng.normal(size=(4, n)).astype(np.float32) for n in (37, 50)),
        rng.integers(4, size=4),
    )
    expected = rows + table[places, :37]
    np.testing.assert_allclose(add_halves(rows, halved(table), places), expected, atol=0.02)


@given(st.lists(st.integers(1, 50), max_size=60), st.integers(10, 500), st.integers(1, 2))
def test_even_batches_hold_everything_and_give_the_workers_like_shares(sizes, tokens, workers):
    batches = even_batches(dict(enumerate(sizes)), tokens, workers)
    items = [item for batch in batches for item in batch]
    assert sorted(items) == list(range(len(sizes)))
    assert workers > 1 or items == sorted(range(len(sizes)), key=sizes.__getitem__)
    totals = [sum(sizes[item] for item in batch) for batch in batches]
    assert all(max(totals) - 2 * max(sizes) <= total <= tokens + max(sizes) for total in totals)
    assert len(batches) >= min(workers, len(sizes))


def test_each_worker_gets_long_and_short_sentences_alike():
    assert even_batches(dict(enumerate([2, 2, 2, 2, 4, 4])), 4, 2) == [[0, 2], [1, 3], [4], [5]]
