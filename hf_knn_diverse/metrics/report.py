"""Every metric of a system at once, with intervals and a comparison to a baseline."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from hf_knn_diverse.errors import UserError
from hf_knn_diverse.metrics.bleu_scores import bleu_measures
from hf_knn_diverse.metrics.bootstrap import interval, p_value, resample
from hf_knn_diverse.metrics.chrf_scores import chrf_measures
from hf_knn_diverse.metrics.comet import QualityScorer, comet_measures
from hf_knn_diverse.metrics.diversity import distinct_candidates_measure, distinct_n_measures, dp_measure
from hf_knn_diverse.metrics.fluency import FluencyScorer, pll_measures
from hf_knn_diverse.metrics.inputs import Lists, Texts, as_lists, check_count, paired
from hf_knn_diverse.metrics.meaning import meaning_measures
from hf_knn_diverse.metrics.placeholders import placeholder_measures
from hf_knn_diverse.metrics.tokenization import WordSplitter

DEFAULT_SAMPLES = 1000


def evaluate_candidates(
    candidates: Texts,
    references: Texts,
    *,
    sources: Sequence[str] | None = None,
    target_lang: str | None = None,
    tokenize: str | None = None,
    pll: FluencyScorer | None = None,
    comet: QualityScorer | None = None,
    baseline: Texts | None = None,
    bootstrap: int = 0,
    seed: int = 0,
) -> dict[str, Any]:
    """All the metrics by name, ready for JSON. One that is undefined, such as DP of single texts, is None.

    `sources` adds the rates of kept placeholders, changed numbers and dropped sentences. `bootstrap` samples
    add "intervals". A `baseline` is scored on the same samples, and adds "baseline": its score, the
    difference, and that difference's interval and p-value.
    """
    candidates = candidates if isinstance(candidates, str) else list(candidates)
    lists, answers = paired(candidates, references, target_lang)
    own_sources = [each.source for each in candidates if hasattr(each, "source")]
    if sources is None and len(own_sources) == len(lists):
        sources = own_sources
    baseline_lists = None if baseline is None else as_lists(baseline)
    if baseline_lists:
        check_count(lists, baseline_lists, "baseline candidates")
        bootstrap = bootstrap or DEFAULT_SAMPLES
    if comet and sources is None:
        raise UserError("COMET needs the sources. Evaluate a jsonl file, or pass --sources.")
    split = WordSplitter(answers, target_lang, tokenize)
    weights = resample(len(lists), bootstrap, seed)

    def sampled_scores(system: Lists) -> dict[str, np.ndarray]:
        measures = {
            "dp": dp_measure(system, split),
            **bleu_measures(system, answers, split),
            **chrf_measures(system, answers),
            "distinct_candidates": distinct_candidates_measure(system),
            **distinct_n_measures(system, split),
            **(placeholder_measures(system, sources) if sources is not None else {}),
            **(meaning_measures(system, answers, sources, target_lang) if sources is not None else {}),
            **(comet_measures(system, answers, sources, comet) if comet and sources else {}),
            **(pll_measures(system, pll) if pll else {}),
        }
        return {name: measure(weights) for name, measure in measures.items()}

    scores = sampled_scores(lists)
    report: dict[str, Any] = {"sentences": len(lists), "candidates": max(map(len, lists))}
    report |= {name: float(values[0]) for name, values in scores.items()}
    report["signature"] = split.signature(answers)
    if bootstrap:
        report["intervals"] = {name: interval(values) for name, values in scores.items()}
    if baseline_lists:
        report["baseline"] = {
            name: _compare(scores[name], values) for name, values in sampled_scores(baseline_lists).items()
        }
    return _without_nan(report)


def _compare(scores: np.ndarray, baseline: np.ndarray) -> dict[str, Any]:
    differences = scores - baseline
    return {
        "score": float(baseline[0]),
        "difference": float(differences[0]),
        "interval": interval(differences),
        "p_value": math.nan if np.isnan(differences[0]) else p_value(differences),
    }


def _without_nan(value: Any) -> Any:
    """JSON has no NaN."""
    match value:
        case dict():
            return {key: _without_nan(item) for key, item in value.items()}
        case list():
            return [_without_nan(item) for item in value]
        case float() if math.isnan(value):
            return None
    return value
