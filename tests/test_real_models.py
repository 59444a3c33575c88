import pytest
import sacrebleu

from hf_knn_diverse import Datastore, DiverseTranslator, KNNLogitsProcessor, group_beam_search, sample
from hf_knn_diverse.corpus import iter_pairs
from hf_knn_diverse.kernels.linear import can_pack
from hf_knn_diverse.metrics import dp
from hf_knn_diverse.models.loading import load_model
from hf_knn_diverse.text.placeholders import placeholders_match

FAR_AWAY = [
    "The minister told parliament that taxes would not rise next year.",
    "Two children were playing football in the park when it began to rain.",
    "Her second novel was published in 1987 and won several prizes.",
    "Scientists have discovered a new planet outside our solar system.",
    "We booked a small hotel near the beach for our summer holiday.",
    "Police are still looking for witnesses to the accident.",
]


def bleu(texts, references):
    return sacrebleu.corpus_bleu(texts, [references]).score


def firsts(translations):
    return [each.texts[0] for each in translations]


def test_a_store_helps_in_its_domain(espresso):
    alone, adapted = (firsts(espresso.translator(espresso.sources, weight=weight)) for weight in (0, None))
    assert bleu(adapted, espresso.references) > bleu(alone, espresso.references) + 25


def test_the_default_leaves_other_text_alone_and_a_fixed_weight_does_not(espresso):
    alone, default, fixed = (
        firsts(espresso.translator(FAR_AWAY, **options))
        for options in ({"weight": 0}, {}, {"weight": 0.7, "keep_meaning": False})
    )
    assert bleu(default, alone) > 85
    assert bleu(fixed, alone) < 20


@pytest.mark.parametrize(
    "search", [{}, {"num_beams": 2}, {"num_beams": 2, "custom_generate": group_beam_search}]
)
def test_generate_agrees_with_the_translator(espresso, search):
    sources = [*espresso.sources[:4], *FAR_AWAY[:2]]
    prompts = [espresso.store.task.prompt(source) for source in sources]
    batch = espresso.tokenizer(prompts, return_tensors="pt", padding=True)
    with KNNLogitsProcessor(espresso.model, espresso.store) as knn:
        ids = espresso.model.generate(**batch, logits_processor=[knn], max_new_tokens=40, **search)
    expected = espresso.translator(
        sources, search="beam" if search else "spread", beams=search.get("num_beams", 1)
    )
    assert espresso.tokenizer.batch_decode(ids, skip_special_tokens=True) == firsts(expected)


def test_twenty_candidates_differ_and_keep_tags_that_t5_cannot_write(espresso):
    sources = [
        "Press <b>Start</b> to descale {name}.",
        "Step %1$d of %2$d: rinse %3$s.",
        "Empty the tank.\nRinse it.",
    ]
    for each in espresso.translator(sources, n=20):
        assert len(set(each.texts)) == 20
        assert all(placeholders_match(each.source, text) for text in each.texts)
        assert all(text.count("\n") == each.source.count("\n") for text in each.texts)


def test_the_diversity_setting_raises_dp(espresso):
    lists = (espresso.translator(espresso.sources[:6], n=8, diversity=each) for each in (0, 0.5, 1))
    low, middle, high = (dp([each.texts for each in translations]) for translations in lists)
    assert low + 3 < middle < high - 3


@pytest.mark.parametrize("precision", ["bfloat16", "int8"])
def test_lower_precision_keeps_the_quality(espresso, precision):
    if not can_pack(espresso.model.lm_head.weight):
        pytest.skip("needs an x86 CPU")
    fast = DiverseTranslator(espresso.model, espresso.tokenizer, espresso.store, precision=precision)
    assert bleu(firsts(fast(espresso.sources)), firsts(espresso.translator(espresso.sources))) > 90


def test_a_chat_model_learns_the_stores_terms(tmp_path):
    model, tokenizer = load_model("HuggingFaceTB/SmolLM2-135M-Instruct", "cpu")
    pairs = [pair for pair in iter_pairs(sample.MEMORY, "en", "de") if "drip tray" in pair[0]]
    store = Datastore.build(model, tokenizer, pairs, tmp_path / "store", source_lang="en", target_lang="de")
    translator = DiverseTranslator(model, tokenizer, store)
    assert "Tropfschale" not in translator("Clean the drip tray.", weight=0, examples=0)[0].texts[0]
    assert "Tropfschale" in translator("Clean the drip tray.", n=2)[0].texts[0]
    with KNNLogitsProcessor(model, store) as knn:
        batch = tokenizer(store.prompt(pairs[1][0]), return_tensors="pt")
        ids = model.generate(**batch, logits_processor=[knn], max_new_tokens=20)
    answer = tokenizer.decode(ids[0, batch["input_ids"].shape[1] :], skip_special_tokens=True)
    assert answer.partition("\n")[0].strip() == pairs[1][1]
