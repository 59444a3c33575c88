"""The result of a store's search."""

from typing import NamedTuple

import torch
from torch import Tensor


class Neighbors(NamedTuple):
    """Each is (queries, k), nearest first. A missing neighbour has distance inf, token 0 and id -1."""

    distances: Tensor  # squared L2
    tokens: Tensor
    ids: Tensor

    def rows(self, index: Tensor | int) -> Neighbors:
        return Neighbors(self.distances[index], self.tokens[index], self.ids[index])

    def without(self, unwanted: Tensor) -> Neighbors:
        """The unwanted ones become missing, and go last."""
        unwanted = unwanted.to(self.ids.device)
        distances = self.distances.masked_fill(unwanted, torch.inf)
        marked = Neighbors(distances, self.tokens, self.ids.masked_fill(unwanted, -1))
        return marked.gather(distances.argsort(dim=1, stable=True))

    def nearest(self, k: int) -> Neighbors:
        return Neighbors(self.distances[:, :k], self.tokens[:, :k], self.ids[:, :k])

    def gather(self, columns: Tensor) -> Neighbors:
        return Neighbors(*(field.gather(1, columns) for field in self))
