"""Spread search: one beam, whose members are picked at every step to be likely and unlike each other.

The beam starts narrow and widens, since a late fork costs the model few steps. Finished hypotheses wait in it
and keep competing, and the search ends when all have finished. The list is chosen from all that ever did.
docs/spread-search.md has the formulas.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hf_knn_diverse.kernels.compiling import kernel
from hf_knn_diverse.search.beams import GAP, Beams, Hypothesis, Options, counted_length, top_columns
from hf_knn_diverse.search.loop import MOST_ENDS_IN_A_SHORTLIST, Strategy
from hf_knn_diverse.search.step import Step
from hf_knn_diverse.search.strategies.ngram_distance import distances_with, gram_sets
from hf_knn_diverse.search.strategies.spread_list import FinishedHypotheses

_FEWEST_OPTIONS = 8  # for a greedy beam: placeholders may rule out the likeliest tokens
_MOST_OPTIONS = 16
_CONTENDERS_PER_BEAM = 4
_LEAST_WIDTH = 6
_WIDENING = 1.2  # source lengths, until the beam is full
_COST_OF_CLOSENESS = 12.0  # nats per token, for each squared unit of missing distance


class Diversity(NamedTuple):
    """What the `diversity` setting stands for."""

    distance: float  # wanted between two candidates; 0.36 is about that of plain beam search
    strength: float  # of every cost and reward other than likelihood
    first_share: float  # of the beam, at the first step
    plain_share: float  # of the beam, picked by likelihood alone

    @classmethod
    def at(cls, level: float) -> Diversity:
        anchors = {0: cls(0.36, 0, 0.2, 0.11), 0.5: cls(0.58, 1, 0.2, 0.11), 1: cls(0.9, 2, 0.7, 0)}
        return cls(
            *(float(np.interp(level, [*anchors], each)) for each in zip(*anchors.values(), strict=True))
        )


class SpreadSearch(Strategy):
    shortlist_size: int

    def __init__(
        self,
        source_lengths: Sequence[int],
        n: int,
        beams: int,
        diversity: float,
        end_ids: Sequence[int],
        decode: Callable[[list[int]], str],
        length_penalty: float = 1.0,
    ) -> None:
        self._length_penalty = length_penalty
        self._source_lengths = source_lengths
        self._n, self._beams, self._diversity = n, beams, Diversity.at(diversity)
        self._end_ids = np.array(end_ids)
        self.shortlist_size = int(np.clip(beams, _FEWEST_OPTIONS, _MOST_OPTIONS)) + min(
            len(end_ids), MOST_ENDS_IN_A_SHORTLIST
        )
        self._finished = [FinishedHypotheses(length, decode, length_penalty) for length in source_lengths]
        self._unrepeated = np.zeros((len(source_lengths), beams), np.float32)  # those that are no repeats

    def start(self) -> Beams:
        beams = Beams.start(len(self._finished), self._beams)
        beams.scores[:, 1:] = -np.inf
        return beams.without(np.isinf(beams.scores))

    def advance(self, step: Step) -> Beams:
        options = step.shortlist(self.shortlist_size, perturb_first=False)
        wait = (_waiting(step.beams), 0)  # the only option of a finished beam
        options.tokens[wait], options.scores[wait], options.log_probs[wait] = GAP, 0, 0

        beams = self._no_further_than_greedy(step)
        contenders = beams.extended(options, *self._contenders(beams, options))
        last = contenders.tokens[..., -1]
        ending = np.isin(last, self._end_ids) & contenders.alive
        for sentence, contender in np.argwhere(ending).tolist():
            hypothesis = contenders.hypothesis(sentence, contender, truncated=False)
            if not self._finished[beams.sentences[sentence]].add(hypothesis, is_greedy=not contender):
                contenders.scores[sentence, contender] = -np.inf
        contenders = contenders.without(ending | (last == GAP))
        picked = contenders if self._beams == 1 else self._picked(contenders, beams)
        return picked.of_unfinished_sentences()

    def cut_off(self, beams: Beams, stopped: np.ndarray) -> None:
        for sentence, beam in np.argwhere(stopped).tolist():
            hypothesis = beams.hypothesis(sentence, beam, truncated=True)
            self._finished[beams.sentences[sentence]].add(hypothesis, is_greedy=not beam)

    def hypotheses(self) -> list[list[Hypothesis]]:
        return [
            each.chosen_first(self._n, self._diversity.strength, self._diversity.distance)
            for each in self._finished
        ]

    def _no_further_than_greedy(self, step: Step) -> Beams:
        """The beams, with none counting as further from the store than greedy search's.

        One that strayed would close the gate, and outscore the others on the model's unmixed confidence.
        """
        beams, states = step.beams, step.beams.retrieval_states
        if not step.retriever:
            return beams
        if not beams.length:
            self._greedy_states = states[:, :1].copy()
        going = beams.alive[:, 0]
        self._greedy_states[beams.sentences[going]] = states[going, :1]
        nearer = step.retriever.nearer(states, self._greedy_states[beams.sentences])
        return replace(beams, retrieval_states=nearer)

    def _contenders(self, beams: Beams, options: Options) -> tuple[np.ndarray, np.ndarray]:
        """Parents and columns: each beam's best option, the first beam's first, and the best of the rest."""
        count = self._beams
        best = options.scores.argmax(2)
        parents = np.broadcast_to(np.arange(count), best.shape)
        if count == 1:
            return parents, best
        means = (beams.scores[..., None] + options.scores) / (self._unrepeated[beams.sentences, :, None] + 1)
        np.put_along_axis(means, best[..., None], np.nan, 2)  # sorts after everything
        more = min(_CONTENDERS_PER_BEAM - 1, means.shape[2] - 1) * count
        more_parents, more_columns = np.divmod(
            top_columns(means.reshape(len(best), -1), more), means.shape[2]
        )
        return np.hstack([parents, more_parents]), np.hstack([best, more_columns])

    def _picked(self, contenders: Beams, last: Beams) -> Beams:
        picks = np.full(last.alive.shape, -1)
        waiting = _waiting(last)
        unspread = 2 + int(self._diversity.plain_share * self._beams)  # from greedy search's path on
        first_width = min(max(round(self._diversity.first_share * self._beams), _LEAST_WIDTH), self._beams)
        for sentence in np.flatnonzero(last.alive.any(1)).tolist():
            number = last.sentences[sentence]
            source_length = self._source_lengths[number]
            progress = 1 if waiting[sentence].any() else last.length / (_WIDENING * source_length)
            width = math.ceil(first_width + (self._beams - first_width) * progress)
            picked, unrepeated = _pick(
                contenders.tokens[sentence],
                contenders.scores[sentence],
                source_length,
                min(width, self._beams),
                unspread,
                self._diversity.strength,
                self._diversity.distance,
                self._length_penalty,
            )
            picks[sentence, : len(picked)], self._unrepeated[number, : len(picked)] = picked, unrepeated
        beams = contenders.selected(picks)
        return replace(beams, scores=np.where(picks < 0, -np.inf, beams.scores)).without(picks < 0)


def _waiting(beams: Beams) -> np.ndarray:
    return np.isfinite(beams.scores) & ~beams.alive


@kernel
def _pick(
    sequences: np.ndarray,
    totals: np.ndarray,
    source_length: int,
    width: int,
    unspread: int,
    strength: float,
    wanted: float,
    length_penalty: float,
) -> tuple[np.ndarray, np.ndarray]:
    """Up to `width` of one sentence's contenders, the first one first, and their unrepeated tokens."""
    sets, sizes, unrepeated = gram_sets(sequences)
    means = totals.astype(np.float64)
    for i, length in enumerate((sequences != GAP).sum(1)):
        means[i] /= counted_length(unrepeated[i], length, source_length) ** length_penalty
    picks = np.zeros(width, np.int64)
    total_distance = np.zeros(len(totals))
    for slot in range(width):
        if slot:
            shortfall = np.maximum(wanted - total_distance / slot, 0)
            cost = strength * _COST_OF_CLOSENESS * shortfall**2 * (slot >= unspread)  # in nats per token
            picks[slot] = (means - cost).argmax()
            if means[picks[slot]] == -np.inf:
                return picks[:slot], unrepeated[picks[:slot]]
        means[picks[slot]] = -np.inf
        there, back = distances_with(picks[slot], sets, sizes)
        total_distance += np.minimum(there, back)  # the lesser, so that rambling on gains no distance
    return picks, unrepeated[picks]
