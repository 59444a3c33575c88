"""How far to trust the neighbours at a step.

A fixed weight ruins sentences that are unlike the store's. So the weight and the temperature are functions
of how near the neighbours are, how well they agree, and what the model thinks of them. The weight also
fades to zero in a sentence that has stayed further from the store than the store's own sentences do.
"""

import functools
from typing import NamedTuple

import torch
from torch import Tensor

from hf_knn_diverse.retrieval.neighbors import Neighbors

GATE_NEIGHBORS = 8
_LEAST_LOG_PROB = -20.0
_BASE_TEMPERATURE = 0.02  # in units of the store's scale
_FADE_WIDTH = 0.1
_FLOOR = 0.1  # of the weight, for each unit of novelty_penalty


class Gate(NamedTuple):
    """The parameters of retrieval at one step. Each is (rows, 1)."""

    weight: Tensor
    temperature: Tensor
    model_exponent: Tensor  # a vote is multiplied by the model's probability of its token, to this power

    @classmethod
    def of(cls, features: Tensor, coefficients: Tensor, scale: float) -> Gate:
        weight, temperature, model_exponent = (features @ coefficients.T).float().split(1, 1)
        temperature = scale * _BASE_TEMPERATURE * temperature.clamp(-8, 8).exp()
        return cls(weight.sigmoid(), temperature, model_exponent.sigmoid())

    def faded(self, excess_distance: Tensor, novelty_penalty: Tensor) -> Gate:
        """Lower the weight beyond the distance limit. For a novel source, a small weight becomes none."""
        weight, floor = self.weight * torch.sigmoid(-excess_distance / _FADE_WIDTH), _FLOOR * novelty_penalty
        return Gate(((weight - floor) / (1 - floor)).clamp(min=0), self.temperature, self.model_exponent)

    def overridden(self, weight: float | None, temperature: float | None) -> Gate:
        """Fix the weight or the temperature. The latter means the paper's votes, which ignore the model."""
        fixed = functools.partial(torch.full_like, self.weight)
        weights = self.weight if weight is None else fixed(weight)
        if temperature is None:
            return Gate(weights, self.temperature, self.model_exponent)
        return Gate(weights, fixed(temperature), fixed(0))

    def votes(self, distances: Tensor, model_log_probs: Tensor) -> Tensor:
        """exp(-d / T) for each neighbour, normalised. A missing one has no vote."""
        logits = self.model_exponent * model_log_probs.clamp(min=_LEAST_LOG_PROB)
        logits = logits - distances.nan_to_num(posinf=0) / self.temperature
        found = distances.isfinite()
        return logits.masked_fill(~found, torch.finfo(logits.dtype).min).softmax(1) * found


def log_distance(distances: Tensor, scale: float) -> Tensor:
    """The log of a distance as a share of the store's scale, bounded on both sides."""
    return (distances / scale).clamp(max=2).add(0.005).log()


def features_of(
    neighbors: Neighbors, model_log_probs: Tensor, best_log_probs: Tensor, scale: float
) -> Tensor:
    """The gate's input, (rows, 8). The log-probabilities are of the neighbours' tokens and the top one."""
    nearest = neighbors.nearest(GATE_NEIGHBORS)
    first, second, *_, last = log_distance(nearest.distances, scale).unbind(1)
    agreement = ((nearest.tokens == nearest.tokens[:, :1]) & (nearest.ids >= 0)).float().mean(1)
    log_probs = model_log_probs[:, :GATE_NEIGHBORS].clamp(min=_LEAST_LOG_PROB)
    model_view = (log_probs[:, 0] / 5, log_probs.exp().mean(1), best_log_probs.exp())
    return torch.stack([torch.ones_like(first), first, second, last, agreement, *model_view], 1)
