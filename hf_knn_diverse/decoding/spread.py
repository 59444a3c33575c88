"""Spread search: one beam, whose members are picked at every step to be likely and unlike each other.

The beam starts narrow and widens, since a late fork costs the model few steps. Finished hypotheses wait in it
and keep competing, and the search ends when all have finished. The list is chosen from all that ever did.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from hf_knn_diverse.decoding.beams import GAP, Beams, Hypothesis, Options, counted_length, top_columns
from hf_knn_diverse.decoding.dial import Dial
from hf_knn_diverse.decoding.overlaps import gram_sets, shared_with
from hf_knn_diverse.decoding.pool import Pool
from hf_knn_diverse.decoding.step import Step
from hf_knn_diverse.models.kernels import kernel

_FEWEST_OPTIONS = 8  # for a greedy beam: placeholders may rule out the likeliest tokens
_MOST_OPTIONS = 16
_CONTENDERS_PER_BEAM = 4
_LEAST_WIDTH = 6
_WIDENING = 1.2  # source lengths, until the beam is full
_SPRING = 12.0


class SpreadSearch:
    def __init__(
        self,
        source_lengths: Sequence[int],
        n: int,
        beams: int,
        diversity: float,
        end_ids: Sequence[int],
        decode: Callable[[list[int]], str],
    ) -> None:
        self._source_lengths = source_lengths
        self._n, self._beams, self._dial = n, beams, Dial.at(diversity)
        self._end_ids = np.array(end_ids)
        self.shortlist_size = int(np.clip(beams, _FEWEST_OPTIONS, _MOST_OPTIONS)) + len(end_ids)
        self._pools = [Pool(length, decode) for length in source_lengths]
        self._fresh_tokens = np.zeros((len(source_lengths), beams), np.float32)  # those that are no repeats
        self._greedy_trails = np.zeros((len(source_lengths), 1, 3), np.float32)

    def start(self) -> Beams:
        beams = Beams.start(len(self._pools), self._beams)
        beams.scores[:, 1:] = -np.inf
        return beams.without(np.isinf(beams.scores))

    def advance(self, step: Step) -> Beams:
        options = step.shortlist(self.shortlist_size, perturb_first=False)
        wait = (_waiting(step.beams), 0)  # the only option of a finished beam
        options.tokens[wait], options.scores[wait], options.log_probs[wait] = GAP, 0, 0

        beams = self._with_shared_trails(step.beams)
        contenders = beams.extended(options, *self._contenders(beams, options))
        last = contenders.tokens[..., -1]
        ending = (last[..., None] == self._end_ids).any(2) & contenders.alive
        for sentence, contender in np.argwhere(ending).tolist():
            hypothesis = contenders.hypothesis(sentence, contender, truncated=False)
            if not self._pools[beams.sentences[sentence]].add(hypothesis, is_greedy=not contender):
                contenders.scores[sentence, contender] = -np.inf
        contenders = contenders.without(ending | (last == GAP))
        picked = contenders if self._beams == 1 else self._picked(contenders, beams)
        return picked.of_unfinished_sentences()

    def cut_off(self, beams: Beams, stopped: np.ndarray) -> None:
        for sentence, beam in np.argwhere(stopped).tolist():
            hypothesis = beams.hypothesis(sentence, beam, truncated=True)
            self._pools[beams.sentences[sentence]].add(hypothesis, is_greedy=not beam)

    def hypotheses(self) -> list[list[Hypothesis]]:
        return [pool.chosen_first(self._n, self._dial) for pool in self._pools]

    def _with_shared_trails(self, beams: Beams) -> Beams:
        """No beam counts as further from the store than greedy search's.

        One that strayed would close the gate, and outscore the others on the model's unmixed confidence.
        """
        greedy = np.where(beams.alive[:, :1, None], beams.trails[:, :1], self._greedy_trails[beams.sentences])
        self._greedy_trails[beams.sentences] = greedy
        (total, steps), (greedy_total, greedy_steps) = beams.trails.T[:2], greedy.T[:2]
        is_further = (total * greedy_steps > greedy_total * steps).T[..., None]
        return replace(beams, trails=np.where(is_further, greedy, beams.trails))

    def _contenders(self, beams: Beams, options: Options) -> tuple[np.ndarray, np.ndarray]:
        """Parents and columns: each beam's best option, the first beam's first, and the best of the rest."""
        count = self._beams
        best = options.scores.argmax(2)
        parents = np.broadcast_to(np.arange(count), best.shape)
        if count == 1:
            return parents, best
        means = (beams.scores[..., None] + options.scores) / (
            self._fresh_tokens[beams.sentences, :, None] + 1
        )
        np.put_along_axis(means, best[..., None], np.nan, 2)  # sorts after everything
        more = min(_CONTENDERS_PER_BEAM - 1, means.shape[2] - 1) * count
        more_parents, more_columns = np.divmod(
            top_columns(means.reshape(len(best), -1), more), means.shape[2]
        )
        return np.hstack([parents, more_parents]), np.hstack([best, more_columns])

    def _picked(self, contenders: Beams, last: Beams) -> Beams:
        picks = np.full(last.alive.shape, -1)
        waiting = _waiting(last)
        unspread = 2 + int(self._dial.plain_share * self._beams)  # from greedy search's path on
        first_width = min(max(round(self._dial.first_share * self._beams), _LEAST_WIDTH), self._beams)
        for sentence in np.flatnonzero(last.alive.any(1)).tolist():
            number = last.sentences[sentence]
            source_length = self._source_lengths[number]
            progress = 1 if waiting[sentence].any() else last.length / (_WIDENING * source_length)
            width = math.ceil(first_width + (self._beams - first_width) * progress)
            picked, fresh_tokens = _pick(
                contenders.tokens[sentence],
                contenders.scores[sentence],
                source_length,
                min(width, self._beams),
                unspread,
                self._dial.strength,
                self._dial.distance,
            )
            picks[sentence, : len(picked)], self._fresh_tokens[number, : len(picked)] = picked, fresh_tokens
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
) -> tuple[np.ndarray, np.ndarray]:
    """Up to `width` of one sentence's contenders, the first one first, and their fresh tokens."""
    sets, sizes, fresh_tokens = gram_sets(sequences)
    means = totals.astype(np.float64)
    for i, length in enumerate((sequences != GAP).sum(1)):
        means[i] /= counted_length(fresh_tokens[i], length, source_length)
    picks = np.zeros(width, np.int64)
    total_distance = np.zeros(len(totals))
    for slot in range(width):
        if slot:
            shortfall = np.maximum(wanted - total_distance / slot, 0)
            cost = strength * _SPRING * shortfall**2 * (slot >= unspread)  # in nats per token
            picks[slot] = (means - cost).argmax()
            if means[picks[slot]] == -np.inf:
                return picks[:slot], fresh_tokens[picks[:slot]]
        means[picks[slot]] = -np.inf
        # Of the shorter one's n-grams, so that rambling on gains no distance.
        shared = shared_with(picks[slot], sets)
        total_distance += 1 - shared / np.minimum(sizes, sizes[picks[slot]])
    return picks, fresh_tokens[picks]
