"""Greedy search for a single sentence, with the store as a free draft model.

One row leaves the processor waiting on memory, so a pass over several tokens costs little more. The tokens
that followed the nearest neighbour are fed as a guess, and kept as far as greedy search agrees with them.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from hf_knn_diverse.datastore import Datastore
from hf_knn_diverse.datastore.neighbors import Neighbors
from hf_knn_diverse.decoding.beams import GAP, Beams, Hypothesis
from hf_knn_diverse.decoding.constraints import PlaceholderConstraint
from hf_knn_diverse.decoding.step import Step
from hf_knn_diverse.decoding.stepper import Stepper

_DRAFT_LENGTH = 4


def greedy_with_drafts(
    stepper: Stepper,
    score: Callable[[Beams], Step],
    store: Datastore,
    constraint: PlaceholderConstraint | None,
    end_ids: Sequence[int],
    most_new_tokens: int,
    shortlist_size: int,
) -> Hypothesis:
    """`score` must treat its rows as a chain: each of them stands for one more token of the draft."""
    tokens: list[int] = []
    draft: list[int] = []
    log_prob, states, trail = 0.0, [0], np.zeros(3, np.float32)
    with stepper:
        while True:
            step = score(_chain(tokens, draft, states, trail))
            options = step.shortlist(shortlist_size)
            for row, column in enumerate(options.scores[0].argmax(1)):
                tokens.append(int(options.tokens[0, row, column]))
                log_prob += float(options.log_probs[0, row, column])
                if tokens[-1] in end_ids or len(tokens) == most_new_tokens:
                    return Hypothesis(
                        tokens, log_prob, log_prob, [0] * len(tokens), tokens[-1] not in end_ids
                    )
                if tokens[-1:] != draft[row : row + 1]:
                    break
            rejected, trail, state = (
                len(draft) - row,
                step.beams.trails[0, row],
                int(options.states[0, row, column]),
            )
            draft = []
            if step.retrieved and stepper.can_rewind:
                draft = _continuation(
                    store, step.retrieved.neighbors.rows(slice(row, row + 1)), tokens[-1], end_ids
                )
            draft = draft[: most_new_tokens - len(tokens) - 1]
            states = constraint.states_along(state, draft) if constraint else [state] * (len(draft) + 1)
            draft = draft[: len(states) - 1]
            stepper.rewind_and_feed(rejected, [tokens[-1], *draft])


def _chain(tokens: list[int], draft: list[int], states: list[int], trail: np.ndarray) -> Beams:
    """Beam i has taken the first i tokens of the draft."""
    beams, rows = Beams.start(1, len(states)), np.arange(len(states))
    history = [tokens + draft[:row] + [GAP] * (len(draft) - row) for row in rows]
    return replace(
        beams,
        rows=rows[None],
        states=np.array([states]),
        trails=beams.trails + trail,
        tokens=np.array([history], np.int32),
    )


def _continuation(store: Datastore, neighbors: Neighbors, token: int, end_ids: Sequence[int]) -> list[int]:
    """What followed the nearest neighbour that voted for `token`."""
    agreeing = neighbors.ids[(neighbors.tokens == token) & (neighbors.ids >= 0)][:1]
    following = store.tokens_after(agreeing, _DRAFT_LENGTH + 1)[:, 1:].flatten().tolist()
    return [each for each in following if each >= 0 and each not in end_ids]
