"""Applying `generate`'s logits processors in a group beam search, where transformers 4.56 applied them.

There, the diversity penalty came first, and the processors then ran once for each group. A processor that
only adds to the scores gives the same result in either order, so it runs once per step, and the groups
can then choose from shortlists.
"""

from collections.abc import Sequence

import numpy as np
import torch
import transformers as hf
from torch import Tensor

from hf_knn_diverse.kernels.top_k import largest
from hf_knn_diverse.search.beams import Beams, Options
from hf_knn_diverse.search.step import Step, per_beam
from hf_knn_diverse.search.strategies.groups import GroupRules, GroupScorer, shortlist_scorer

# These add to the scores, and treat every row alike.
_ADDITIVE_BY_ROW = (
    hf.MinLengthLogitsProcessor,
    hf.MinNewTokensLengthLogitsProcessor,
    hf.NoBadWordsLogitsProcessor,
    hf.NoRepeatNGramLogitsProcessor,
    hf.SequenceBiasLogitsProcessor,
    hf.SuppressTokensLogitsProcessor,
    hf.SuppressTokensAtBeginLogitsProcessor,
)
# These add too, but find their sentence by row number. Any processor that we do not know may do the same.
_ADDITIVE = (*_ADDITIVE_BY_ROW, hf.PrefixConstrainedLogitsProcessor, hf.EncoderNoRepeatNGramLogitsProcessor)
_BY_ROW = (
    *_ADDITIVE_BY_ROW,
    hf.ForcedBOSTokenLogitsProcessor,
    hf.ForcedEOSTokenLogitsProcessor,
    hf.RepetitionPenaltyLogitsProcessor,
    hf.EncoderRepetitionPenaltyLogitsProcessor,
    hf.InfNanRemoveLogitsProcessor,
    hf.LogitNormalization,
)


class Processors:
    def __init__(
        self, processors: Sequence[hf.LogitsProcessor], prompts: Tensor, pad_id: int, keep_scores: bool
    ) -> None:
        """`prompts` has the full layout: a row for every beam of every sentence."""
        self._processors = processors
        self._prompts = prompts
        self._pad_id = pad_id
        self._after_penalty: Sequence[hf.LogitsProcessor] = ()
        self.scores: list[Tensor] | None = [] if keep_scores else None

    def sequences(self, beams: Beams) -> Tensor:
        """The full layout's ids. A beam that has ended holds padding."""
        tokens = np.where(beams.alive[..., None], beams.tokens, self._pad_id)
        generated = torch.from_numpy(tokens.reshape(len(self._prompts), beams.length))
        return torch.cat([self._prompts, generated.to(self._prompts.device)], 1)

    def are_idle(self, beams: Beams) -> bool:
        """Whether nothing needs the whole vocabulary at this step."""
        length, self._after_penalty = self._prompts.shape[1] + beams.length, ()
        return self.scores is None and not any(_is_active(each, length) for each in self._processors)

    def before_penalty(self, beams: Beams, logits: Tensor) -> Tensor:
        """The model's log-probabilities, one row per prefix, after the leading additive processors."""
        log_probs = logits.log_softmax(1)
        pending = [p for p in self._processors if _is_active(p, self._prompts.shape[1] + beams.length)]
        while pending and type(pending[0]) in _ADDITIVE:
            processor = pending.pop(0)
            rows, live = (
                torch.from_numpy(each.flatten()).to(logits.device) for each in (beams.rows, beams.alive)
            )
            ids = self.sequences(beams)
            if _is_by_row(processor):
                prefixes = ids.new_empty(len(logits), ids.shape[1]).index_copy_(0, rows[live], ids[live])
                log_probs = processor(prefixes, log_probs)
            else:
                log_probs[rows[live]] = processor(ids, log_probs[rows])[live]
        self._after_penalty = pending
        return log_probs

    def scorer(self, step: Step, rules: GroupRules) -> GroupScorer:
        if not self._after_penalty and self.scores is None:
            return shortlist_scorer(step, rules)
        beams = step.beams
        live = step.dense()
        layout = live.new_zeros(*beams.alive.shape, live.shape[1])
        layout[torch.from_numpy(beams.alive)] = live
        if self.scores is not None:
            self.scores.append(layout.flatten(0, 1))
        ids = self.sequences(beams).unflatten(0, beams.alive.shape)
        shape = (*beams.alive.shape, min(rules.group_size + len(rules.end_ids), live.shape[1]))
        best_scores = np.full(shape, -np.inf, np.float32)
        options = Options(np.zeros(shape, np.int64), best_scores, best_scores, np.zeros(shape, np.int64))

        def processed(group: slice, earlier: np.ndarray) -> Options:
            chosen = torch.from_numpy(earlier).to(layout.device)[:, None].expand(-1, rules.group_size, -1)
            scores = layout[:, group]
            scores.scatter_add_(2, chosen, torch.full_like(chosen, -1).float() * rules.diversity_penalty)
            for processor in self._after_penalty:
                if _is_by_row(processor):
                    scores[:] = processor(ids[:, group].flatten(0, 1), scores.flatten(0, 1).clone()).view_as(
                        scores
                    )
                else:  # a copy, since it may write to the other groups' rows
                    scores[:] = processor(ids.flatten(0, 1), layout.flatten(0, 1).clone()).view_as(layout)[
                        :, group
                    ]
            alive = beams.alive[:, group]
            candidates = scores[torch.from_numpy(alive)]
            tokens = largest(candidates, shape[2])
            on_host = step.to_host(tokens, candidates.gather(1, tokens))
            options.tokens[:, group] = per_beam(on_host[0], alive, 0)
            options.scores[:, group] = per_beam(on_host[1], alive, -np.inf)
            return options

        return processed


def _is_by_row(processor: hf.LogitsProcessor) -> bool:
    knows_each_rows_padding = isinstance(getattr(processor, "prompt_ignore_length", None), Tensor)
    return type(processor) in _BY_ROW and not knows_each_rows_padding


def _is_active(processor: hf.LogitsProcessor, length: int) -> bool:
    if type(processor) is hf.ForcedBOSTokenLogitsProcessor:
        return length == 1
    if type(processor) is hf.ForcedEOSTokenLogitsProcessor:
        return length == processor.max_length - 1
    return True
