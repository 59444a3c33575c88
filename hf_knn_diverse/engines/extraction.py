"""Teacher forcing: each target token of a pair gives one key."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from hf_knn_diverse.engines.base import DenseLogProbs
from hf_knn_diverse.engines.choice import Engines
from hf_knn_diverse.engines.fused.forcing import Ids, force
from hf_knn_diverse.errors import UserError
from hf_knn_diverse.kernels.workers import WORKERS, side_by_side
from hf_knn_diverse.models.architectures import key_module, position_limit, watch_keys
from hf_knn_diverse.models.batching import batches_by_length
from hf_knn_diverse.models.inference_copy import copy_of, inference_copy
from hf_knn_diverse.protocols import LogProbs
from hf_knn_diverse.signatures import parameters_of
from hf_knn_diverse.text import Pair
from hf_knn_diverse.tokenization.codec import Codec
from hf_knn_diverse.tokenization.task import Task

_BATCH_LOGITS = {"cpu": 2**26, "cuda": 2**29}
_MOST_TOKENS = 32_768
_MOST_FUSED_TOKENS = 1_024  # so that a layer's output stays in the CPU's cache
_BATCHES_AT_ONCE = 16


@dataclass(frozen=True)
class Extracted:
    """One pair's keys."""

    keys: Tensor  # (keys, width), float16
    values: Tensor  # (keys,) the token that follows each key
    predictions: Tensor  # (keys,) the token that the model found likeliest
    log_probs: Tensor  # (keys, 2) the model's for the value and for the prediction


@dataclass(frozen=True)
class ForcedBatch:
    pairs: list[int]  # positions in the given list
    lengths: list[int]
    keys: Tensor  # (keys, width), pair after pair
    values: Tensor
    log_probs: LogProbs

    def at(self, tokens: Tensor) -> Tensor:
        """The log-probabilities of some tokens for each key."""
        return self.log_probs.at(torch.arange(len(tokens), device=tokens.device), tokens)

    @property
    def at_values(self) -> Tensor:
        return self.at(self.values[:, None])[:, 0]


