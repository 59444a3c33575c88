"""The next-token distribution of every live beam, and the few options in it that can win."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from hf_knn_diverse.draws import Draws
from hf_knn_diverse.kernels.top_k import largest
from hf_knn_diverse.kernels.transfers import to_device, to_host
from hf_knn_diverse.protocols import LogProbs, Queries, Retrieved, Retriever
from hf_knn_diverse.search.beams import Beams, Options

_FIRST_NUCLEUS_SIZE = 64


class Constraint(Protocol):
    """An automaton over tokens, whose states are numbers. Sentence i of a batch starts in state i."""

    def needed_tokens(self, states: np.ndarray) -> np.ndarray:
        """A row of tokens for each state, which must be among its options. The first keeps a beam alive."""

    def restrict(self, options: Options, beams: Beams) -> Options:
        """The options with their new states. A forbidden one scores -inf."""

    def states_along(self, state: int, tokens: list[int]) -> list[int]:
        """`state`, and the state after each of the tokens until one is forbidden."""


class Step:
    """`log_probs` is the model's, one row per prefix. `rows` gives the row of each live beam."""

    def __init__(
        self,
        beams: Beams,
        log_probs: LogProbs,
        generators: Sequence[np.random.Generator],
        constraint: Constraint | None = None,
    ) -> None:
        self.beams, self.log_probs, self.constraint = beams, log_probs, constraint
        self.rows = to_device(beams.rows[beams.alive], log_probs.device)
        self.draws = Draws([generators[number] for number in beams.sentences.tolist()], beams.alive.sum(1))
        self.retriever: Retriever | None = None
        self.retrieved: Retrieved | None = None
        self.nearest_keys: dict[int, int] = {}  # of each sentence's first beam, if that is alive
        self._waiting: list[Tensor] = []  # what retrieval has left on the device

    def retrieve(self, retriever: Retriever, queries: Queries, chain: bool) -> None:
        """Mix in the store. The beams' new states and `nearest_keys` arrive with the next `to_host`."""
        beams = self.beams
        states = to_device(beams.retrieval_states[beams.alive], self.rows.device)
        retrieved = retriever(queries, self.log_probs, self.rows, states, self.draws, chain)
        self.retriever, self.retrieved = retriever, retrieved
        self.beams = replace(beams, retrieval_states=np.zeros_like(beams.retrieval_states))
        self._waiting = [retrieved.states, retrieved.nearest_keys]

    def to_host(self, *tensors: Tensor) -> list[np.ndarray]:
        """A step's one transfer from the device."""
        arrays, beams = to_host([*tensors, *self._waiting]), self.beams
        if self._waiting:
            beams.retrieval_states[beams.alive], keys = arrays[-2:]
            firsts = keys[beams.alive.nonzero()[1] == 0].tolist()
            self.nearest_keys = dict(zip(beams.sentences[beams.alive[:, 0]].tolist(), firsts, strict=True))
            self._waiting = []
        return arrays[: len(tensors)]

    def shortlist(self, size: int, perturb_first: bool = True) -> Options:
        """Options that include each beam's `size` best: only the model's best and the neighbours can be."""
        tokens = [self.log_probs.top_tokens(size)[self.rows]]
        if self.retrieved:
            tokens += [mixture.tokens for mixture in {self.retrieved.clean, self.retrieved.perturbed}]
        return self._options(tokens, perturb_first)

    def nucleus(self, mass: float, temperature: float) -> Options:
        """Options that include each beam's likeliest tokens, up to a total probability of `mass`."""
        log_probs, log_totals = self.dense(), None
        if temperature != 1:
            log_totals = log_probs.div_(temperature).logsumexp(1, keepdim=True)
            log_probs -= log_totals
        size = _FIRST_NUCLEUS_SIZE
        while True:
            tokens = largest(log_probs, size)
            if size >= log_probs.shape[1] or log_probs.gather(1, tokens).exp().sum(1).min() >= mass:
                options = self._options([tokens])
                if log_totals is None:
                    return options
                return replace(
                    options,
                    scores=options.scores / temperature
                    - per_beam(self.to_host(log_totals)[0], self.beams.alive, 0),
                )
            size *= 8

    def dense(self) -> Tensor:
        """The scores of all tokens, (live beams, vocabulary)."""
        log_probs = self.log_probs.dense()[self.rows]
        return self.retrieved.perturbed.dense(log_probs) if self.retrieved else log_probs

    def _options(self, token_lists: list[Tensor], perturb_first: bool = True) -> Options:
        alive = self.beams.alive
        if self.constraint:
            needed = self.constraint.needed_tokens(self.beams.states[alive])
            token_lists = [*token_lists, to_device(needed, self.rows.device)]
        tokens = torch.cat(token_lists, 1).sort(1).values
        scores = log_probs = self.log_probs.at(self.rows, tokens)
        if retrieved := self.retrieved:
            from_model = log_probs
            scores = log_probs = retrieved.clean.log_probs(tokens, from_model)
            if retrieved.perturbed is not retrieved.clean:
                scores = retrieved.perturbed.log_probs(tokens, from_model)
                steady = to_device((alive.nonzero()[1] == 0) & (not perturb_first), scores.device)
                scores = torch.where(steady[:, None], log_probs, scores)
        scores[:, 1:].masked_fill_(tokens[:, 1:] == tokens[:, :-1], -torch.inf)
        on_host = self.to_host(tokens, scores, log_probs)
        options = Options(
            tokens=per_beam(on_host[0], alive, 0),
            scores=per_beam(on_host[1], alive, -np.inf),
            log_probs=per_beam(on_host[2], alive, -np.inf),
            states=np.repeat(self.beams.states[..., None], tokens.shape[1], 2),
        )
        return self.constraint.restrict(options, self.beams) if self.constraint else options


def per_beam(values: np.ndarray, alive: np.ndarray, void: float) -> np.ndarray:
    """Rows for the live beams, laid out as (sentences, beams, columns)."""
    laid_out = np.full((*alive.shape, values.shape[1]), void, values.dtype)
    laid_out[alive] = values
    return laid_out
