import json

import numpy as np
import pytest

from hf_knn_diverse import Datastore, DiverseTranslator, UserError
from hf_knn_diverse.experiments.comparison import compare
from hf_knn_diverse.experiments.systems import System, fixed_rule, systems
from hf_knn_diverse.experiments.tuning import Tuner, tune
from hf_knn_diverse.metrics import dp
from tests import slow
from tests.tiny import PAIRS

DEV = [("the red dog", "der rote Hund"), ("a cat", "eine Katze"), ("the big file", "die grosse Datei")]


@pytest.fixture(scope="module")
def translator(tiny):
    return DiverseTranslator(tiny().model, tiny().tokenizer, tiny().store)


def test_no_nearby_rule_makes_the_references_likelier(tiny, translator):
    it = tiny()

    def log_likelihood(k, weight, temperature):
        total = 0
        for source, target in (it.tokenizer(list(pair))["input_ids"] for pair in DEV):
            for step, token in enumerate(target):
                p_model, query = slow.model_step(it.model, source, target[:step])
                total += np.log(slow.papers_rule(p_model, query, it.store, k, weight, temperature)[token])
        return total

    best = Tuner(translator, DEV).likeliest_fixed_rule()
    changes = [{"k": 8}, {"k": 128}, {"weight": 0.1}, {"weight": 0.5}, {"weight": 0.9}]
    scores = [log_likelihood(**best | change) for change in changes]
    assert min(scores) + 1 < log_likelihood(**best) > max(scores) - 1e-2


def test_tuning_never_lowers_dev_bleu(translator):
    tuner = Tuner(translator, DEV)
    assert tuner.greedy_bleu(tuner.retrieval()) >= tuner.greedy_bleu({})


def test_a_target_dp_is_found(espresso):
    sources, pairs = espresso.sources[:5], list(zip(espresso.sources, espresso.references, strict=True))[:5]

    def dp_with(**options):
        return dp([each.texts for each in espresso.translator(sources, n=6, **options)])

    target = dp_with(diversity=0.75)
    assert dp_with(
        **Tuner(espresso.translator, pairs).level_for_dp(target, "diversity", {"n": 6})
    ) == pytest.approx(target, abs=1)


def test_tuning_on_stored_sentences_is_refused(translator):
    with pytest.raises(UserError, match="in the store"):
        tune(translator, PAIRS)


def test_saved_settings_apply_until_overridden(tiny, tmp_path):
    tiny().store.save_pretrained(tmp_path / "store")
    store = Datastore.from_pretrained(tmp_path / "store")
    store.save_settings({"k": 7, "weight": 0.4, "exact_matches": True, "perturbation": "randomized:2"})
    translator = DiverseTranslator(tiny().model, tiny().tokenizer, store)
    assert (translator.settings().k, translator.settings().perturbation.ratio) == (7, 2)
    assert (translator.settings(k=9).k, translator.settings(tuned=False).weight) == (9, None)
    assert translator("the red file")[0].texts == ["die rote Datei"]


def test_a_comparison_resumes_and_counts_stored_sentences(translator, tmp_path):
    chosen = [System("plain", {"weight": 0}), System("ours", {})]
    first = compare(translator, DEV + PAIRS[:2], chosen[:1], tmp_path, n=2)
    both = compare(translator, DEV + PAIRS[:2], chosen, tmp_path, n=2)
    assert both["in_store"] == 2
    assert both["systems"][0] == first["systems"][0]  # the speed too, so it did not run again
    other = compare(translator, DEV, chosen[:1], tmp_path, n=2)
    assert other["systems"][0]["file"] != first["systems"][0]["file"]


def test_a_preset_gives_each_system_the_papers_sizes(translator):
    chosen = {
        each.name: each.options for each in systems(translator.store, fixed_rule(translator.store, "it"))
    }
    settings = translator.settings(n=20, **chosen["kNN + DBS + adaptive"])
    assert (settings.weight, settings.group_count, settings.perturbation.mean_scale) == (0.7, 20, 0.1)
    assert translator.settings(n=20, **chosen["kNN"]).group_count == 1
    assert json.dumps(chosen)
