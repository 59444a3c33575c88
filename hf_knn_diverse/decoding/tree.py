"""A self-attention cache that keeps each token once, however many beams descend from it."""

from typing import Any

import numpy as np
from torch import Tensor
from transformers.cache_utils import DynamicLayer

from hf_knn_diverse.models.attention import Pooled


class Tree:
    """The node of each row's tokens, (rows, positions). Nodes that no row leads to are used again."""

    def __init__(self, rows: int, positions: int) -> None:
        self.capacity = rows * positions
        self.nodes = np.arange(self.capacity).reshape(rows, positions)

    def branch(self, parents: np.ndarray) -> None:
        """Row i becomes row `parents[i]`, and one new node."""
        inherited = self.nodes[parents]
        in_use = np.zeros(self.capacity + len(parents), bool)
        in_use[inherited] = True
        new = np.flatnonzero(~in_use)[: len(parents)]
        if new[-1] >= self.capacity:
            self.capacity = 2 * len(in_use)
        self.nodes = np.column_stack([inherited, new])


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
        if len(pool) < self._tree.capacity:
            filled, pool = pool, np.empty((self._tree.capacity, *pool.shape[1:]), pool.dtype)
            pool[: len(filled)] = filled
        pool[self._tree.nodes[:, -1]] = states.numpy()[:, :, 0]
        return Pooled(pool, self._tree.nodes)
