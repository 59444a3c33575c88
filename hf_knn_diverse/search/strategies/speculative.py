"""Speculative greedy search for a single sentence, with the store as its draft model.

One row leaves a CPU waiting on memory, so a pass over several tokens costs little more. The tokens that
followed the nearest neighbour are fed as a draft, and kept as far as greedy search agrees with them.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from hf_knn_diverse.search.beams import GAP, Beams, Hypothesis
from hf_knn_diverse.search.loop import Strategy
from hf_knn_diverse.search.step import Step

_DRAFT_LENGTH = 4


class SpeculativeGreedySearch(Strategy):
    """Beam i holds the accepted tokens and the first i of the draft."""

    is_chain = True
    shortlist_size: int

    def __init__(self, end_ids: Sequence[int], most_new_tokens: int, shortlist_size: int) -> None:
        self._end_ids, self._most_new_tokens, self.shortlist_size = end_ids, most_new_tokens, shortlist_size
        self._tokens: list[int] = []
        self._draft: list[int] = []
        self._log_prob = 0.0

    def start(self) -> Beams:
        return Beams.start(1, 1)

    def advance(self, step: Step) -> Beams:
        tokens, options = self._tokens, step.shortlist(self.shortlist_size)
        for beam, column in enumerate(options.scores[0].argmax(1)):
            tokens.append(int(options.tokens[0, beam, column]))
            self._log_prob += float(options.log_probs[0, beam, column])
            if tokens[-1] in self._end_ids or len(tokens) == self._most_new_tokens:
                return step.beams.without(step.beams.alive)
            if tokens[-1:] != self._draft[beam : beam + 1]:
                break
        draft = []
        if step.retriever and step.retrieved:
            following = step.retriever.continuation(step.retrieved, beam, tokens[-1], _DRAFT_LENGTH)
            draft = [each for each in following if each not in self._end_ids]
        del draft[self._most_new_tokens - len(tokens) - 1 :]
        state = int(options.states[0, beam, column])
        states = step.constraint.states_along(state, draft) if step.constraint else [state] * (len(draft) + 1)
        self._draft = draft = draft[: len(states) - 1]
        history = [tokens + draft[:count] + [GAP] * (len(draft) - count) for count in range(len(states))]
        chain = step.beams.selected(np.full((1, len(states)), beam))
        return replace(chain, states=np.array([states]), tokens=np.array([history], np.int32))

    def cut_off(self, beams: Beams, stopped: np.ndarray) -> None:
        """`advance` has stopped at the length limit already."""

    def hypotheses(self) -> list[list[Hypothesis]]:
        tokens, total = self._tokens, self._log_prob
        return [[Hypothesis(tokens, total, total, [0] * len(tokens), tokens[-1] not in self._end_ids)]]
