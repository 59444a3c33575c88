"""What both engines share: their input, one row for each distinct prefix, and dense log-probabilities."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from hf_knn_diverse.kernels.top_k import largest
from hf_knn_diverse.protocols import LogProbs

_MOST_TOKENS = 2**32


@dataclass(frozen=True)
class Prompts:
    """A batch's input, with a row for each sentence. Without `encoder_states`, an engine runs the encoder."""

    ids: Tensor  # what the decoder starts from, padded on the left
    mask: Tensor | None = None
    encoder_ids: Tensor | None = None
    encoder_mask: Tensor | None = None
    encoder_states: Tensor | None = None


class BaseEngine(ABC):
    def advance(self, rows: np.ndarray, tokens: np.ndarray) -> np.ndarray:
        _, firsts, prefixes = np.unique(rows * _MOST_TOKENS + tokens, return_index=True, return_inverse=True)
        distinct = np.sort(firsts)
        return self._extend(rows[distinct], tokens[distinct])[distinct.searchsorted(firsts)[prefixes]]

    def log_probs(self, shortlist_size: int | None) -> LogProbs:
        logits = self.logits()
        return DenseLogProbs(torch.log_softmax(logits, 1, out=logits))

    @abstractmethod
    def logits(self) -> Tensor: ...

    @abstractmethod
    def _extend(self, parents: np.ndarray, tokens: np.ndarray) -> np.ndarray:
        """`advance` for prefixes that are distinct, in the order of their beams."""


class DenseLogProbs:
    """`LogProbs` from a (rows, vocabulary) tensor."""

    def __init__(self, log_probs: Tensor) -> None:
        self._log_probs, self.device = log_probs, log_probs.device

    def at(self, rows: Tensor, tokens: Tensor) -> Tensor:
        return self._log_probs[rows[:, None], tokens]

    def top_tokens(self, size: int) -> Tensor:
        return largest(self._log_probs, size)

    def highest(self) -> Tensor:
        return self._log_probs.amax(1)

    def dense(self) -> Tensor:
        return self._log_probs
