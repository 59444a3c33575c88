"""The next-token distribution of every live beam, and the few options in it that can win."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from hf_knn_diverse.decoding.beams import Beams, Options
from hf_knn_diverse.decoding.constraints import PlaceholderConstraint
from hf_knn_diverse.decoding.stepper import Stepper
from hf_knn_diverse.models.distribution import Distribution
from hf_knn_diverse.models.ranking import largest
from hf_knn_diverse.retrieval.draws import Draws
from hf_knn_diverse.retrieval.retriever import Retrieved, Retriever

_FIRST_NUCLEUS_SIZE = 64


class Step:
    """`log_probs` is the model's, one row per prefix. `rows` gives the row of each live beam."""

    def __init__(
        self,
        beams: Beams,
        log_probs: Distribution,
        generators: Sequence[np.random.Generator],
        constraint: PlaceholderConstraint | None = None,
    ) -> None:
        self.beams = beams
        self.log_probs = log_probs
        self.rows = torch.from_numpy(beams.rows[beams.alive]).to(log_probs.device)
        self.draws = Draws([generators[number] for number in beams.sentences.tolist()], beams.alive.sum(1))
        self.retrieved: Retrieved | None = None
        self.constraint = constraint

    def retrieve(self, retriever: Retriever, stepper: Stepper, sources: Sequence[Sequence[int]]) -> None:
        if not retriever.applies_at(stepper.ids.shape[1]):
            return
        alive, device = self.beams.alive, self.rows.device
        trails = torch.from_numpy(self.beams.trails[alive])
        if not trails.any():
            trails = retriever.first_trails(sources)[self.beams.sentences[alive.nonzero()[0]]]
        queries, trails = stepper.queries.to(device), trails.to(device)
        self.retrieved = retriever(queries, self.log_probs, self.rows, trails, self.draws, stepper.precedents)
        self.beams = replace(self.beams, trails=per_beam(self.retrieved.trails, alive, 0))

    def nearest_keys(self) -> Iterable[tuple[int, int]]:
        """The number of each sentence whose first beam is alive, and the id of that beam's nearest key."""
        if not self.retrieved:
            return ()
        sentences, beams = self.beams.alive.nonzero()
        ids = self.retrieved.neighbors.ids[:, 0].cpu().numpy()
        return zip(
            self.beams.sentences[sentences[beams == 0]].tolist(), ids[beams == 0].tolist(), strict=True
        )

    def shortlist(self, size: int, perturb_first: bool = True) -> Options:
        """Options that include each beam's `size` best: only the model's best and the neighbours can be."""
        tokens = [self.log_probs.likeliest(size)[self.rows]]
        if self.retrieved:
            tokens += [mixture.tokens for mixture in {self.retrieved.clean, self.retrieved.perturbed}]
        return self._options(tokens, perturb_first)

    def nucleus(self, mass: float) -> Options:
        """Options that include the most likely tokens of each beam, up to a total probability of `mass`."""
        log_probs = self.over_vocabulary()
        size = _FIRST_NUCLEUS_SIZE
        while True:
            tokens = largest(log_probs, size)
            if size >= log_probs.shape[1] or log_probs.gather(1, tokens).exp().sum(1).min() >= mass:
                return self._options([tokens])
            size *= 8

    def over_vocabulary(self) -> Tensor:
        """The scores of all tokens, (live beams, vocabulary)."""
        log_probs = self.log_probs.whole()[self.rows]
        return self.retrieved.perturbed.over_vocabulary(log_probs) if self.retrieved else log_probs

    def _options(self, token_lists: list[Tensor], perturb_first: bool = True) -> Options:
        alive = self.beams.alive
        if self.constraint:
            needed = self.constraint.needed_tokens(self.beams.states[alive])
            token_lists = [*token_lists, torch.from_numpy(needed).to(self.rows.device)[:, None]]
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
