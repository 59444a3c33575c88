import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from hf_knn_diverse.engines.fused.shared_states import DistanceLimit, NearestStates, SameTokens
from hf_knn_diverse.engines.fused.top_log_probs import TopLogProbs, top_tokens
from hf_knn_diverse.engines.fused.tree import Tree
from hf_knn_diverse.kernels.linear import PackedLinear, can_pack

seeds = st.integers(0, 10_000)


@pytest.mark.skipif(not can_pack(torch.ones(1)), reason="not on this CPU")
@given(
    seeds, st.sampled_from([3, 70, 8_300]), st.integers(1, 20), st.sampled_from([0.1, 1, 30]), st.booleans()
)
def test_top_log_probs_are_the_log_softmax(seed, vocabulary, size, spread, first_half_banned):
    generator = torch.Generator().manual_seed(seed)
    weight, states = (torch.randn(rows, 16, generator=generator) for rows in (vocabulary, 4))
    banned = range(vocabulary // 2 if first_half_banned else 0)
    head, states = (
        PackedLinear(weight, torch.zeros(vocabulary).index_fill(0, torch.tensor(banned).long(), -torch.inf)),
        spread * states,
    )
    expected = (states @ weight.T).index_fill(1, torch.tensor(banned).long(), -torch.inf).log_softmax(1)
    found = TopLogProbs(head, states.numpy(), *top_tokens(head, states.numpy(), size))
    rows, tokens = torch.tensor([3, 0, 0]), torch.randint(vocabulary, (3, 5), generator=generator)
    close = {"atol": 2e-4, "rtol": 1e-4}
    torch.testing.assert_close(found.at(rows, tokens), expected[rows].gather(1, tokens), **close)
    with pytest.raises(IndexError):
        found.at(rows, tokens + vocabulary)
    torch.testing.assert_close(found.highest(), expected.amax(1), **close)
    best = expected.topk(min(size, vocabulary - len(banned))).values
    torch.testing.assert_close(expected.gather(1, found.top_tokens(size)), best, **close)


@given(seeds)
def test_a_row_gets_the_answer_of_its_nearest_shared_state_or_its_own(seed):
    rng, shared = np.random.default_rng(seed), NearestStates(3, DistanceLimit(0.1, 0.25))
    for _ in range(2):  # nothing of the first batch may reach the second
        shared.start(2, 0)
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
            shared.match(states, sentences, tokens)
            asked = []
            (answers,) = shared.by_row("state", lambda rows, s=states, a=asked: [a.extend(rows) or s[rows]])
            np.testing.assert_array_equal(answers, expected)
            assert asked == new


@given(st.lists(st.lists(st.integers(0, 5), min_size=1, max_size=8), min_size=1, max_size=4))
def test_each_distinct_token_of_a_step_is_answered_once_and_stays_answered(steps):
    shared, asked, followed = SameTokens(), [], []
    shared.start(1, 0)
    for step, tokens in enumerate(map(np.array, steps)):
        shared.match(tokens)
        (table,) = shared.by_state("", lambda rows, t=10 * step + tokens: [asked.extend(t[rows]) or t[rows]])
        followed.extend(shared.of_row)
    expected = [10 * step + token for step, tokens in enumerate(steps) for token in tokens]
    assert table[followed].tolist() == expected
    assert sorted(asked) == sorted(set(expected))


def test_a_question_that_its_shared_state_was_not_asked_goes_to_the_row_itself():
    shared = NearestStates(1, DistanceLimit(1, 1))
    shared.start(1, 0)
    for values in ([0, 10], [20, 10.5]):
        states = np.array(values, np.float32)[:, None]
        shared.match(states, np.zeros(2, int), np.arange(2))
    assert shared.by_row("state", lambda rows: [states[rows]])[0].tolist() == [[20], [10.5]]


@given(seeds)
def test_a_tree_keeps_every_ancestor_and_little_else(seed):
    rng, tree = np.random.default_rng(seed), Tree(2)
    ids_by_node, paths, most_nodes = {}, [[], []], 0
    for step in range(30):
        parents = rng.integers(len(paths), size=rng.integers(1, 7))
        counts = rng.integers(1, 4, len(parents))
        ids = 100 * step + np.arange(counts.sum())
        tokens, new_nodes = tree.branch(parents, ids, counts)
        ids_by_node |= zip(new_nodes, ids, strict=True)
        added = np.split(ids, counts.cumsum()[:-1])
        paths = [[*paths[parent], *own] for parent, own in zip(parents, added, strict=True)]
        spans = zip(tokens.starts, tokens.counts, strict=True)
        seen = [[ids_by_node[node] for node in tokens.nodes[start:][:count]] for start, count in spans]
        assert seen == [
            path[: path.index(each) + 1] for path, own in zip(paths, added, strict=True) for each in own
        ]
        most_nodes = max(most_nodes, len({each for path in paths for each in path}))
        assert tree.capacity <= most_nodes + 1
