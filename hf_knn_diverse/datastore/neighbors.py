"""The result of a search."""

from dataclasses import dataclass

from torch import Tensor


@dataclass(frozen=True)
class Neighbors:
    """Each is (queries, k), nearest first. A missing neighbour has distance inf, token 0 and id -1."""

    distances: Tensor  # squared L2
    tokens: Tensor
    ids: Tensor

    def rows(self, index: Tensor | slice) -> "Neighbors":
        return Neighbors(self.distances[index], self.tokens[index], self.ids[index])

    def nearest(self, k: int) -> "Neighbors":
        return Neighbors(self.distances[:, :k], self.tokens[:, :k], self.ids[:, :k])

    def gather(self, columns: Tensor) -> "Neighbors":
        return Neighbors(*(field.gather(1, columns) for field in (self.distances, self.tokens, self.ids)))
