import pytest
import sacrebleu
import torch

from hf_knn_diverse import Datastore, DiverseTranslator, UserError, sample
from hf_knn_diverse.datastore.building import compact_keys
from hf_knn_diverse.engines.choice import Engines
from hf_knn_diverse.engines.extraction import KeyExtractor
from hf_knn_diverse.kernels.linear import BFloat16Linear, can_pack
from tests.tiny import ARCHITECTURES, PAIRS, tiny_model

LANGUAGES = {"source_lang": "en", "target_lang": "de"}
pytestmark = pytest.mark.skipif(not can_pack(torch.ones(1)), reason="needs an x86 CPU")


@pytest.mark.parametrize("key_layer", ["ffn", "final"])
@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_fused_extraction_gives_the_keys_of_the_models_own_forward(
    tiny, monkeypatch, architecture, key_layer
):
    it = tiny(architecture)

    def extracted():
        return KeyExtractor.of(tiny_model(architecture), it.tokenizer, it.store.task, key_layer).extract(
            PAIRS
        )

    fused = extracted()
    monkeypatch.setattr(Engines, "fused", None)
    for one, other in zip(fused, extracted(), strict=True):
        torch.testing.assert_close(vars(one), vars(other), rtol=2e-3, atol=2e-3)


def test_int8_is_the_default_only_if_it_leaves_the_keys_alone(espresso, monkeypatch, tmp_path):
    assert espresso.store.manifest.precision == "int8"
    monkeypatch.setattr(compact_keys, "_MOST_ERROR", 1e-6)
    store = Datastore.build(espresso.model, espresso.tokenizer, PAIRS, tmp_path / "store", **LANGUAGES)
    assert store.manifest.precision is None


def test_a_store_of_narrow_keys_is_small_still_helps_and_grows(espresso, tmp_path):
    loaded = espresso.model, espresso.tokenizer
    Datastore.build(*loaded, sample.MEMORY, tmp_path / "store", key_width=112, **LANGUAGES).save_pretrained(
        tmp_path / "copy"
    )
    store = Datastore.from_pretrained(tmp_path / "copy")
    assert store.manifest.key_bytes < espresso.store.manifest.key_bytes / 4
    store.add([("Feed the zebra.", "Füttere das Streifenpferd.")], False, *loaded)
    translator = DiverseTranslator(*loaded, store)
    assert translator("Feed the zebra.", k=1, weight=1, temperature=1)[0].texts == [
        "Füttere das Streifenpferd."
    ]
    narrow, full = (
        sacrebleu.corpus_bleu([x.texts[0] for x in each(espresso.sources)], [espresso.references]).score
        for each in (translator, espresso.translator)
    )
    assert narrow > full - 8
    with pytest.raises(UserError, match="too few pairs"):
        Datastore.build(*loaded, PAIRS, tmp_path / "few", key_width=112, **LANGUAGES)


def test_a_bfloat16_shortlist_keeps_float32s_probabilities(espresso):
    if not BFloat16Linear.is_native():
        pytest.skip("not on this CPU")
    translator, pairs = espresso.translator, list(zip(espresso.sources, espresso.references, strict=True))
    exact = Engines(translator.searcher.model, "ffn", translator.codec.banned_ids, is_exact=True)
    quick, slow = (
        each.extract(pairs) for each in (translator.extractor, KeyExtractor(exact, translator.codec))
    )
    assert translator.extractor.engines.fused.shortlister is not translator.extractor.engines.fused.head
    assert [each.predictions.tolist() for each in quick] == [each.predictions.tolist() for each in slow]
    errors = torch.cat(
        [one.log_probs - other.log_probs for one, other in zip(quick, slow, strict=True)]
    ).abs()
    assert errors.mean() < 0.002
    assert errors.max() < 0.05
