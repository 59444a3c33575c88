"""From decoder states to interpolated distributions."""

import functools
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from hf_knn_diverse.datastore import Datastore
from hf_knn_diverse.datastore.calibration import new_trails
from hf_knn_diverse.datastore.gate import GATE_NEIGHBORS
from hf_knn_diverse.datastore.neighbors import Neighbors
from hf_knn_diverse.models.distribution import Distribution
from hf_knn_diverse.models.precedents import Precedents
from hf_knn_diverse.retrieval.discount import BANNED, discount
from hf_knn_diverse.retrieval.draws import Draws
from hf_knn_diverse.retrieval.interpolation import Mixture
from hf_knn_diverse.retrieval.lookup import Lookup
from hf_knn_diverse.settings import Retrieval

_WARINESS_OF_ONE_PAIR = 2.0


@dataclass(frozen=True)
class Retrieved:
    """Each has one row per beam. `perturbed` is `clean` itself when there is no perturbation."""

    neighbors: Neighbors
    clean: Mixture
    perturbed: Mixture
    trails: Tensor


@dataclass(frozen=True)
class Retriever:
    store: Datastore
    settings: Retrieval
    chain: bool = False  # the rows are consecutive steps of one sentence, and not beams

    def first_trails(self, sources: Iterable[Sequence[int]]) -> Tensor:
        # A small store's own sentences lie far apart, so the reach that they show is too long.
        for_size = _WARINESS_OF_ONE_PAIR / math.sqrt(max(self.store.pair_count, 1))
        return new_trails(self.store.vocabulary.wariness(sources) + for_size)

    def applies_at(self, decoder_length: int) -> bool:
        return self.settings.weight != 0 and decoder_length >= self.store.calibration.start_length

    @torch.inference_mode()
    def __call__(
        self,
        queries: Tensor,
        log_probs: Distribution,
        rows: Tensor,
        trails: Tensor,
        draws: Draws,
        precedents: Precedents | None = None,
    ) -> Retrieved:
        """`queries` and the model's `log_probs` have one row per prefix. `rows` gives each beam's."""
        settings = self.settings
        following = functools.partial(self._search_by, precedents) if precedents else None
        lookup = Lookup(self.store.search, settings.k, queries, rows, draws, following)
        perturbed = settings.perturbation(lookup) if settings.perturbation else None
        nearest = lookup.neighbors(max(settings.k, GATE_NEIGHBORS))

        def judged(neighbors: Neighbors) -> tuple[Tensor, Tensor]:
            """The model's log-probability of each neighbour's token, and how much of its vote counts."""
            if not settings.keeps_meaning:
                now = log_probs.at(rows, neighbors.tokens)
                return now, now > BANNED  # so that a forced token keeps probability 1
            predictions, then = self.store.predictions_at(neighbors.ids)
            tokens = torch.stack([neighbors.tokens, predictions], 2)
            now = log_probs.at(rows, tokens.flatten(1)).view_as(then)
            return now[..., 0], discount(then, now, neighbors.tokens == self.store.end_token)

        # Only unperturbed neighbours set the weight: noise inflates distances, which would close the gate.
        (at_nearest, trust), best = judged(nearest), log_probs.highest()[rows]
        gate, trails = self.store.calibration.gate(nearest, at_nearest, best, trails, self.chain)
        gate = gate.overridden(settings.weight, settings.temperature)

        def mix(neighbors: Neighbors, at_neighbors: Tensor, trust: Tensor) -> Mixture:
            votes = gate.votes(neighbors.distances, at_neighbors)
            return Mixture(neighbors.tokens, votes, gate.weight, trust, settings.uniquify)

        neighbors = nearest.nearest(settings.k)
        clean = mix(neighbors, at_nearest[:, : settings.k], trust[:, : settings.k])
        noisy = clean if perturbed is None else mix(perturbed, *judged(perturbed))
        return Retrieved(neighbors, clean, noisy, trails)

    def _search_by(self, precedents: Precedents, queries: Tensor, k: int) -> Neighbors:
        def find(rows: np.ndarray) -> list[np.ndarray]:
            return [each.numpy() for each in vars(self.store.search(queries[rows], k)).values()]

        return Neighbors(*map(torch.from_numpy, precedents.shared(k, find)))
