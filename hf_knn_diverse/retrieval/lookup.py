"""One step's access to the store, as a perturbation sees it."""

from collections.abc import Callable

from torch import Tensor

from hf_knn_diverse.draws import Draws
from hf_knn_diverse.kernels.transfers import to_device
from hf_knn_diverse.protocols import Queries
from hf_knn_diverse.retrieval.neighbors import Neighbors

Search = Callable[[Tensor, int], Neighbors]


class Lookup:
    """Every tensor here has one row per beam. Beams with the same prefix share their unperturbed search."""

    def __init__(self, search: Search, k: int, queries: Queries, rows: Tensor, draws: Draws) -> None:
        self.k, self._search, self._queries, self._rows, self._draws = k, search, queries, rows, draws
        self._found: Neighbors | None = None

    @property
    def queries(self) -> Tensor:
        """The decoder states, (beams, width)."""
        return self._queries.vectors[self._rows].float()

    def neighbors(self, k: int) -> Neighbors:
        """The k nearest neighbours of the unperturbed queries."""
        if self._found is None or self._found.ids.shape[1] < k:
            self._found = Neighbors(*self._queries.mapped(k, lambda vectors: self._search(vectors, k)))
        return self._found.nearest(k).rows(self._rows)

    def search(self, queries: Tensor) -> Neighbors:
        """The `self.k` nearest neighbours of other queries."""
        return self._search(queries, self.k)

    def uniform(self, columns: int) -> Tensor:
        """Seeded draws from [0, 1), (beams, columns)."""
        return to_device(self._draws.uniform(columns), self._rows.device)

    def normal(self, columns: int) -> Tensor:
        """Seeded standard normal draws, (beams, columns)."""
        return to_device(self._draws.normal(columns), self._rows.device)
