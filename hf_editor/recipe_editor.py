"""What a recipe provides: three heads, and the way to train them."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np
from torch import Tensor, nn

from .layers_editor import Decoder
from .sequences_editor import Sequences


class Reposition(NamedTuple):
    positions: np.ndarray  # (batch, length)
    log_probs: np.ndarray  # (batch, length), of the choice made for each slot
    moved: Sequences
    states: Tensor  # (batch, moved length, width), for the placeholder head


class Recipe(nn.Module, ABC):
    @abstractmethod
    def reposition(self, decoder: Decoder, sequences: Sequences, hard_constraints: bool) -> Reposition:
        """Move and delete tokens. BOS and EOS stay, and so do hard constraints."""

    @abstractmethod
    def placeholders(self, moved: Sequences, states: Tensor, eos_penalty: float) -> np.ndarray:
        """(batch, length - 1): how many placeholders each gap gets."""

    @abstractmethod
    def tokens(self, decoder: Decoder, sequences: Sequences) -> np.ndarray:
        """A token for each placeholder, in reading order. PAD leaves it empty."""

    @abstractmethod
    def loss(
        self, decoder: Decoder, reference: Sequences, draft: Sequences, rng: np.random.Generator
    ) -> Tensor:
        """Noise, roll-in, oracle and the sum of the heads' losses. A row of `draft` may be empty."""
