import math
from statistics import mean

import pytest
import torch
import transformers

from hf_knn_diverse import UserError, metrics
from hf_knn_diverse.metrics.masked_lm import PllScorer

VOCABULARY = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "a", "b", "c", "##c"]
CONFIGS = {
    "bert": {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 32},
    "distilbert": {"dim": 16, "n_layers": 2, "n_heads": 2, "hidden_dim": 32},
}


def tiny_scorer(kind="bert", **options):
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(
        kind, vocab_size=len(VOCABULARY), max_position_embeddings=8, initializer_range=0.5, **CONFIGS[kind]
    )
    tokenizer = transformers.BertTokenizer(vocab={token: n for n, token in enumerate(VOCABULARY)})
    return PllScorer(transformers.AutoModelForMaskedLM.from_config(config).eval(), tokenizer, **options)


@torch.no_grad()
def one_token_at_a_time(scorer, text):
    ids = scorer.tokenizer(text, return_tensors="pt").input_ids
    values = []
    for position in range(1, ids.shape[1] - 1):
        masked = ids.clone()
        masked[0, position] = scorer.tokenizer.mask_token_id
        values.append(scorer.model(masked).logits[0, position].log_softmax(-1)[ids[0, position]].item())
    return mean(values)


@pytest.mark.parametrize("kind", CONFIGS)
@pytest.mark.parametrize("batch_tokens", [1, 12, 1000])
def test_batched_pll_equals_the_plain_loop(kind, batch_tokens):
    scorer, texts = tiny_scorer(kind, batch_tokens=batch_tokens), ["a b", "c", "b a", "a bc ? a b", "a b"]
    assert scorer(texts) == pytest.approx([one_token_at_a_time(scorer, text) for text in texts], abs=1e-4)


def test_only_masked_positions_of_distinct_texts_are_projected():
    scorer, shapes = tiny_scorer(), []
    scorer.model.get_output_embeddings().register_forward_hook(
        lambda _, __, logits: shapes.append(logits.shape)
    )
    scorer(["a b c", "a b c", "c b a"])
    scorer(["c b a"])
    assert shapes == [(6, 1, len(VOCABULARY))]


def test_a_long_text_is_scored_in_windows_and_an_empty_one_not_at_all():
    long, first, rest, empty = tiny_scorer()(["a b c a b c b b", "a b c a b c", "b b", ""])
    assert long == pytest.approx((6 * first + 2 * rest) / 8)
    assert math.isnan(empty)


@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 1e-4), ("bf16", 0.3)])
def test_lists_are_reduced_then_averaged(tmp_path, precision, tolerance):
    scorer = tiny_scorer()
    scorer.model.save_pretrained(tmp_path)
    scorer.tokenizer.save_pretrained(tmp_path)
    a, b, c = scorer(["a", "b b", "c"])
    expected = {
        "min_pll": (min(a, b) + c) / 2,
        "max_pll": (max(a, b) + c) / 2,
        "mean_pll": ((a + b) / 2 + c) / 2,
    }
    scores = metrics.pll([["a", "b b"], ["", "c"], []], str(tmp_path), "cpu", precision)
    assert scores == pytest.approx(expected, abs=tolerance)


def test_an_encoder_without_its_head_is_refused(tmp_path):
    tiny_scorer().model.base_model.save_pretrained(tmp_path)
    with pytest.raises(UserError, match="not a masked language model"):
        PllScorer.from_pretrained(str(tmp_path))


def test_a_missing_device_is_named():
    with pytest.raises(UserError, match="abacus"):
        PllScorer.from_pretrained(device="abacus")
