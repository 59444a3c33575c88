"""The loop that every search shares."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple, Protocol

import numpy as np

from hf_knn_diverse.draws import sentence_generators
from hf_knn_diverse.protocols import Engine, LogProbs, Retriever
from hf_knn_diverse.search.beams import Beams, Hypothesis
from hf_knn_diverse.search.step import Constraint, Step

MOST_ENDS_IN_A_SHORTLIST = 4  # a language model has hundreds of tokens with a line break, and few are likely


class Strategy(Protocol):
    """A rule for choosing the next beams among each step's options."""

    is_chain: bool = False  # each beam extends the one before it by a token of a draft
    shortlist_size: int | None = None  # how many of each beam's top tokens it reads, if there is a limit

    def start(self) -> Beams: ...

    def advance(self, step: Step) -> Beams:
        """The beams after one more token. Those that ended are recorded, and no longer alive."""

    def cut_off(self, beams: Beams, stopped: np.ndarray) -> None:
        """Record live beams that must stop without EOS."""

    def hypotheses(self) -> list[list[Hypothesis]]: ...


class Found(NamedTuple):
    hypotheses: list[Hypothesis]
    nearest_keys: list[int]  # to the first beam, at each step


def search(
    engine: Engine,
    strategy: Strategy,
    sources: Sequence[Sequence[int]],
    must_stop: Callable[[Beams], np.ndarray],
    seed: int | None = None,
    retriever: Retriever | None = None,
    constraint: Constraint | None = None,
    log_probs_of: Callable[[Beams], LogProbs] | None = None,
    forced_steps: int = 0,
) -> list[Found]:
    """Search each of the engine's sentences. `must_stop` gives a mask that broadcasts to (sentences, beams).

    `log_probs_of` replaces the engine's distribution. The first `forced_steps` go without retrieval.
    """
    beams, generators = strategy.start(), sentence_generators(seed, sources)
    if retriever:
        states = retriever.first_states(sources).numpy()[:, None]
        beams = replace(beams, retrieval_states=states.repeat(beams.alive.shape[1], 1))
    nearest_keys: list[list[int]] = [[] for _ in sources]
    while True:
        log_probs = log_probs_of(beams) if log_probs_of else engine.log_probs(strategy.shortlist_size)
        step = Step(beams, log_probs, generators, constraint)
        if retriever and beams.length >= forced_steps:
            step.retrieve(retriever, engine.queries, strategy.is_chain)
        beams = strategy.advance(step)
        for sentence, key in step.nearest_keys.items():
            nearest_keys[sentence].append(key)
        del step, log_probs  # makes room for the next logits
        stopped = beams.alive & must_stop(beams)
        strategy.cut_off(beams, stopped)
        beams = beams.without(stopped)
        if not beams.alive.any():
            return list(map(Found, strategy.hypotheses(), nearest_keys, strict=True))
        rows = np.zeros_like(beams.rows)
        if strategy.is_chain:
            engine.advance_chain(beams.rows[0, 0], beams.tokens[0, -1, -rows.size :].tolist())
            rows[0] = np.arange(rows.size)
        else:
            rows[beams.alive] = engine.advance(beams.rows[beams.alive], beams.tokens[beams.alive][:, -1])
        beams = replace(beams, rows=rows)
