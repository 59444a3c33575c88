import evaluate
import pytest

from hf_knn_diverse import UserError, metrics

LISTS = [["the cat sat on a mat", "a cat sat on the mat %s"], ["it is raining again today"]]
REFERENCES = ["the cat sat on the mat", "it is raining today"]


@pytest.fixture(autouse=True)
def offline(monkeypatch, tmp_path):
    monkeypatch.setattr(evaluate.config, "HF_EVALUATE_OFFLINE", True)
    monkeypatch.setattr(evaluate.config, "HF_METRICS_CACHE", tmp_path)


@pytest.mark.parametrize(
    ("name", "columns"),
    [
        *((name, {}) for name in ["dp", "distinct_n", "distinct_candidates"]),
        *(
            (name, {"references": REFERENCES})
            for name in ["bleu", "oracle_bleu", "median_bleu", "length_ratio"]
        ),
        *((name, {"references": [REFERENCES] * 2}) for name in ["chrf", "oracle_chrf", "worst_chrf"]),
        ("placeholder_match_rate", {"sources": ["%s", "b"]}),
    ],
)
def test_each_module_equals_its_function(name, columns):
    module = evaluate.load(metrics.EVALUATE_MODULE, name)
    assert module.compute(predictions=LISTS, **columns) == {name: getattr(metrics, name)(LISTS, **columns)}


@pytest.mark.parametrize("predictions", [LISTS, [texts[0] for texts in LISTS]])
def test_the_default_module_gathers_batches_and_takes_options(predictions):
    module = metrics.load()
    for prediction, reference in zip(predictions, REFERENCES, strict=True):
        module.add_batch(predictions=[prediction], references=[reference])
    assert module.compute(tokenize="none") == metrics.evaluate_candidates(
        predictions, REFERENCES, tokenize="none"
    )


def test_an_unknown_name_lists_the_choices():
    with pytest.raises(UserError, match="oracle_bleu"):
        metrics.load("blue")
