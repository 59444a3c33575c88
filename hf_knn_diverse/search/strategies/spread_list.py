"""The second stage of spread search: choosing one sentence's list from its finished hypotheses."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from hf_knn_diverse.kernels.compiling import kernel
from hf_knn_diverse.search.beams import Hypothesis
from hf_knn_diverse.search.strategies.ngram_distance import distances_between

_SHARPNESS = 0.25  # models are too sure of themselves: this power of a probability is a better guess
_WORTH_OF_A_NAT = 2.5e-4
_WORTH_OF_DISTANCE = 5.0


class _Entry(NamedTuple):
    rank: tuple[bool, float]  # lower is better
    hypothesis: Hypothesis


class FinishedHypotheses:
    """The best hypothesis of each text: different tokens may spell the same one."""

    def __init__(
        self, source_length: int, decode: Callable[[list[int]], str], length_penalty: float = 1.0
    ) -> None:
        self._source_length, self._length_penalty = source_length, length_penalty
        self._decode = decode
        self._entries: dict[str, _Entry] = {}

    def add(self, hypothesis: Hypothesis, is_greedy: bool) -> bool:
        """Record one, and tell whether it keeps a place in the beam: it must be new, or greedy search's."""
        text = self._decode(hypothesis.tokens)
        if not text and not is_greedy:
            return False
        rank = hypothesis.truncated, -hypothesis.mean_log_prob(self._source_length, self._length_penalty)
        known = self._entries.get(text)
        if not known or rank < known.rank:
            self._entries[text] = _Entry(rank, hypothesis)
        return is_greedy or not known

    def chosen_first(self, n: int, strength: float, distance: float) -> list[Hypothesis]:
        """The `n` that make the best list, then the other finished ones, then those that were cut off."""
        ranked = [entry.hypothesis for entry in sorted(self._entries.values(), key=lambda entry: entry.rank)]
        finished = [hypothesis for hypothesis in ranked if not hypothesis.truncated]
        if len(finished) <= n or n == 1 or not strength:
            return ranked
        # Totals, with the search's penalties. Being shorter than the best earns nothing.
        merits = np.array([each.score * max(len(each.tokens), len(ranked[0].tokens)) for each in finished])
        distances = distances_between([hypothesis.tokens for hypothesis in finished])
        kept = thin_out(merits, np.maximum(distances, distances.T), n, strength, distance)
        return [ranked[i] for i in dict.fromkeys([*kept, *range(len(ranked))])]


@kernel
def thin_out(merits: np.ndarray, distances: np.ndarray, n: int, strength: float, wanted: float) -> list[int]:
    """Of candidates sorted best first, drop the one that adds least until `n` are left. The first stays.

    A candidate adds its merit, its nearness to what may be the right translation, and, in the first half of
    the list, its distance from the others there, while their mean distance is less than `wanted`.
    """
    odds = np.exp(_SHARPNESS * (merits - merits.max()))
    odds /= odds.sum()
    kept, half = np.arange(len(merits)), max(n // 2, 2)
    pairs = half * (half - 1) / 2
    while len(kept) > n:
        worth = _coverage(odds, distances, kept)
        head = kept[: half + 1]  # with the one that would move up
        apart = distances[head][:, head].sum(1)
        shortfall = max(wanted - (apart.sum() / 2 - apart[half]) / pairs, 0)
        worth[:half] += _WORTH_OF_DISTANCE * shortfall * (apart[:half] - apart[half]) / pairs
        worth = strength * worth + _WORTH_OF_A_NAT * merits[kept]
        kept = np.delete(kept, 1 + worth[1:].argmin())
    return list(kept)


@kernel
def _coverage(odds: np.ndarray, distances: np.ndarray, kept: np.ndarray) -> np.ndarray:
    """How much further the right translation is expected to lie from the list without each of `kept`."""
    losses = np.zeros(len(kept))
    for right in range(len(odds)):
        nearest, least, next_least = 0, np.inf, np.inf
        for place in range(len(kept)):
            distance = distances[right, kept[place]]
            if distance < least:
                nearest, least, next_least = place, distance, least
            else:
                next_least = min(next_least, distance)
        losses[nearest] += odds[right] * (next_least - least)
    return losses
