import numpy as np
import pytest
import torch

from hf_knn_diverse import DiverseTranslator, KNNLogitsProcessor, UserError
from hf_knn_diverse.engines.base import Prompts
from hf_knn_diverse.engines.fused import sharing
from hf_knn_diverse.engines.fused.engine import FusedEngine
from hf_knn_diverse.engines.fused.shared_states import DistanceLimit
from hf_knn_diverse.engines.fused.weights import can_fuse, fuse
from hf_knn_diverse.kernels.linear import LINEAR_LAYERS, can_pack
from hf_knn_diverse.models.inference_copy import inference_copy
from tests import slow
from tests.tiny import ENCODER_DECODERS, EOS, PAD, tiny_model

pytestmark = pytest.mark.skipif(not can_pack(torch.ones(1)), reason="only x86 CPUs fuse")

SOURCES = [[*range(10, 40), EOS], [50, 51, EOS], [EOS]]
BART_LIKE = {"scale_embedding": True, "decoder_attention_heads": 2, "encoder_layers": 1}
VARIANTS = [
    *((architecture, {}) for architecture in ENCODER_DECODERS),
    *((architecture, BART_LIKE) for architecture in ENCODER_DECODERS[2:]),
    ("marian", {"activation_function": "swish", "share_encoder_decoder_embeddings": False}),
    ("t5", {"relative_attention_num_buckets": 8, "relative_attention_max_distance": 10, "d_kv": 5}),
    ("t5", {"feed_forward_proj": "gated-gelu", "tie_word_embeddings": False, "num_decoder_layers": 3}),
]
LLAMA_3_ROPE = {"factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0, "rope_type": "llama3"}
DECODER_VARIANTS = [
    ("llama", {}),
    ("llama", {"mlp_bias": True, "rope_parameters": LLAMA_3_ROPE | {"original_max_position_embeddings": 16}}),
    ("mistral", {"sliding_window": None}),
    ("qwen2", {}),
]


@torch.no_grad()
def model_without_defaults(architecture, **config):
    """Norms and biases start as ones and zeros, which would hide a part that is left out."""
    model, generator = tiny_model(architecture, **config), torch.Generator().manual_seed(0)
    for name, tensor in [*model.named_parameters(), *model.named_buffers()]:
        if tensor.ndim == 1 or name == "final_logits_bias":
            tensor += 0.2 * torch.randn(tensor.shape, generator=generator)
    return model


def engine_of(model, key_layer="ffn", precision=None, share_states=False):
    copied = inference_copy(model, precision=precision)
    assert can_fuse(copied)
    return FusedEngine(fuse(copied), key_layer, share_states)


def prompts_of(model, sources, start=EOS):
    side = "right" if model.config.is_encoder_decoder else "left"
    ids = torch.nn.utils.rnn.pad_sequence(list(map(torch.tensor, sources)), True, -1, side)
    padded = ids.masked_fill(ids < 0, PAD), ids >= 0
    return Prompts(torch.full((len(ids), 1), start), None, *padded) if side == "right" else Prompts(*padded)


@pytest.mark.parametrize(("architecture", "config"), VARIANTS + DECODER_VARIANTS)
@pytest.mark.parametrize("key_layer", ["ffn", "final"])
@torch.inference_mode()
def test_rows_that_fork_and_end_at_random_match_whole_passes(architecture, config, key_layer):
    model, rng = model_without_defaults(architecture, **config), np.random.default_rng(0)
    engine = engine_of(model, key_layer)
    for sources in (SOURCES[1:], SOURCES):  # the second batch works in the first one's memory
        beams = [(row, source, []) for row, source in enumerate(sources)]
        engine.start(prompts_of(model, sources), 1)
        for _ in range(14):
            parents = [*beams[: len(sources)], *(beams[i] for i in rng.integers(len(beams), size=5))]
            tokens = rng.integers(10, 13, len(parents))
            rows = engine.advance(np.array([row for row, _, _ in parents]), tokens)
            beams = [(r, p[1], [*p[2], int(t)]) for r, p, t in zip(rows, parents, tokens, strict=True)]
            for row, source, prefix in (beams[0], beams[-1]):
                p_model, query = slow.model_step(model, source, prefix, key_layer)
                np.testing.assert_allclose(engine.log_probs(None).dense()[row].exp(), p_model, atol=2e-3)
                torch.testing.assert_close(engine.queries.vectors[row], query, atol=5e-3, rtol=1e-3)


@pytest.mark.parametrize("architecture", ["t5", "marian", "mbart"])
@torch.inference_mode()
def test_shared_states_follow_the_slow_rule(architecture, monkeypatch):
    limit = DistanceLimit(0.3, 0.8)  # wide, since a random model's states lie far apart
    monkeypatch.setattr(sharing, "BLOCK_LIMIT", limit)
    model, rng = model_without_defaults(architecture), np.random.default_rng(0)
    source, prefixes = SOURCES[0], [[]]
    engine = engine_of(model, share_states=True).start(prompts_of(model, [source]), 6)
    oracle = slow.SharingDecoder(model, source, *limit)
    oracle.step([0], [EOS])
    errors, changes = [], []
    for _ in range(8):
        children = dict.fromkeys(
            zip(rng.integers(len(prefixes), size=6), rng.integers(10, 12, 6), strict=True)
        )
        parents, tokens = np.array(list(children)).T
        engine.advance(parents, tokens)
        prefixes = [[*prefixes[parent], int(token)] for parent, token in children]
        expected = oracle.step(parents, tokens)
        exact = torch.stack([slow.model_step(model, source, prefix)[1] for prefix in prefixes])
        errors += ((engine.queries.vectors - expected).norm(dim=1) / expected.norm(dim=1)).tolist()
        changes += ((exact - expected).norm(dim=1) / expected.norm(dim=1)).tolist()
    assert oracle.rows_that_shared > len(errors) / 2
    assert np.mean(errors) < np.mean(changes) / 5  # what is left is the rounding to bfloat16


@pytest.mark.parametrize("architecture", [*ENCODER_DECODERS, "llama"])
@torch.inference_mode()
def test_a_chain_gets_a_row_for_each_token_and_its_rejected_tokens_leave_no_trace(architecture):
    model = model_without_defaults(architecture)
    engine = engine_of(model).start(prompts_of(model, SOURCES[:1]), 1)
    engine.advance_chain(0, [10, 11, 12, 13])
    engine.advance_chain(0, [20, 21])
    expected = [slow.model_step(model, SOURCES[0], prefix)[0] for prefix in ([10, 20], [10, 20, 21])]
    np.testing.assert_allclose(engine.log_probs(None).dense().exp(), expected, atol=2e-3)


@pytest.mark.parametrize(("precision", "by_default"), [("float32", False), ("int8", True)])
def test_sharing_is_a_setting_in_any_precision(espresso, precision, by_default):
    translator = DiverseTranslator(espresso.model, espresso.tokenizer, espresso.store, precision=precision)
    lists = {each: translator(espresso.sources[:2], n=8, share_states=each) for each in (None, True, False)}
    assert lists[None] == lists[by_default] != lists[not by_default]
    assert [each.texts[0] for each in lists[True]] == [each.texts[0] for each in lists[False]]


def test_sharing_is_refused_where_it_cannot_apply(tiny):
    with pytest.raises(UserError, match="share_states"):
        DiverseTranslator(tiny("gpt2").model, tiny("gpt2").tokenizer, tiny("gpt2").store)(
            "a", share_states=True
        )


def test_a_model_that_somebody_changed_runs_its_own_forward(tiny):
    class Doubling(torch.nn.Linear):
        def forward(self, inputs):
            return 2 * super().forward(inputs)

    def translate(model):
        translator = DiverseTranslator(
            model, tiny().tokenizer, source_lang="en", target_lang="de", template="{source}"
        )
        return translator("the red cat", n=3, max_new_tokens=6)[0].texts

    plain, adapted, hooked = (tiny_model() for _ in range(3))
    before = translate(plain)
    for block in plain.decoder.block:
        block.layer[0].SelfAttention.o.weight.data *= 2
    for block in adapted.decoder.block:
        block.layer[0].SelfAttention.o.__class__ = Doubling
    for block in hooked.decoder.block:
        block.layer[0].SelfAttention.o.register_forward_hook(lambda _, __, output: 2 * output)
    assert before != translate(plain) == translate(adapted) == translate(hooked)


def test_a_model_that_generates_with_a_processor_can_still_be_fused(espresso):
    with KNNLogitsProcessor(espresso.model, espresso.store) as knn:
        assert can_fuse(inference_copy(espresso.model))
        batch = espresso.tokenizer(espresso.store.prompt("Yes"), return_tensors="pt")
        espresso.model.generate(**batch, logits_processor=[knn], max_new_tokens=2)
        assert can_fuse(inference_copy(espresso.model))


@pytest.mark.parametrize(("precision", "shares"), [("bfloat16", False), ("int8", False), ("int8", True)])
@torch.inference_mode()
def test_lower_precision_and_sharing_stay_near_a_real_models_distribution(espresso, precision, shares):
    if not LINEAR_LAYERS[precision].runs_here():
        pytest.skip("not on this CPU")
    codec, model = espresso.translator.codec, espresso.model
    source = codec.encode_sources(["Remove the water tank and rinse it under the tap every day."])
    rest = "Sie den Wassertank und spülen Sie ihn jeden Tag unter dem Wasserhahn ab."
    openings = ["Entfernen", "Entnehmen", "Nehmen", "Bitte entfernen", "Ziehen", "Leeren", "Lösen", "Holen"]
    targets = codec.encode_targets([f"{opening} {rest}" for opening in openings])
    targets = np.array([target[: min(map(len, targets))] for target in targets])
    expected = model(torch.tensor(source * len(targets)), labels=torch.tensor(targets)).logits.log_softmax(2)

    engine = engine_of(model, precision=precision, share_states=shares)
    engine.start(prompts_of(model, source, *codec.start_ids), len(targets))
    rows, errors, queries = np.zeros(len(targets), int), [], []
    for position in range(1, targets.shape[1]):
        rows = engine.advance(rows, targets[:, position - 1])
        found, (best, tokens) = engine.log_probs(9), expected[:, position].topk(2)
        assert (found.top_tokens(9)[rows] == tokens[:, :1]).any(1).all()
        errors.append((found.at(torch.from_numpy(rows), tokens).exp() - best.exp()).abs())
        queries.append(engine.queries.vectors)
    assert torch.cat(errors).mean() < 0.02
    distinct_share = len(torch.cat(queries).unique(dim=0)) / sum(map(len, queries))
    assert distinct_share < 0.7 if shares else distinct_share == 1


def test_int8_lists_do_not_depend_on_their_batch(espresso):
    translator = DiverseTranslator(espresso.model, espresso.tokenizer, espresso.store, precision="int8")
    together, alone = (translator(espresso.sources[:3], n=8, batch_size=size) for size in (None, 1))
    assert [each.texts for each in together] == [each.texts for each in alone]
