"""A model run one token at a time, with one row for each distinct prefix."""

from abc import ABC, abstractmethod
from typing import Self

import numpy as np
from torch import Tensor

from hf_knn_diverse.models.distribution import Distribution
from hf_knn_diverse.models.precedents import Precedents

_MOST_TOKENS = 2**32


class Stepper(ABC):
    """Entering it makes the first step. After each, `ids` and `queries` hold one row per prefix."""

    ids: Tensor
    queries: Tensor
    precedents: Precedents | None = None

    @abstractmethod
    def __enter__(self) -> Self: ...

    @abstractmethod
    def __exit__(self, *_: object) -> None: ...

    @abstractmethod
    def log_probs(self, shortlist_size: int | None) -> Distribution:
        """Once in a step. The size is the most of a row's best tokens that will be asked for, if known."""

    def advance(self, rows: np.ndarray, tokens: np.ndarray) -> np.ndarray:
        """Extend each of `rows` by its token, drop all others, and return where the new prefixes are."""
        _, firsts, prefixes = np.unique(rows * _MOST_TOKENS + tokens, return_index=True, return_inverse=True)
        distinct = np.sort(firsts)
        return self._extend(rows[distinct], tokens[distinct])[distinct.searchsorted(firsts)[prefixes]]

    @abstractmethod
    def _extend(self, parents: np.ndarray, tokens: np.ndarray) -> np.ndarray:
        """The same, for distinct prefixes, in the order of their beams."""

    @property
    @abstractmethod
    def can_rewind(self) -> bool: ...

    @abstractmethod
    def rewind_and_feed(self, forget: int, tokens: list[int]) -> None:
        """For one unpadded row: drop its last tokens and add others, which each get a row of results."""
