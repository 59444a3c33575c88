import weakref

import pytest
import torch
import transformers as hf

from hf_knn_diverse import Datastore, UserError
from hf_knn_diverse.engines.choice import Engines
from hf_knn_diverse.kernels.linear import LINEAR_LAYERS, can_pack
from hf_knn_diverse.models.inference_copy import copy_of, inference_copy
from hf_knn_diverse.models.loading import fingerprint
from tests.tiny import PAIRS, tiny_model, tiny_tokenizer

IDS = torch.arange(10, 22).view(2, 6)


@pytest.mark.parametrize(("precision", "error"), [(None, 1e-5), ("bfloat16", 0.05), ("int8", 0.15)])
@pytest.mark.parametrize("pack", [True, False])
@torch.no_grad()
def test_a_copy_computes_what_its_model_does_and_leaves_it_alone(precision, error, pack):
    model = tiny_model("gpt2")
    expected = model(IDS).logits
    if precision == "int8" and not (pack and can_pack(model.lm_head.weight)):
        with pytest.raises(UserError, match="int8"):
            inference_copy(model, pack, precision)
        return
    logits = inference_copy(model, pack, precision)(IDS).logits.float()
    assert (logits - expected).norm() / expected.norm() < error
    assert torch.equal(model(IDS).logits, expected)


@pytest.mark.parametrize(("precision", "error"), [("float32", 1e-5), ("bfloat16", 0.01), ("int8", 0.03)])
@pytest.mark.parametrize("shape", [(1, 64), (3, 7, 64)])
@torch.no_grad()
def test_a_layer_as_wide_as_a_vocabulary_is_right_in_every_row(precision, error, shape):
    torch.manual_seed(0)
    layer, inputs = torch.nn.Linear(64, 9_001), torch.randn(shape) * 10 ** (4 * torch.rand(*shape[:-1], 1))
    if not can_pack(layer.weight) or not LINEAR_LAYERS[precision].runs_here():
        pytest.skip("not on this CPU")
    difference = LINEAR_LAYERS[precision](layer.weight, layer.bias)(inputs) - layer(inputs)
    assert (difference.norm(dim=-1) < error * layer(inputs).norm(dim=-1)).all()


@torch.no_grad()
def test_copies_share_packed_weights_which_go_with_the_last_of_them():
    model = tiny_model("gpt2")
    if not can_pack(model.lm_head.weight):
        pytest.skip("not on this CPU")
    first = inference_copy(model)
    other = copy_of(first)
    other.lm_head(torch.ones(1, model.lm_head.in_features))
    packed = weakref.ref(first.lm_head._blocks[0][0])
    del first, other
    assert packed() is None


def test_a_fingerprint_survives_a_cast_and_not_a_little_training():
    model = tiny_model()
    original = fingerprint(model)
    assert fingerprint(tiny_model().bfloat16()) == fingerprint(tiny_model().half()) == original
    model(input_ids=IDS, decoder_input_ids=IDS, labels=IDS).loss.backward()
    torch.optim.Adam(model.parameters(), 1e-3).step()
    assert fingerprint(model) != original


def test_an_encoder_is_refused(tmp_path):
    config = hf.BertConfig(vocab_size=99, hidden_size=8, num_hidden_layers=1, num_attention_heads=1)
    with pytest.raises(UserError, match="BertForMaskedLM cannot generate"):
        Datastore.build(
            hf.BertForMaskedLM(config),
            tiny_tokenizer(),
            PAIRS,
            tmp_path / "s",
            source_lang="en",
            target_lang="de",
        )


@pytest.mark.parametrize("pack", [True, False])
@torch.no_grad()
def test_a_position_buffer_is_cast_with_the_weights(pack):
    model, inputs = tiny_model("m2m_100"), {"input_ids": IDS, "decoder_input_ids": IDS}
    expected, logits = model(**inputs).logits, inference_copy(model, pack, "bfloat16")(**inputs).logits
    assert (logits - expected).norm() / expected.norm() < 0.1


@pytest.mark.parametrize("precision", [None, "float32"])
def test_a_half_precision_checkpoint_gets_the_fused_engine(precision):
    if not can_pack(tiny_model().lm_head.weight):
        pytest.skip("needs an x86 CPU")
    engines = Engines(inference_copy(tiny_model().bfloat16(), precision=precision), None)
    assert engines.fused
