"""What a recipe provides: three heads, and the way to train them."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from .layers_editor import Decoder
from .layout_editor import to_numpy
from .sequences_editor import FIRST_WORD, Sequences


class Rules(NamedTuple):
    """Of one round. The config explains the numbers."""

    hard_constraints: bool
    gloss_bias: float
    eos_penalty: float
    blank_penalty: float
    may_double: bool = True  # whether a token may be inserted beside its own copy


class Reposition(NamedTuple):
    positions: np.ndarray  # (batch, length)
    log_probs: np.ndarray  # (batch, length), of the choice made for each slot
    moved: Sequences
    states: Tensor  # (batch, moved length, width), for the placeholder head


class Recipe(nn.Module, ABC):
    @abstractmethod
    def reposition(self, decoder: Decoder, sequences: Sequences, rules: Rules) -> Reposition:
        """Move and delete tokens. BOS and EOS stay, and so do hard constraints."""

    @abstractmethod
    def placeholders(self, moved: Sequences, states: Tensor, rules: Rules) -> np.ndarray:
        """(batch, length - 1): how many placeholders each gap gets."""

    @abstractmethod
    def tokens(self, decoder: Decoder, sequences: Sequences, rules: Rules) -> np.ndarray:
        """A token for each placeholder, in reading order. PAD leaves it empty."""

    @abstractmethod
    def staying(self, decoder: Decoder, sequences: Sequences) -> tuple[Tensor, Tensor]:
        """The log-probability that each token stays, and the logits of each gap's placeholders."""

    def approval(self, decoder: Decoder, sequences: Sequences) -> np.ndarray:
        """By row: the log-probability that nothing is deleted or inserted, for each of its gaps."""
        stays, counts = self.staying(decoder, sequences)
        tokens = np.where(sequences.is_text, to_numpy(stays), 0)
        gaps = to_numpy(counts.log_softmax(2)[..., 0]) * sequences.is_gap
        return (tokens.sum(1) + gaps.sum(1)) / (sequences.lengths - 1)

    @abstractmethod
    def loss(
        self, decoder: Decoder, reference: Sequences, draft: Sequences, rng: np.random.Generator
    ) -> Tensor:
        """Noise, roll-in, oracle and the sum of the heads' losses. A row of `draft` may be empty."""


def best_words(logits: Tensor) -> tuple[np.ndarray, np.ndarray]:
    """Each row's likeliest word, and its logit."""
    if logits.is_cpu and logits.dtype == torch.float32:  # NumPy's search is several times faster
        values = to_numpy(logits)
        words = values[:, FIRST_WORD:].argmax(1) + FIRST_WORD
        return words, values[np.arange(len(words)), words]
    scores, places = logits[:, FIRST_WORD:].max(1)
    return places.cpu().numpy() + FIRST_WORD, to_numpy(scores)
