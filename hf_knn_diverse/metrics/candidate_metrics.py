"""The script that `evaluate.load` copies and runs. Its configuration name chooses the metric."""

from collections.abc import Callable
from typing import Any

import datasets
import evaluate

from hf_knn_diverse import metrics
from hf_knn_diverse.errors import UserError

# Each metric's function, and the column that it needs beside the predictions.
_METRICS: dict[str, tuple[Callable[..., Any], str | None]] = {
    "all": (metrics.evaluate_candidates, "references"),
    "bleu": (metrics.bleu, "references"),
    "oracle_bleu": (metrics.oracle_bleu, "references"),
    "median_bleu": (metrics.median_bleu, "references"),
    "length_ratio": (metrics.length_ratio, "references"),
    "chrf": (metrics.chrf, "references"),
    "oracle_chrf": (metrics.oracle_chrf, "references"),
    "worst_chrf": (metrics.worst_chrf, "references"),
    "placeholder_match_rate": (metrics.placeholder_match_rate, "sources"),
    "dp": (metrics.dp, None),
    "distinct_n": (metrics.distinct_n, None),
    "distinct_candidates": (metrics.distinct_candidates, None),
    "pll": (metrics.pll, None),
}


class CandidateMetrics(evaluate.Metric):
    @property
    def _name(self) -> str:
        return "all" if self.config_name == "default" else self.config_name

    def _info(self) -> evaluate.MetricInfo:
        if self._name not in _METRICS:
            raise UserError(f"Unknown metric {self._name!r}. Choose from: {', '.join(_METRICS)}.")
        function, column = _METRICS[self._name]
        shapes = [datasets.Value("string"), datasets.List(datasets.Value("string"))]
        others = [{column: shape} for shape in shapes] if column else [{}]
        return evaluate.MetricInfo(
            description=function.__doc__,
            citation="",
            inputs_description="predictions: for each sentence, a text or a list of candidates, best first.",
            features=[datasets.Features(predictions=shape, **other) for shape in shapes for other in others],
        )

    def _compute(self, predictions: list[Any], **arguments: Any) -> dict[str, Any]:
        function, column = _METRICS[self._name]
        if column is None:
            arguments.pop("references", None)  # `evaluate.combine` gives every module the same columns
        result = function(predictions, **arguments)
        return result if isinstance(result, dict) else {self._name: result}
