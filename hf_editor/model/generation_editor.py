"""`generate`: its options, and what it returns."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from transformers import GenerationConfig, GenerationMixin
from transformers.utils import ModelOutput

from .candidates_editor import candidates
from .recipe_editor import Rules
from .rounds_editor import History, Rounds
from .sequences_editor import BOS, EOS, PAD

MIN_LENGTH_LIMIT = 10
# What a generation config may set. Several sequences come from noise, with or without `do_sample`.
OPTIONS = (
    *("max_length", "max_new_tokens", "num_return_sequences", "return_dict_in_generate", "num_beams"),
    *("do_sample", "eos_penalty", "max_rounds"),
)


@dataclass
class EditorGenerateOutput(ModelOutput):
    """Each source has `num_return_sequences` rows."""

    sequences: Tensor | None = None  # (rows, length): BOS, tokens, EOS, padding
    rounds: Tensor | None = None  # (rows,): those that changed the sequence
    # (rows,): the mean log-probability of the last reposition or, with several, of leaving each as it is
    sequences_scores: Tensor | None = None
    history: list[History] | None = None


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
        generation_config: GenerationConfig | None = None,
        labels: Tensor | None = None,
        synced_gpus: bool = False,
        **options: Any,
    ) -> Tensor | EditorGenerateOutput:
        """Edit each draft into a translation. Without `draft_ids`, editing starts from nothing.

        With `hard_constraints`, the constraints in the draft are never deleted or split.
        `eos_penalty` and `max_rounds` default to the config's. Nothing is inserted past `max_length`
        (with BOS and EOS) or `max_new_tokens` (without), nor past the config's `max_length_ratio`.
        The first of `num_return_sequences` is the usual result.
        `labels` and `synced_gpus` are here because `Seq2SeqTrainer` passes them.
        """
        options = _options(generation_config, options)
        count = options.get("num_return_sequences", 1)
        if options.get("num_beams", 1) != 1 or synced_gpus or (options.get("do_sample") and count == 1):
            raise ValueError(
                "EDITOR has no beam search, sampling or sharded decoding: leave out those options."
            )
        if count < 1:
            raise ValueError(f"num_return_sequences must be at least 1, not {count}.")
        decoder, drafts, source_lengths = self.start(input_ids, attention_mask, draft_ids, draft_origins)
        limits = np.ceil(source_lengths * self.config.max_length_ratio).astype(int) + drafts.is_term.sum(1)
        limits = limits.clip(MIN_LENGTH_LIMIT, self.config.max_tokens) + 2
        longest = options["max_new_tokens"] + 2 if "max_new_tokens" in options else options.get("max_length")
        limits = limits if longest is None else np.minimum(limits, longest)

        rounds = self._rounds(hard_constraints, options)
        histories, scores = rounds(decoder, drafts, limits)
        if count > 1:
            found = [
                each
                for row, best in zip(np.arange(len(drafts))[:, None], histories, strict=True)
                for each in candidates(rounds, decoder.at(row), drafts[row], limits[row[0]], best, count)
            ]
            histories, scores = [each[0] for each in found], np.array([each[1] for each in found], np.float32)

        rows = [torch.tensor([BOS, *steps[-1].ids, EOS]) for steps in histories]
        output = pad_sequence(rows, batch_first=True, padding_value=PAD).to(input_ids.device)
        if not options.get("return_dict_in_generate"):
            return output
        changes = torch.tensor([len(steps) - 1 for steps in histories])
        return EditorGenerateOutput(output, changes, torch.from_numpy(scores), histories)

    def _rounds(self, hard_constraints: bool, options: dict[str, Any]) -> Rounds:
        config = self.config
        eos_penalty = options.get("eos_penalty", config.eos_penalty)
        first = Rules(hard_constraints, config.gloss_bias, eos_penalty, config.first_blank_penalty)
        later = first._replace(blank_penalty=config.later_blank_penalty)
        if config.cautious:
            later = later._replace(eos_penalty=0.0, may_double=False)
        return Rounds(
            self.heads, first, later, options.get("max_rounds", config.max_rounds), config.settled_share
        )


def _options(config: GenerationConfig | None, given: dict[str, Any]) -> dict[str, Any]:
    """Those that are set. The call's come before the config's."""
    if unknown := given.keys() - set(OPTIONS):
        raise TypeError(f"EDITOR's generate has no option {min(unknown)!r}. It has {', '.join(OPTIONS)}.")
    both = [*((name, getattr(config, name, None)) for name in OPTIONS), *given.items()]
    return {name: value for name, value in both if value is not None}
