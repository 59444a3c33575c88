"""Decoding: rounds of reposition, placeholders and tokens, until a round changes little or nothing."""

from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import numpy as np

from .layers_editor import Decoder
from .recipe_editor import Recipe, Rules
from .sequences_editor import DELETE, PAD, PLACEHOLDER, Origin, Sequences


class Step(NamedTuple):
    """A sequence, without BOS and EOS, and how the round before it made it."""

    ids: list[int]
    parents: list[int]  # each token's index in the step before, or -1 if it is new


History = list[Step]  # the draft, and then each changed sequence


@dataclass(frozen=True)
class Rounds:
    heads: Recipe
    first_rules: Rules
    later_rules: Rules
    most: int
    settled_share: float  # the config explains it

    def __call__(
        self, decoder: Decoder, sequences: Sequences, limits: np.ndarray, first_decoder: Decoder | None = None
    ) -> tuple[list[History], np.ndarray]:
        """Each row's history, and the score of its last reposition."""
        history = [[Step(ids[1:-1], [-1] * (len(ids) - 2))] for ids in sequences.tolist()]
        scores = np.zeros(len(history), np.float32)
        active = np.arange(len(history))
        for number in range(self.most):
            rules = self.later_rules if number else self.first_rules
            sequences, parents, scores[active] = edit_once(
                self.heads, first_decoder or decoder, sequences, limits[active], rules
            )
            steps = zip(active, sequences.tolist(), parents, strict=True)
            going = np.array([self._record(history[row], ids, places) for row, ids, places in steps])
            if first_decoder:
                first_decoder = None
                continue
            if not going.any():
                break
            decoder, sequences, active = decoder[going], sequences[going], active[going]
        return history, scores

    def _record(self, steps: History, framed_ids: list[int], old_positions: list[int]) -> bool:
        """Add a round's result to a sentence's history. False once it has settled or come full circle."""
        ids, parents = framed_ids[1:-1], [position - 1 for position in old_positions[1:-1]]
        is_new = all(step.ids != ids for step in steps)
        if ids != steps[-1].ids:
            steps.append(Step(ids, parents))
        return is_new and parents.count(-1) >= self.settled_share * len(ids)


def edit_once(
    heads: Recipe, decoder: Decoder, sequences: Sequences, limits: np.ndarray, rules: Rules
) -> tuple[Sequences, list[list[int]], np.ndarray]:
    """One round. Returns the new sequences, each token's old position (0 if new), and each row's score."""
    positions, log_probs, edited, states = heads.reposition(decoder, sequences, rules)
    scores = (log_probs * sequences.is_text).sum(1) / np.maximum(sequences.lengths - 2, 1)
    parents = positions[positions != DELETE]  # in reading order

    counts = heads.placeholders(edited, states, rules) * edited.is_gap
    if rules.hard_constraints:
        counts[edited.origins[:, 1:] == Origin.TERM_TAIL] = 0
    room = np.maximum(limits - edited.lengths, 0)[:, None]
    counts = np.minimum(counts, np.maximum(room - counts.cumsum(1) + counts, 0))

    rows = counts.any(1)
    if rows.any():
        opened = edited.insert(counts)
        ids = opened.ids[opened.mask]
        is_new = ids == PLACEHOLDER
        ids[is_new] = heads.tokens(decoder[rows], opened[rows], rules)
        if not rules.may_double:
            ids[_doubles(ids, is_new)] = PAD
        spread = np.zeros_like(ids)
        spread[~is_new] = parents
        edited, parents = opened.fill(ids[is_new]), spread[ids != PAD]
    flat = iter(parents.tolist())
    return edited, [list(islice(flat, length)) for length in edited.lengths], scores


def _doubles(ids: np.ndarray, is_new: np.ndarray) -> np.ndarray:
    """Where a new token stands next to an old copy of itself, with only empty placeholders between."""
    places = np.flatnonzero(ids)
    left, right = places[:-1], places[1:]
    doubled = (ids[left] == ids[right]) & (is_new[left] != is_new[right])
    return np.where(is_new[left], left, right)[doubled]
