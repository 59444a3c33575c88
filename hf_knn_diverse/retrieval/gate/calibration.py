"""A store's fitted gate, and the state that it keeps for each hypothesis."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor

from hf_knn_diverse.kernels.transfers import constant
from hf_knn_diverse.retrieval.gate.rule import Gate, features_of
from hf_knn_diverse.retrieval.neighbors import Neighbors

_SAVED_AS = {"first_distance_limit": "first_reach", "distance_limit": "reach"}  # in a store's manifest


class GateState(NamedTuple):
    """A hypothesis's history so far. Each field is (..., 1), and a search carries them as one array."""

    total_log_distance: Any  # to the nearest neighbour
    steps: Any
    novelty_penalty: Any  # lowers the distance limit for a source that is unlike the store's

    @classmethod
    def of(cls, packed: Any) -> GateState:
        return cls(*(packed[..., column, None] for column in range(len(cls._fields))))

    def packed(self) -> Tensor:
        return torch.cat(self, -1)


@dataclass(frozen=True)
class Calibration:
    scale: float  # the mean squared distance between two keys
    coefficients: Sequence[Sequence[float]]  # of the gate's weight, temperature and model exponent
    first_distance_limit: float  # the log distance at which the weight is halved, at a sentence's first token
    distance_limit: float  # the same for the mean log distance so far, at later tokens
    start_length: int  # the decoder's forced start, such as a language token, has no keys

    def gate(
        self, neighbors: Neighbors, at_neighbors: Tensor, at_best: Tensor, state: GateState, chain: bool
    ) -> tuple[Gate, GateState]:
        """The gate and the new state, given the model's log-probabilities of some tokens (see `features_of`).

        In a `chain`, the rows are consecutive steps of one sentence.
        """
        features = features_of(neighbors, at_neighbors, at_best, self.scale)
        ones, log_distances = (features.cumsum(0) if chain else features)[:, :2].split(1, 1)
        total, steps = state.total_log_distance + log_distances, state.steps + ones
        limit = torch.where(steps == 1, self.first_distance_limit, self.distance_limit)
        gate = Gate.of(features, constant(tuple(map(tuple, self.coefficients)), features.device), self.scale)
        faded = gate.faded(total / steps + state.novelty_penalty - limit, state.novelty_penalty)
        return faded, GateState(total, steps, state.novelty_penalty.expand_as(steps))

    def to_dict(self) -> dict[str, Any]:
        return {_SAVED_AS.get(name, name): value for name, value in vars(self).items()}

    @classmethod
    def from_dict(cls, saved: dict[str, Any]) -> Calibration:
        return cls(*(saved[_SAVED_AS.get(name, name)] for name in cls.__dataclass_fields__))
