"""From decoder states to interpolated distributions."""

from dataclasses import dataclass

from torch import Tensor

from hf_knn_diverse.datastore import Datastore
from hf_knn_diverse.datastore.calibration import GATE_NEIGHBORS, votes_of
from hf_knn_diverse.datastore.neighbors import Neighbors
from hf_knn_diverse.retrieval.draws import Draws
from hf_knn_diverse.retrieval.interpolation import Mixture
from hf_knn_diverse.retrieval.lookup import Lookup
from hf_knn_diverse.settings import Retrieval


@dataclass(frozen=True)
class Retrieved:
    """Each has one row per beam. `perturbed` is `clean` itself when there is no perturbation."""

    neighbors: Neighbors
    clean: Mixture
    perturbed: Mixture


@dataclass(frozen=True)
class Retriever:
    store: Datastore
    settings: Retrieval

    def __call__(self, queries: Tensor, log_probs: Tensor, rows: Tensor, draws: Draws) -> Retrieved:
        """`queries` and the model's `log_probs` have one row per prefix. `rows` gives each beam's."""
        settings = self.settings
        lookup = Lookup(self.store.search, settings.k, queries, rows, draws)
        perturbed = settings.perturbation(lookup) if settings.perturbation else None
        nearest = lookup.neighbors(max(settings.k, GATE_NEIGHBORS))

        def model_log_probs(neighbors: Neighbors) -> Tensor:
            return log_probs[rows[:, None], neighbors.tokens]

        # Only unperturbed neighbours set the weight: noise inflates distances, which would close the gate.
        gate = self.store.calibration.gate(nearest, model_log_probs(nearest), log_probs.amax(1)[rows])
        gate = gate.overridden(settings.weight, settings.temperature)

        def mix(neighbors: Neighbors) -> Mixture:
            at_neighbors = model_log_probs(neighbors)
            votes = votes_of(neighbors.distances, at_neighbors, gate)
            return Mixture(neighbors.tokens, votes, gate.weight, at_neighbors > _BANNED, settings.uniquify)

        neighbors = nearest.nearest(settings.k)
        clean = mix(neighbors)
        return Retrieved(neighbors, clean, clean if perturbed is None else mix(perturbed))


_BANNED = -1e30  # some processors ban with the lowest float instead of -inf
