"""Nucleus sampling (Holtzman et al. 2020)."""

from collections.abc import Sequence

import numpy as np

from hf_knn_diverse.search.beams import Beams, Hypothesis
from hf_knn_diverse.search.loop import Strategy
from hf_knn_diverse.search.step import Step


class NucleusSampling(Strategy):
    """Each beam draws its token from the fewest most likely ones whose probabilities reach `top_p`."""

    def __init__(
        self, sentences: int, samples: int, top_p: float, end_ids: Sequence[int], temperature: float = 1.0
    ) -> None:
        self._temperature = temperature
        self._samples = samples
        self._top_p = top_p
        self._end_ids = end_ids
        self._finished: list[list[Hypothesis]] = [[] for _ in range(sentences)]

    def start(self) -> Beams:
        return Beams.start(len(self._finished), self._samples)

    def advance(self, step: Step) -> Beams:
        alive = step.beams.alive
        options = step.nucleus(self._top_p, self._temperature)
        scores = options.scores[alive]
        order = np.argsort(-scores, axis=1, kind="stable")
        cumulative = np.exp(np.take_along_axis(scores, order, 1), dtype=np.float64).cumsum(1)
        last = (cumulative[:, :-1] < self._top_p).sum(1, keepdims=True)
        point = step.draws.uniform(1) * np.take_along_axis(cumulative, last, 1)
        columns = np.zeros(alive.shape, np.int64)
        columns[alive] = order[np.arange(len(order)), (cumulative < point).sum(1)]
        beams = step.beams.extended(options, np.broadcast_to(np.arange(self._samples), alive.shape), columns)
        ended = beams.alive & np.isin(beams.tokens[..., -1], self._end_ids)
        self._record(beams, ended, truncated=False)
        return beams.without(ended)

    def cut_off(self, beams: Beams, stopped: np.ndarray) -> None:
        self._record(beams, stopped, truncated=True)

    def hypotheses(self) -> list[list[Hypothesis]]:
        return self._finished

    def _record(self, beams: Beams, mask: np.ndarray, truncated: bool) -> None:
        for sentence, beam in np.argwhere(mask):
            self._finished[sentence].append(beams.hypothesis(sentence, beam, truncated))
