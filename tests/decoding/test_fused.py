import numpy as np
import pytest
import torch

from hf_knn_diverse import DiverseTranslator, KNNLogitsProcessor
from hf_knn_diverse.decoding import sharing_stepper
from hf_knn_diverse.decoding.fused_stepper import FusedStepper
from hf_knn_diverse.decoding.sharing_stepper import SharingStepper
from hf_knn_diverse.models.fusing import can_fuse, fuse
from hf_knn_diverse.models.linear import LINEAR_LAYERS, can_pack
from hf_knn_diverse.models.precedents import Nearness
from hf_knn_diverse.models.summary import banning
from hf_knn_diverse.models.twin import twin_of
from tests.decoding import slow
from tests.tiny import ENCODER_DECODERS, EOS, tiny_model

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


@torch.no_grad()
def model_without_defaults(architecture, **config):
    """Norms and biases start as ones and zeros, which would hide a part that is left out."""
    model, generator = tiny_model(architecture, **config), torch.Generator().manual_seed(0)
    for name, tensor in [*model.named_parameters(), *model.named_buffers()]:
        if tensor.ndim == 1 or name == "final_logits_bias":
            tensor += 0.2 * torch.randn(tensor.shape, generator=generator)
    return model


def stepper_of(model, key_layer="ffn", precision=None, kind=FusedStepper):
    twin = twin_of(model, precision=precision)
    assert can_fuse(twin)
    fused = fuse(twin)
    return kind(fused._replace(head=banning(fused.head, [])), [EOS], key_layer)


@pytest.mark.parametrize(("architecture", "config"), VARIANTS)
@pytest.mark.parametrize("key_layer", ["ffn", "final"])
@torch.inference_mode()
def test_rows_that_fork_and_end_at_random_match_whole_passes(architecture, config, key_layer):
    model, rng = model_without_defaults(architecture, **config), np.random.default_rng(0)
    stepper = stepper_of(model, key_layer)
    for sources in (SOURCES[1:], SOURCES):  # the second batch works in the first one's memory
        beams = [(row, source, []) for row, source in enumerate(sources)]
        with stepper.start(sources, 1):
            for _ in range(14):
                parents = [*beams[: len(sources)], *(beams[i] for i in rng.integers(len(beams), size=5))]
                tokens = rng.integers(10, 13, len(parents))
                rows = stepper.advance(np.array([row for row, _, _ in parents]), tokens)
                beams = [(r, p[1], [*p[2], int(t)]) for r, p, t in zip(rows, parents, tokens, strict=True)]
                for row, source, prefix in (beams[0], beams[-1]):
                    p_model, query = slow.model_step(model, source, prefix, key_layer)
                    np.testing.assert_allclose(stepper.log_probs(None).whole()[row].exp(), p_model, atol=2e-3)
                    torch.testing.assert_close(stepper.queries[row], query, atol=5e-3, rtol=1e-3)


@pytest.mark.parametrize(("architecture", "config"), VARIANTS)
@torch.inference_mode()
def test_rows_that_share_only_with_their_equals_stay_within_rounding(architecture, config, monkeypatch):
    monkeypatch.setattr(sharing_stepper, "_FOR_BLOCKS", Nearness(0, 0))
    model, rng = model_without_defaults(architecture, **config), np.random.default_rng(0)
    plain, sharing = (stepper_of(model, kind=kind) for kind in (FusedStepper, SharingStepper))
    for sources in (SOURCES[1:], SOURCES):
        errors = []
        with plain.start(sources, 4), sharing.start(sources, 4):
            for _ in range(14):
                parents, tokens = np.sort(rng.integers(len(plain.ids), size=9)), rng.integers(10, 13, 9)
                for stepper in (plain, sharing):
                    stepper.advance(parents, tokens)
                errors.append((sharing.queries - plain.queries).norm(dim=1) / plain.queries.norm(dim=1))
        assert torch.cat(errors).mean() < 0.05


@pytest.mark.parametrize("architecture", ENCODER_DECODERS)
@torch.inference_mode()
def test_a_draft_gets_a_row_for_each_token_and_leaves_no_trace(architecture):
    model = model_without_defaults(architecture)
    with stepper_of(model).start(SOURCES[:1], 1) as stepper:
        stepper.rewind_and_feed(0, [10, 11, 12, 13])
        stepper.rewind_and_feed(3, [20, 21])
        expected = [slow.model_step(model, SOURCES[0], prefix)[0] for prefix in ([10, 20], [10, 20, 21])]
        np.testing.assert_allclose(stepper.log_probs(None).whole().exp(), expected, atol=2e-3)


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
        assert can_fuse(twin_of(espresso.model))
        espresso.model.generate(torch.tensor([[5, 1]]), logits_processor=[knn], max_new_tokens=2)
        assert can_fuse(twin_of(espresso.model))


@pytest.mark.parametrize(("precision", "follows"), [("bfloat16", False), ("int8", False), ("int8", True)])
@torch.inference_mode()
def test_lower_precision_and_precedents_stay_near_a_real_models_distribution(espresso, precision, follows):
    if not LINEAR_LAYERS[precision].runs_here():
        pytest.skip("not on this CPU")
    codec, model = espresso.translator.codec, espresso.model
    source = codec.encode_sources(["Remove the water tank and rinse it under the tap every day."])
    rest = "Sie den Wassertank und spülen Sie ihn jeden Tag unter dem Wasserhahn ab."
    openings = ["Entfernen", "Entnehmen", "Nehmen", "Bitte entfernen", "Ziehen", "Leeren", "Lösen", "Holen"]
    targets = codec.encode_targets([f"{opening} {rest}" for opening in openings])
    targets = np.array([target[: min(map(len, targets))] for target in targets])
    expected = model(torch.tensor(source * len(targets)), labels=torch.tensor(targets)).logits.log_softmax(2)

    fused = fuse(twin_of(model, precision=precision))
    kind = SharingStepper if follows else FusedStepper
    stepper = kind(fused._replace(head=banning(fused.head, [])), codec.start_ids, "ffn")
    rows, errors, queries = np.zeros(len(targets), int), [], []
    with stepper.start(source, len(targets)):
        for position in range(1, targets.shape[1]):
            rows = stepper.advance(rows, targets[:, position - 1])
            found, (best, tokens) = stepper.log_probs(9), expected[:, position].topk(2)
            assert (found.likeliest(9)[rows] == tokens[:, :1]).any(1).all()
            errors.append((found.at(torch.from_numpy(rows), tokens).exp() - best.exp()).abs())
            queries.append(stepper.queries)
    assert torch.cat(errors).mean() < 0.02
    distinct_share = len(torch.cat(queries).unique(dim=0)) / sum(map(len, queries))
    assert distinct_share < 0.7 if follows else distinct_share == 1


def test_int8_lists_do_not_depend_on_their_batch(espresso):
    translator = DiverseTranslator(espresso.model, espresso.tokenizer, espresso.store, precision="int8")
    together, alone = (translator(espresso.sources[:3], n=8, batch_size=size) for size in (None, 1))
    assert [each.texts for each in together] == [each.texts for each in alone]
