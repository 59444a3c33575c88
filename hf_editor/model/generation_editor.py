"""Decoding: rounds of reposition, placeholders and tokens, until a round changes nothing."""

from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from transformers import GenerationMixin
from transformers.utils import ModelOutput

from .layers_editor import Decoder
from .recipe_editor import Recipe, Rules
from .sequences_editor import DELETE, PAD, PLACEHOLDER, Origin, Sequences

MIN_LENGTH_LIMIT = 10


class Step(NamedTuple):
    """A sequence, without BOS and EOS, and how the round before it made it."""

    ids: list[int]
    parents: list[int]  # each token's index in the step before, or -1 if it is new


@dataclass
class EditorGenerateOutput(ModelOutput):
    sequences: Tensor | None = None  # (batch, length): BOS, tokens, EOS, padding
    rounds: Tensor | None = None  # (batch,): those that changed the sequence
    sequences_scores: Tensor | None = None  # (batch,): the mean log-probability of the last reposition
    history: list[list[Step]] | None = None  # for each sentence, the draft and then each changed sequence


class EditorGenerationMixin(GenerationMixin):
    @torch.no_grad()
    def generate(
        self,
        input_ids: Tensor,
        attention_mask: Tensor | None = None,
        draft_ids: Tensor | None = None,
        draft_origins: Tensor | None = None,
        *,
        hard_constraints: bool = False,
        eos_penalty: float | None = None,
        max_rounds: int | None = None,
        max_length: int | None = None,
        max_new_tokens: int | None = None,
        return_dict_in_generate: bool = False,
        num_beams: int = 1,
        labels: Tensor | None = None,
        synced_gpus: bool = False,
    ) -> Tensor | EditorGenerateOutput:
        """Edit each draft into a translation. Without `draft_ids`, editing starts from nothing.

        With `hard_constraints`, the constraints in the draft are never deleted or split.
        `eos_penalty` and `max_rounds` default to the config's. Nothing is inserted past `max_length`
        (with BOS and EOS) or `max_new_tokens` (without), nor past the config's `max_length_ratio`.
        `num_beams`, `labels` and `synced_gpus` are here because `Seq2SeqTrainer` passes them.
        """
        if num_beams != 1 or synced_gpus:
            raise ValueError("EDITOR has neither beam search nor sharded decoding: leave out those options.")
        config = self.config
        eos_penalty = config.eos_penalty if eos_penalty is None else eos_penalty
        max_rounds = config.max_rounds if max_rounds is None else max_rounds
        decoder, sequences, source_lengths = self.start(input_ids, attention_mask, draft_ids, draft_origins)
        limits = np.ceil(source_lengths * config.max_length_ratio).astype(int)
        limits += sequences.is_term.sum(1)
        limits = limits.clip(MIN_LENGTH_LIMIT, config.max_tokens) + 2
        limits = limits.clip(max=max_length if max_new_tokens is None else max_new_tokens + 2)

        first_rules = Rules(hard_constraints, config.gloss_bias, eos_penalty, config.first_blank_penalty)
        later_rules = first_rules._replace(blank_penalty=config.later_blank_penalty)
        if config.cautious:
            later_rules = later_rules._replace(eos_penalty=0.0, may_double=False)

        history = [[Step(ids[1:-1], [-1] * (len(ids) - 2))] for ids in sequences.tolist()]
        scores = np.zeros(len(history), np.float32)
        active = np.arange(len(history))
        for number in range(max_rounds):
            rules = later_rules if number else first_rules
            sequences, parents, scores[active] = edit_once(
                self.heads, decoder, sequences, limits[active], rules
            )
            steps = zip(active, sequences.tolist(), parents, strict=True)
            going = np.array([_record(history[row], ids, places) for row, ids, places in steps])
            if not going.any():
                break
            decoder, sequences, active = decoder[going], sequences[going], active[going]

        rows = [torch.tensor([config.bos_token_id, *steps[-1].ids, config.eos_token_id]) for steps in history]
        output = pad_sequence(rows, batch_first=True, padding_value=PAD).to(input_ids.device)
        if not return_dict_in_generate:
            return output
        rounds = torch.tensor([len(steps) - 1 for steps in history])
        return EditorGenerateOutput(output, rounds, torch.from_numpy(scores), history)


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


def _record(steps: list[Step], framed_ids: list[int], old_positions: list[int]) -> bool:
    """Add a round's result to a sentence's history. False once it has settled or come full circle."""
    ids = framed_ids[1:-1]
    is_new = all(step.ids != ids for step in steps)
    if ids != steps[-1].ids:
        steps.append(Step(ids, [position - 1 for position in old_positions[1:-1]]))
    return is_new
