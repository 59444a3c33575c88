"""A model's next-token log-probabilities, one row for each prefix, and the ways that a search reads them."""

from typing import Protocol

import torch
from torch import Tensor

from hf_knn_diverse.models.ranking import largest


class Distribution(Protocol):
    @property
    def device(self) -> torch.device: ...

    def at(self, rows: Tensor, tokens: Tensor) -> Tensor:
        """For each i, the log-probabilities of `tokens[i]` in row `rows[i]`."""
        ...

    def likeliest(self, size: int) -> Tensor:
        """Each row's best tokens, in any order."""
        ...

    def highest(self) -> Tensor:
        """Each row's best log-probability."""
        ...

    def whole(self) -> Tensor:
        """(rows, vocabulary)."""
        ...


class Table:
    """All of it, written out."""

    def __init__(self, log_probs: Tensor) -> None:
        self._log_probs = log_probs
        self.device = log_probs.device

    @classmethod
    def of_logits(cls, logits: Tensor) -> "Table":
        """It overwrites them."""
        return cls(torch.log_softmax(logits, 1, out=logits))

    def at(self, rows: Tensor, tokens: Tensor) -> Tensor:
        return self._log_probs[rows[:, None], tokens]

    def likeliest(self, size: int) -> Tensor:
        return largest(self._log_probs, size)

    def highest(self) -> Tensor:
        return self._log_probs.amax(1)

    def whole(self) -> Tensor:
        return self._log_probs
