"""MinPLL, MaxPLL and AvePLL: the fluency of a list's worst, best and average candidate."""

from collections.abc import Callable, Sequence
from itertools import chain, islice

import numpy as np

from hf_knn_diverse.metrics.inputs import Lists, Texts, as_lists
from hf_knn_diverse.metrics.measures import Measure, mean, score
from hf_knn_diverse.settings import PLL_MODEL

FluencyScorer = Callable[[Sequence[str]], Sequence[float]]  # one score for each text, NaN for an empty one


def pll(
    candidates: Texts, model: str = PLL_MODEL, device: str | None = None, precision: str = "fp32"
) -> dict[str, float]:
    """`min_pll`, `max_pll` and `mean_pll` under a masked language model."""
    from hf_knn_diverse.metrics.masked_lm import PllScorer

    lists = as_lists(candidates)
    measures = pll_measures(lists, PllScorer.from_pretrained(model, device, precision))
    return {name: score(measure, len(lists)) for name, measure in measures.items()}


def pll_measures(candidates: Lists, scorer: FluencyScorer) -> dict[str, Measure]:
    flat = iter(scorer(list(chain.from_iterable(candidates))))
    lists = [
        [each for each in islice(flat, len(texts)) if not np.isnan(each)] or [np.nan] for texts in candidates
    ]
    return {
        "min_pll": mean([min(scores) for scores in lists]),
        "max_pll": mean([max(scores) for scores in lists]),
        "mean_pll": mean([np.mean(scores) for scores in lists]),
    }
