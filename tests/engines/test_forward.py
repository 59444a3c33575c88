import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from hf_knn_diverse.engines.base import Prompts
from hf_knn_diverse.engines.forward.engine import ForwardEngine
from hf_knn_diverse.engines.forward.self_attention import assign_slots
from hf_knn_diverse.models.inference_copy import inference_copy
from tests import slow
from tests.tiny import ARCHITECTURES, EOS, PAD, tiny_model, tiny_tokenizer


@pytest.mark.parametrize("architecture", ARCHITECTURES)
@torch.no_grad()
def test_rows_that_fork_and_end_at_random_match_whole_passes(architecture):
    model, rng = tiny_model(architecture), np.random.default_rng(0)
    batch = tiny_tokenizer(architecture)(
        ["the red cat sleeps", "no dog", "a"], return_tensors="pt", padding=True
    )
    ids, mask = batch["input_ids"], batch["attention_mask"]
    prompts = Prompts(ids, mask)
    if model.config.is_encoder_decoder:
        prompts = Prompts(torch.full((3, 1), EOS), None, ids, mask)
    beams = [
        (row, [token for token in source if token != PAD], []) for row, source in enumerate(ids.tolist())
    ]
    with ForwardEngine(inference_copy(model), prompts, 4, "ffn") as engine:
        for step in range(30):  # long enough for the cache to grow
            parents = [
                beams[i] for i in rng.integers(len(beams), size=rng.integers(6 if step < 4 else 1, 13))
            ]
            tokens = rng.integers(10, 13, len(parents))
            rows = engine.advance(np.array([row for row, _, _ in parents]), tokens)
            beams = [(row, p[1], [*p[2], int(t)]) for row, p, t in zip(rows, parents, tokens, strict=True)]
            assert len(engine.logits()) == len({(*source, -1, *prefix) for _, source, prefix in beams})
            row, source, prefix = beams[-1]
            p_model, query = slow.model_step(model, source, prefix)
            np.testing.assert_allclose(engine.logits()[row].softmax(0), p_model, atol=1e-3)
            torch.testing.assert_close(engine.queries.vectors[row], query, atol=1e-3, rtol=1e-3)


@given(st.lists(st.integers(0, 12), min_size=1, max_size=12).map(np.array))
def test_slots_are_dense_and_copy_as_few_rows_as_possible(parents):
    slots = assign_slots(parents)
    assert sorted(slots) == list(range(len(parents)))
    assert (slots == parents).sum() == len({parent for parent in parents if parent < len(parents)})