class KeyExtractor:
    """If the engines have no key layer, it only scores."""

    def __init__(self, engines: Engines, codec: Codec) -> None:
        self.engines, self.codec, self.model = engines, codec, engines.model
        self.examples_of: Callable[[list[str]], Sequence[Sequence[Pair]] | None] = lambda _: None

    @classmethod
    def of(
        cls,
        model: PreTrainedModel,
        tokenizer: PreTrainedTokenizerBase,
        task: Task,
        key_layer: str = "ffn",
        precision: str | None = None,
    ) -> KeyExtractor:
        key_module(model, key_layer)  # refuses an unsupported model before any work
        return cls(
            Engines(inference_copy(model, precision=precision), key_layer), Codec(model, tokenizer, task)
        )

    def extract(
        self, pairs: Sequence[Pair], progress: Callable[[int], object] | None = None
    ) -> list[Extracted | None]:
        """None for a pair that is too long for the model. `progress` is told how many more pairs are done."""
        found: list[Extracted | None] = [None] * len(pairs)
        for batch in self.teacher_force(pairs):
            half = batch.keys.half()
            if not half.isfinite().all():
                raise UserError("The keys do not fit in float16. Load the model in float32 or bfloat16.")
            predictions = batch.log_probs.top_tokens(1)[:, 0]
            log_probs = batch.at(torch.stack([batch.values, predictions], 1))
            by_pair = (
                each.cpu().split(batch.lengths) for each in (half, batch.values, predictions, log_probs)
            )
            for pair, *fields in zip(batch.pairs, *by_pair, strict=True):
                found[pair] = Extracted(*fields)
            if progress:
                progress(len(batch.pairs))
        return found

    def teacher_force(
        self, pairs: Sequence[Pair], examples: Sequence[Sequence[Pair]] | None = None
    ) -> Iterator[ForcedBatch]:
        """Batches of similar length, without the pairs that are too long for the model."""
        hidden = [tuple(map(self.codec.stand_ins(*pair).hide, pair)) for pair in pairs]
        sources = self.codec.encode_sources(
            [source for source, _ in hidden], examples or self.examples_of([source for source, _ in pairs])
        )
        targets = self.codec.encode_targets([target for _, target in hidden])
        sizes = {}
        for pair, (source, target) in enumerate(zip(sources, targets, strict=True)):
            if max(len(source), len(self._lead(source)) + len(target)) <= position_limit(self.model):
                sizes[pair] = (
                    (len(target), len(source))
                    if self.codec.is_encoder_decoder
                    else (len(source) + len(target),)
                )
        most_logits = _BATCH_LOGITS.get(self.model.device.type, _BATCH_LOGITS["cpu"])
        most_tokens, fused = min(most_logits / len(self.codec.tokenizer), _MOST_TOKENS), self.engines.fused
        batches = batches_by_length(sizes, math.inf, _MOST_FUSED_TOKENS if fused else most_tokens, not fused)

        @torch.no_grad()
        def run(batch: list[int]) -> ForcedBatch:
            own_sources, own_targets = ([side[pair] for pair in batch] for side in (sources, targets))
            is_seq2seq = self.codec.is_encoder_decoder
            leads = list(map(self._lead, own_sources))
            inputs = own_sources if is_seq2seq else None, leads, own_targets
            keys, log_probs = (
                force(fused, self.engines.key_layer, *inputs) if fused else self._forward(*inputs)
            )
            values = torch.tensor([token for target in own_targets for token in target], device=keys.device)
            return ForcedBatch(batch, list(map(len, own_targets)), keys, values, log_probs)

        if not fused or min(len(batches), torch.get_num_threads()) < WORKERS:
            return map(run, batches)
        rounds = (
            batches[start : start + _BATCHES_AT_ONCE] for start in range(0, len(batches), _BATCHES_AT_ONCE)
        )
        return (batch for each in rounds for batch in side_by_side(run, each))

    def log_likelihoods(self, pairs: Sequence[Pair]) -> list[float]:
        """The model's log-probability of each whole target; -inf for a pair that is too long."""
        totals = [-math.inf] * len(pairs)
        for batch in self.teacher_force(pairs):
            for pair, log_probs in zip(batch.pairs, batch.at_values.split(batch.lengths), strict=True):
                totals[pair] = float(log_probs.sum())
        return totals

    def unknown_characters(self, sources: Sequence[str]) -> Counter[str]:
        """The characters that the model cannot read, and the number of sources that hold each."""
        hidden = (self.codec.stand_ins(source).hide(source) for source in sources)
        return Counter(character for text in hidden for character in self.codec.unknown_characters(text))

    def _lead(self, source: list[int]) -> list[int]:
        """What the decoder reads before the target."""
        return self.codec.start_ids if self.codec.is_encoder_decoder else source

    def _forward(self, sources: Ids | None, leads: Ids, targets: Ids) -> tuple[Tensor, LogProbs]:
        """`force`, through a copy of the model that this call alone hooks."""
        model, key_layer, device = copy_of(self.model), self.engines.key_layer, self.model.device
        ids, mask = self.codec.pad([[*lead, *target] for lead, target in zip(leads, targets, strict=True)])
        in_target = mask.bool() & (torch.arange(ids.shape[1]) >= torch.tensor([[len(x)] for x in leads]))
        ids, predicts_target = ids[:, :-1].to(device), in_target[:, 1:].to(device)
        inputs: dict[str, Any] = {"input_ids": ids}  # a causal decoder needs no mask on the right
        if sources:
            source_ids, source_mask = (tensor.to(device) for tensor in self.codec.pad(sources))
            inputs = {"input_ids": source_ids, "attention_mask": source_mask, "decoder_input_ids": ids}
        if "logits_to_keep" in parameters_of(model.forward):  # a prompt needs none
            inputs["logits_to_keep"] = max(map(len, targets)) + max(map(len, leads)) - min(map(len, leads))

        def at_targets(states: Tensor) -> Tensor:
            return states[predicts_target[:, -states.shape[1] :]]  # the output layer sees only the last ones

        found = [torch.empty(0, device=device)]
        if key_layer:
            watch_keys(model, key_layer, lambda keys: found.append(at_targets(keys)))
        logits = at_targets(model(**inputs, use_cache=False).logits).float()
        logits.index_fill_(1, ids.new_tensor(self.engines.banned_ids), -torch.inf)
        return found[-1], DenseLogProbs(torch.log_softmax(logits, 1, out=logits))
