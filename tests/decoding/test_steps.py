import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from hf_knn_diverse.decoding.cache import assign_slots
from hf_knn_diverse.decoding.model_stepper import ModelStepper, Prompts
from hf_knn_diverse.decoding.tree import Tree
from hf_knn_diverse.models.kernels import exp_below_one
from hf_knn_diverse.models.ranking import largest
from hf_knn_diverse.models.twin import twin_of
from tests.decoding import slow
from tests.tiny import ARCHITECTURES, EOS, PAD, tiny_model, tiny_tokenizer


@pytest.mark.parametrize("architecture", ARCHITECTURES)
@pytest.mark.parametrize("pooled", [True, False])
@torch.no_grad()
def test_rows_that_fork_and_end_at_random_match_whole_passes(architecture, pooled, monkeypatch):
    if not pooled:  # as on a GPU
        monkeypatch.setattr("hf_knn_diverse.decoding.model_stepper.can_pool", lambda model: False)
    model, rng = tiny_model(architecture), np.random.default_rng(0)
    batch = tiny_tokenizer(architecture)(
        ["the red cat sleeps", "no dog", "a"], return_tensors="pt", padding=True
    )
    ids, mask = batch["input_ids"], batch["attention_mask"]
    prompts = Prompts(ids, mask)
    if model.config.is_encoder_decoder:
        states = model.get_encoder()(input_ids=ids, attention_mask=mask)[0]
        prompts = Prompts(torch.full((3, 1), EOS), None, states, mask)
    beams = [
        (row, [token for token in source if token != PAD], []) for row, source in enumerate(ids.tolist())
    ]
    with ModelStepper(twin_of(model), prompts, 4, "ffn") as stepper:
        for step in range(30):  # long enough for the cache to grow
            parents = [
                beams[i] for i in rng.integers(len(beams), size=rng.integers(6 if step < 4 else 1, 13))
            ]
            tokens = rng.integers(10, 13, len(parents))
            rows = stepper.advance(np.array([row for row, _, _ in parents]), tokens)
            beams = [(row, p[1], [*p[2], int(t)]) for row, p, t in zip(rows, parents, tokens, strict=True)]
            assert len(stepper.logits) == len({(*source, -1, *prefix) for _, source, prefix in beams})
            row, source, prefix = beams[-1]
            p_model, query = slow.model_step(model, source, prefix)
            np.testing.assert_allclose(stepper.logits[row].softmax(0), p_model, atol=1e-3)
            torch.testing.assert_close(stepper.queries[row], query, atol=1e-3, rtol=1e-3)
    assert model.config._attn_implementation == tiny_model(architecture).config._attn_implementation


@given(st.integers(0, 10_000))
def test_a_tree_keeps_every_ancestor_and_little_else(seed):
    rng, tree = np.random.default_rng(seed), Tree(2, 1)
    tokens, paths, most_nodes = {0: 0, 1: 1}, [[0], [1]], 2
    for step in range(1, 30):
        parents = rng.integers(len(paths), size=rng.integers(1, 7))
        tree.branch(parents)
        paths = [[*paths[parent], 10 * step + row] for row, parent in enumerate(parents)]
        tokens |= {nodes[-1]: path[-1] for nodes, path in zip(tree.nodes, paths, strict=True)}
        assert [[tokens[node] for node in nodes] for nodes in tree.nodes] == paths
        most_nodes = max(most_nodes, len(np.unique(tree.nodes)))
        assert tree.nodes.max() < min(tree.capacity, most_nodes)


@given(st.floats(-200, 0, width=32) | st.just(-np.inf))
def test_the_vectorised_exponential_is_exp(x):
    assert exp_below_one(np.float32(x)) == pytest.approx(np.exp(x), rel=1e-6, abs=1e-37)


@given(st.lists(st.integers(0, 12), min_size=1, max_size=12).map(np.array))
def test_slots_are_dense_and_copy_as_few_rows_as_possible(parents):
    slots = assign_slots(parents)
    assert sorted(slots) == list(range(len(parents)))
    assert (slots == parents).sum() == len({parent for parent in parents if parent < len(parents)})


@given(st.integers(1, 9_000), st.integers(1, 12), st.integers(0, 99), st.booleans())
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])  # the second goes the GPU's way
def test_largest_equals_topk(dtype, vocabulary, size, seed, best_come_last):
    scores = torch.randn(3, vocabulary, dtype=dtype, generator=torch.Generator().manual_seed(seed))
    scores[:, -5:] += 10 * best_come_last
    expected = scores.topk(min(size, vocabulary)).indices
    assert torch.equal(largest(scores, size).sort().values, expected.sort().values)
