"""The loop that every search shares."""

from collections.abc import Callable
from dataclasses import replace
from typing import Protocol

import numpy as np

from hf_knn_diverse.decoding.beams import Beams, Hypothesis
from hf_knn_diverse.decoding.step import Step
from hf_knn_diverse.decoding.stepper import Stepper


class Strategy(Protocol):
    @property
    def shortlist_size(self) -> int | None:
        """How many of each beam's best tokens it reads, if there is a limit."""
        ...

    def start(self) -> Beams: ...

    def advance(self, step: Step) -> Beams:
        """The beams after one more token. Those that ended are recorded, and no longer alive."""
        ...

    def cut_off(self, beams: Beams, stopped: np.ndarray) -> None:
        """Record live beams that must stop without EOS."""
        ...

    def hypotheses(self) -> list[list[Hypothesis]]: ...


def search(
    stepper: Stepper,
    strategy: Strategy,
    score: Callable[[Beams], Step],
    must_stop: Callable[[Beams], np.ndarray],
) -> list[list[Hypothesis]]:
    """Each sentence's hypotheses. `must_stop` gives a mask that broadcasts to (sentences, beams)."""
    beams = strategy.start()
    with stepper:
        while True:
            beams = strategy.advance(score(beams))
            stopped = beams.alive & must_stop(beams)
            strategy.cut_off(beams, stopped)
            beams = beams.without(stopped)
            if not beams.alive.any():
                return strategy.hypotheses()
            rows = np.zeros_like(beams.rows)
            rows[beams.alive] = stepper.advance(beams.rows[beams.alive], beams.tokens[beams.alive][:, -1])
            beams = replace(beams, rows=rows)
