"""How far to trust the neighbours at each step, fitted on a store's own pairs.

A fixed weight ruins sentences that are unlike the store's. So the weight and the temperature are
functions of how near the neighbours are, how well they agree, and what the model thinks of them.
"""

import functools
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import torch
from torch import Tensor

from hf_knn_diverse.datastore.neighbors import Neighbors
from hf_knn_diverse.models.extraction import KeyExtractor

CALIBRATION_PAIRS = 600
GATE_NEIGHBORS = 8
_FITTING_NEIGHBORS = 32
_MOST_KEYS = 12_000
_LEAST_LOG_PROB = -20.0
X = dict(q=0.95, width=0.1, power=1.0)


@dataclass(frozen=True)
class Gate:
    """Each is (rows, 1)."""

    weight: Tensor
    temperature: Tensor
    deference: Tensor  # a vote is multiplied by the model's probability of its token, to this power

    def overridden(self, weight: float | None, temperature: float | None) -> "Gate":
        """A given temperature also means the paper's votes, which ignore the model."""
        fixed = functools.partial(torch.full_like, self.weight)
        weights = self.weight if weight is None else fixed(weight)
        if temperature is None:
            return Gate(weights, self.temperature, self.deference)
        return Gate(weights, fixed(temperature), fixed(0))


def votes_of(distances: Tensor, model_log_probs: Tensor, gate: Gate) -> Tensor:
    """exp(-d / T) for each neighbour, normalised. A missing one has no vote."""
    logits = gate.deference * model_log_probs.clamp(min=_LEAST_LOG_PROB)
    logits = logits - distances.nan_to_num(posinf=0) / gate.temperature
    found = distances.isfinite()
    return logits.masked_fill(~found, torch.finfo(logits.dtype).min).softmax(1) * found


@dataclass(frozen=True)
class Calibration:
    scale: float  # the mean squared distance between two keys
    coefficients: Sequence[Sequence[float]]  # (features, 3): logit weight, log temperature, deference
    reach: Sequence[float]  # quantiles

    def gate(self, neighbors: Neighbors, model_log_probs: Tensor, best_log_probs: Tensor) -> Gate:
        features = _features(neighbors, model_log_probs, best_log_probs, self.scale)
        gate = _gate(features @ features.new_tensor(self.coefficients), self.scale)
        fade = torch.sigmoid((self.reach[int(X["q"] * 100)] - features[:, 1:2]) / X["width"])
        return Gate(gate.weight * fade, gate.temperature, gate.deference)

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_dict(cls, saved: dict[str, Any]) -> "Calibration":
        return cls(**saved)


def _features(neighbors: Neighbors, model_log_probs: Tensor, best_log_probs: Tensor, scale: float) -> Tensor:
    nearest = neighbors.nearest(GATE_NEIGHBORS)
    distances = (nearest.distances[:, [0, 1, -1]] / scale).clamp(max=2).add(0.005).log()
    agreeing = (nearest.tokens == nearest.tokens[:, :1]) & (nearest.ids >= 0)
    log_probs = model_log_probs[:, :GATE_NEIGHBORS].clamp(min=_LEAST_LOG_PROB)
    others = [
        agreeing.float().mean(1),
        log_probs[:, 0] / 5,
        log_probs.exp().mean(1),
        best_log_probs.exp(),
    ]
    return torch.cat([torch.ones_like(distances[:, :1]), distances, torch.stack(others, 1)], 1)


def _gate(outputs: Tensor, scale: float) -> Gate:
    logit, log_temperature, deference = outputs.split(1, 1)
    return Gate(logit.sigmoid(), scale * 0.02 * log_temperature.clamp(-8, 8).exp(), deference.sigmoid())


def calibrate(
    extractor: KeyExtractor,
    pairs: Sequence[tuple[int, str, str]],
    search: Callable[[Tensor, int], Neighbors],
    pair_of: Callable[[Tensor], Tensor],
) -> Calibration:
    """Maximise the likelihood of sampled pairs, each searched with its own keys left out."""
    rows = []
    keys = []
    for batch in extractor.teacher_force([pair[1:] for pair in pairs], with_logits=True):
        assert batch.logits is not None
        own = torch.tensor([pairs[i][0] for i in batch.pairs]).repeat_interleave(torch.tensor(batch.lengths))
        found = search(batch.keys, _FITTING_NEIGHBORS + 8)
        is_own = (pair_of(found.ids.cpu()) == own[:, None]).to(found.ids.device)
        found = Neighbors(
            found.distances.masked_fill(is_own, torch.inf), found.tokens, found.ids.masked_fill(is_own, -1)
        )
        found = found.gather(found.distances.argsort(dim=1, stable=True)[:, :_FITTING_NEIGHBORS])
        log_probs = batch.logits.float().log_softmax(1)
        values = batch.values[:, None]
        rows.append(
            [
                found.distances,
                found.tokens,
                found.ids,
                log_probs.gather(1, found.tokens),
                log_probs.amax(1),
                values,
                log_probs.gather(1, values),
            ]
        )
        keys.append(batch.keys.float())
    distances, tokens, ids, at_neighbors, best, values, at_values = (
        torch.cat(c).cpu() for c in zip(*rows, strict=True)
    )
    scale = max(2 * float(torch.cat(keys).var(0, correction=0).sum()), 1e-6)
    features = _features(Neighbors(distances, tokens, ids), at_neighbors, best, scale)
    coefficients = torch.zeros(features.shape[1], 3, requires_grad=True)
    optimizer = torch.optim.LBFGS([coefficients], max_iter=100, line_search_fn="strong_wolfe")

    def loss() -> Tensor:
        optimizer.zero_grad()
        gate = _gate(features @ coefficients, scale)
        p_knn = (votes_of(distances, at_neighbors, gate) * (tokens == values)).sum(1, keepdim=True)
        likelihood = gate.weight * p_knn + (1 - gate.weight) * at_values.exp()
        total = (coefficients.square().sum() * 0.2 - (likelihood + 1e-12).log().sum()) / len(features)
        total.backward()
        return total

    with torch.enable_grad():
        optimizer.step(loss)
    return Calibration(
        scale, coefficients.tolist(), [*features[:, 1].quantile(torch.arange(100) / 100).tolist(), 99.0]
    )
