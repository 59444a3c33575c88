"""Fitting the gate on a store's own pairs, with no dev set."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
import torch
from scipy.optimize import minimize
from torch import Tensor

from hf_knn_diverse.engines.extraction import ForcedBatch, KeyExtractor
from hf_knn_diverse.retrieval.gate.calibration import Calibration
from hf_knn_diverse.retrieval.gate.rule import Gate, features_of, log_distance
from hf_knn_diverse.retrieval.neighbors import Neighbors

CALIBRATION_PAIRS = 500
_NEIGHBORS = 32
_SPARE_NEIGHBORS = 8  # for those that turn out to be the pair's own
_LIMIT_QUANTILE = 0.97
# Where the fit starts, and stays when a store is too small to say more. One column per feature.
_PRIOR = (
    (-2.5, -1.5, -0.6, 1.0, 1.6, 0.3, -0.8, -0.8),
    (1.1, 0.0, -0.1, 0.8, 0.2, 0.0, -0.1, 0.0),
    (0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0),
)
_PRIOR_STRENGTH = 0.5
# Fewer pairs lie too far apart to show what a near neighbour is worth, so the prior gains strength.
_ENOUGH_PAIRS = 200
_BOLDNESS = 0.5  # added to the weight's logit: search does better with more trust than likelihood asks for


def calibrate(
    extractor: KeyExtractor,
    pairs: Sequence[tuple[int, str, str]],
    search: Callable[[Tensor, int], Neighbors],
    pair_of: Callable[[Tensor], Tensor],
) -> Calibration:
    """Maximise the likelihood of some stored (number, source, target), each searched without its own keys."""

    def observe(batch: ForcedBatch) -> Iterator[Tensor]:
        own = torch.tensor([pairs[i][0] for i in batch.pairs]).repeat_interleave(torch.tensor(batch.lengths))
        found = search(batch.keys, _NEIGHBORS + _SPARE_NEIGHBORS)
        found = found.without(pair_of(found.ids.cpu()) == own[:, None]).nearest(_NEIGHBORS)
        values = batch.values[:, None]
        steps = torch.cat([torch.arange(length) for length in batch.lengths])
        yield from (batch.keys.float(), steps, *found, found.tokens == values)
        yield from (batch.at(found.tokens), batch.log_probs.highest(), batch.at_values[:, None])

    batches = extractor.teacher_force([pair[1:] for pair in pairs])
    columns = zip(*(list(observe(batch)) for batch in batches), strict=True)
    keys, steps, distances, tokens, ids, right, at_neighbors, at_best, at_value = (
        torch.cat(column).cpu() for column in columns
    )
    scale = max(2 * float(keys.var(0, correction=0).sum()), 1e-6)
    features = features_of(Neighbors(distances, tokens, ids), at_neighbors, at_best, scale)

    def negative_log_likelihood(coefficients: Tensor) -> Tensor:
        gate = Gate.of(features, coefficients, scale)
        p_knn = (gate.votes(distances, at_neighbors) * right).sum(1, keepdim=True)
        return -(gate.weight * p_knn + (1 - gate.weight) * at_value.exp() + 1e-12).log().sum()

    first_limit, limit = _distance_limits(log_distance(distances[:, 0], scale), steps)
    coefficients = _fit(negative_log_likelihood, _PRIOR_STRENGTH * max(_ENOUGH_PAIRS / len(pairs), 1))
    coefficients[0][0] += _BOLDNESS
    return Calibration(scale, coefficients, first_limit, limit, len(extractor.codec.start_ids))


def _fit(loss: Callable[[Tensor], Tensor], prior_strength: float) -> list[list[float]]:
    def value_and_gradient(change: np.ndarray) -> tuple[float, np.ndarray]:
        with torch.inference_mode(False), torch.enable_grad():
            offset = torch.tensor(change, dtype=torch.float32, requires_grad=True)
            coefficients = torch.tensor(_PRIOR) + offset.view(len(_PRIOR), -1)
            total = loss(coefficients) + prior_strength * offset.square().sum()
            return total.item(), torch.autograd.grad(total, offset)[0].double().numpy()

    start = np.zeros(np.size(_PRIOR))
    best = minimize(value_and_gradient, start, jac=True, method="L-BFGS-B", options={"maxiter": 60}).x
    return (np.array(_PRIOR) + best.reshape(len(_PRIOR), -1)).round(4).tolist()


def _distance_limits(nearest: Tensor, steps: Tensor) -> tuple[float, float]:
    """The log distances that the store's own sentences reach: at the first token, and on average later."""
    totals = nearest.double().cumsum(0)
    first = torch.arange(len(steps)) - steps
    means = (totals - totals[first] + nearest[first]) / (steps + 1)
    later = means[steps > 0] if steps.any() else means
    return float(means[steps == 0].quantile(_LIMIT_QUANTILE)), float(later.quantile(_LIMIT_QUANTILE))
