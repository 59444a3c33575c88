"""From decoder states to interpolated distributions."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor

from hf_knn_diverse.draws import Draws
from hf_knn_diverse.protocols import LogProbs, Queries
from hf_knn_diverse.retrieval.discount import BANNED, discount
from hf_knn_diverse.retrieval.gate.calibration import Calibration, GateState
from hf_knn_diverse.retrieval.gate.rule import GATE_NEIGHBORS
from hf_knn_diverse.retrieval.gate.vocabulary import Vocabulary
from hf_knn_diverse.retrieval.interpolation import Interpolation
from hf_knn_diverse.retrieval.lookup import Lookup
from hf_knn_diverse.retrieval.neighbors import Neighbors
from hf_knn_diverse.settings import Retrieval

_NOVELTY_PENALTY_OF_ONE_PAIR = 2.0


class Store(Protocol):
    """What retrieval reads of a `Datastore`."""

    @property
    def calibration(self) -> Calibration: ...
    @property
    def vocabulary(self) -> Vocabulary: ...
    @property
    def pair_count(self) -> int: ...
    @property
    def end_token(self) -> int: ...

    def search(self, queries: Tensor, k: int) -> Neighbors: ...
    def predictions_at(self, ids: Tensor) -> tuple[Tensor, Tensor]: ...
    def tokens_after(self, ids: Tensor, n: int) -> Tensor: ...


@dataclass(frozen=True)
class KNNRetrieved:
    """A `protocols.Retrieved`, with the unperturbed neighbours that it came from."""

    neighbors: Neighbors
    clean: Interpolation
    perturbed: Interpolation
    states: Tensor

    @property
    def nearest_keys(self) -> Tensor:
        return self.neighbors.ids[:, 0]


@dataclass(frozen=True)
class KNNRetriever:
    """A `protocols.Retriever` that searches, gates, discounts and interpolates. A state is a `GateState`."""

    store: Store
    settings: Retrieval

    def first_states(self, sources: Sequence[Sequence[int]]) -> Tensor:
        # A small store's own sentences lie far apart, so the distance limit that they show is too wide.
        for_size = _NOVELTY_PENALTY_OF_ONE_PAIR / math.sqrt(max(self.store.pair_count, 1))
        penalty = torch.from_numpy(self.store.vocabulary.novelty_penalty(sources) + for_size)[:, None]
        return GateState(0 * penalty, 0 * penalty, penalty).packed()

    @torch.inference_mode()
    def __call__(
        self, queries: Queries, log_probs: LogProbs, rows: Tensor, states: Tensor, draws: Draws, chain: bool
    ) -> KNNRetrieved:
        settings, store = self.settings, self.store
        lookup = Lookup(store.search, settings.k, queries, rows, draws)
        perturbed = settings.perturbation(lookup) if settings.perturbation else None
        nearest = lookup.neighbors(max(settings.k, GATE_NEIGHBORS))

        def judged(neighbors: Neighbors) -> tuple[Tensor, Tensor]:
            """The model's log-probability of each neighbour's token, and how much of its vote counts."""
            if not settings.keeps_meaning:
                now = log_probs.at(rows, neighbors.tokens)
                return now, now > BANNED  # so that a forced token keeps probability 1
            predictions, then = store.predictions_at(neighbors.ids)
            tokens = torch.stack([neighbors.tokens, predictions], 2)
            now = log_probs.at(rows, tokens.flatten(1)).view_as(then)
            return now[..., 0], discount(then, now, neighbors.tokens == store.end_token)

        # Only unperturbed neighbours set the weight: noise inflates distances, which would close the gate.
        (at_nearest, trust), best = judged(nearest), log_probs.highest()[rows]
        gate, state = store.calibration.gate(nearest, at_nearest, best, GateState.of(states), chain)
        gate = gate.overridden(settings.weight, settings.temperature)
        if settings.gate:
            gate = settings.gate(gate, nearest, at_nearest)

        def mix(neighbors: Neighbors, at_neighbors: Tensor, trust: Tensor) -> Interpolation:
            votes = gate.votes(neighbors.distances, at_neighbors)
            return Interpolation(neighbors.tokens, votes, gate.weight, trust, settings.uniquify)

        neighbors = nearest.nearest(settings.k)
        clean = mix(neighbors, at_nearest[:, : settings.k], trust[:, : settings.k])
        noisy = clean if perturbed is None else mix(perturbed, *judged(perturbed))
        return KNNRetrieved(neighbors, clean, noisy, state.packed())

    def nearer(self, states: np.ndarray, others: np.ndarray) -> np.ndarray:
        one, other = GateState.of(states), GateState.of(others)
        is_further = one.total_log_distance * other.steps > other.total_log_distance * one.steps
        return np.where(is_further, others, states)

    def continuation(self, retrieved: Any, beam: int, token: int, length: int) -> list[int]:
        _, tokens, ids = retrieved.neighbors.rows(beam)
        following = self.store.tokens_after(ids[(tokens == token) & (ids >= 0)][:1], length + 1)[:, 1:]
        return following[following >= 0].tolist()
