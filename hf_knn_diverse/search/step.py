"""The next-token distribution of every live beam, and the few options in it that can win."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from hf_knn_diverse.draws import Draws
from hf_knn_diverse.kernels.top_k import largest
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
        self.rows = torch.from_numpy(beams.rows[beams.alive]).to(log_probs.device)
        self.draws = Draws([generators[number] for number in beams.sentences.tolist()], beams.alive.sum(1))
        self.retriever: Retriever | None = None
        self.retrieved: Retrieved | None = None

    def retrieve(self, retriever: Retriever, queries: Queries, chain: bool) -> Iterable[tuple[int, int]]:
        """Mix in the store. Returns each sentence whose first beam is alive, with that beam's nearest key."""
        alive = self.beams.alive
        states = torch.from_numpy(self.beams.retrieval_states[alive]).to(self.rows.device)
        retrieved = retriever(queries, self.log_probs, self.rows, states, self.draws, chain)
        self.retriever, self.retrieved = retriever, retrieved
        self.beams = replace(self.beams, retrieval_states=per_beam(retrieved.states, alive, 0))
        keys = retrieved.nearest_keys.cpu().numpy()[alive.nonzero()[1] == 0]
        return zip(self.beams.sentences[alive[:, 0]].tolist(), keys.tolist(), strict=True)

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
                    options, scores=options.scores / temperature - per_beam(log_totals, self.beams.alive, 0)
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
            token_lists = [*token_lists, torch.from_numpy(needed).to(self.rows.device)]
        tokens = torch.cat(token_lists, 1).sort(1).values
        scores = log_probs = self.log_probs.at(self.rows, tokens)
        if retrieved := self.retrieved:
            from_model = log_probs
            scores = log_probs = retrieved.clean.log_probs(tokens, from_model)
            if retrieved.perturbed is not retrieved.clean:
                scores = retrieved.perturbed.log_probs(tokens, from_model)
                steady = torch.from_numpy((alive.nonzero()[1] == 0) & (not perturb_first)).to(scores.device)
                scores = torch.where(steady[:, None], log_probs, scores)
        scores[:, 1:].masked_fill_(tokens[:, 1:] == tokens[:, :-1], -torch.inf)
        options = Options(
            tokens=per_beam(tokens, alive, 0),
            scores=per_beam(scores, alive, -np.inf),
            log_probs=per_beam(log_probs, alive, -np.inf),
            states=np.repeat(self.beams.states[..., None], tokens.shape[1], 2),
        )
        return self.constraint.restrict(options, self.beams) if self.constraint else options


def per_beam(live: Tensor, alive: np.ndarray, void: float) -> np.ndarray:
    """Rows for the live beams, laid out as (sentences, beams, columns)."""
    values = live.cpu().numpy()
    laid_out = np.full((*alive.shape, values.shape[1]), void, values.dtype)
    laid_out[alive] = values
    return laid_out
