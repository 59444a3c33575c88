"""A self-attention cache that keeps each token once, however many beams descend from it."""

from typing import Any

import numpy as np
from torch import Tensor
from transformers.cache_utils import DynamicLayer

from hf_knn_diverse.models.kernels import with_rows
from hf_knn_diverse.models.pooled import Pooled


class Tree:
    """The node of each row's tokens, (rows, positions). Nodes that no row leads to are used again."""

    def __init__(self, rows: int, positions: int) -> None:
        self.capacity = rows * positions
        self.nodes = np.arange(self.capacity).reshape(rows, positions)

    def branch(self, parents: np.ndarray, added: int = 1) -> None:
        """Row i becomes row `parents[i]`, and so many new nodes."""
        inherited, count = self.nodes[parents], added * len(parents)
        in_use = np.zeros(self.capacity + count, bool)
        in_use[inherited] = True
        new = np.flatnonzero(~in_use)[:count]
        self.capacity = max(self.capacity, new[-1] + 1)
        self.nodes = np.hstack([inherited, new.reshape(-1, added)])


class TreeLayer(DynamicLayer):
    """One layer's keys and values, by node."""

    keys: Any
    values: Any

    def __init__(self, filled: DynamicLayer, tree: Tree) -> None:
        super().__init__()
        self.__dict__.update(vars(filled))
        self._tree = tree
        self.keys, self.values = Pooled.of(self.keys), Pooled.of(self.values)

    def update(self, key_states: Tensor, value_states: Tensor, *_: Any, **__: Any) -> tuple[Any, Any]:
        self.keys = self._with_new_nodes(self.keys.pool, key_states)
        self.values = self._with_new_nodes(self.values.pool, value_states)
        return self.keys, self.values

    def _with_new_nodes(self, pool: np.ndarray, states: Tensor) -> Pooled:
        pool = with_rows(pool, self._tree.capacity)
        pool[self._tree.nodes[:, -1]] = states.numpy()[:, :, 0]
        return Pooled(pool, self._tree.nodes)
