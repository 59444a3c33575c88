"""What a search needs of a model and of a store.

`engines` implements the first half and `retrieval` the second, so neither knows the other or the search.
A *row* is one distinct prefix. Beams with the same prefix share a row.
"""

from collections.abc import Callable, Hashable, Sequence
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from hf_knn_diverse.draws import Draws


class LogProbs(Protocol):
    """The model's next-token log-probabilities, for each row."""

    @property
    def device(self) -> torch.device: ...

    def at(self, rows: Tensor, tokens: Tensor) -> Tensor:
        """For each i, the log-probabilities of `tokens[i]` in row `rows[i]`."""

    def top_tokens(self, size: int) -> Tensor:
        """The `size` likeliest tokens of each row, in any order."""

    def highest(self) -> Tensor:
        """The highest log-probability of each row."""

    def dense(self) -> Tensor:
        """All log-probabilities, (rows, vocabulary)."""


class Queries:
    """The decoder states that a store is searched with, (rows, width)."""

    def __init__(self, vectors: Tensor) -> None:
        self.vectors = vectors

    def mapped(self, name: Hashable, function: Callable[[Tensor], Sequence[Tensor]]) -> Sequence[Tensor]:
        """The results of a function that treats each row alone. An engine may remember them under `name`."""
        return function(self.vectors)


class Engine(Protocol):
    """A model that has read a batch's prompts, and then takes one token at a time."""

    queries: Queries

    @property
    def can_run_chains(self) -> bool:
        """Whether `advance_chain` works."""

    def logits(self) -> Tensor:
        """The next-token logits, (rows, vocabulary). `log_probs` may overwrite them."""

    def log_probs(self, shortlist_size: int | None) -> LogProbs:
        """The step's distribution. With a size, no more than that many top tokens will be asked for."""

    def advance(self, rows: np.ndarray, tokens: np.ndarray) -> np.ndarray:
        """Extend each of `rows` by its token, drop all other rows, and return the rows of the results."""

    def advance_chain(self, row: int, tokens: list[int]) -> None:
        """Extend one row by several tokens in one pass. The prefix that ends in token i becomes row i."""


class Mixture(Protocol):
    """Each beam's interpolation of the model's distribution with that of its neighbours."""

    tokens: Tensor  # (beams, k), those that the neighbours vote for

    def log_probs(self, tokens: Tensor, model_log_probs: Tensor) -> Tensor:
        """The interpolated log-probabilities of any tokens, given the model's for the same tokens."""

    def dense(self, model_log_probs: Tensor) -> Tensor:
        """The interpolated log-probabilities of the whole vocabulary, which overwrite the model's."""


class Retrieved(Protocol):
    """One step's retrieval, with a row for each beam. Without a perturbation, `perturbed` is `clean`."""

    @property
    def clean(self) -> Mixture: ...
    @property
    def perturbed(self) -> Mixture: ...
    @property
    def states(self) -> Tensor: ...
    @property
    def nearest_keys(self) -> Tensor: ...


class Retriever(Protocol):
    """A store with the settings of retrieval. A beam carries its *state* from one step to the next."""

    def first_states(self, sources: Sequence[Sequence[int]]) -> Tensor:
        """The state of each tokenised source before its first step, (sources, any width)."""

    def __call__(
        self, queries: Queries, log_probs: LogProbs, rows: Tensor, states: Tensor, draws: Draws, chain: bool
    ) -> Retrieved:
        """Retrieve for the beams at `rows`. In a `chain`, they are consecutive steps of one sentence."""

    def nearer(self, states: np.ndarray, others: np.ndarray) -> np.ndarray:
        """Of each two states, the one whose beam has stayed nearer to the store."""

    def continuation(self, retrieved: Retrieved, beam: int, token: int, length: int) -> list[int]:
        """The stored tokens that follow the beam's nearest neighbour among those that voted for `token`."""
