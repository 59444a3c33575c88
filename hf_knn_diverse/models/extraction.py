"""Teacher forcing: each target token of a pair gives one key."""

import contextlib
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from hf_knn_diverse.corpus import Pair
from hf_knn_diverse.errors import UserError
from hf_knn_diverse.models.architectures import key_module, position_limit, watch_keys
from hf_knn_diverse.models.batching import batches_by_length
from hf_knn_diverse.models.codec import Codec
from hf_knn_diverse.models.task import Task
from hf_knn_diverse.models.twin import twin_of

_BATCH_TOKENS = {"cpu": 2_048, "cuda": 32_768}
_BATCH_TOKENS_WITH_LOGITS = 512


@dataclass(frozen=True)
class Extracted:
    keys: Tensor  # (keys, width), float16
    values: Tensor  # (keys,) the token that follows each key
    lengths: Tensor  # (pairs,) keys per pair; 0 if the pair is too long for the model


@dataclass(frozen=True)
class ForcedBatch:
    pairs: list[int]  # positions in the given list
    lengths: list[int]
    keys: Tensor  # (keys, width), pair after pair
    values: Tensor
    logits: Tensor | None  # (keys, vocabulary)


class _KeysFound(Exception):
    """Ends a forward pass at the key, before the costly output projection."""


class KeyExtractor:
    def __init__(
        self, model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase, task: Task, key_layer: str = "ffn"
    ) -> None:
        key_module(model, key_layer)  # refuses an unsupported model before any work
        self.model = twin_of(model)
        self.codec = Codec(model, tokenizer, task)
        self.key_layer = key_layer
        self.unknown_characters: Counter[str] = Counter()  # the number of pairs that hold each

    def extract(self, pairs: Sequence[Pair], progress: Callable[[int], object] | None = None) -> Extracted:
        """Keys in the order of the pairs. `progress` is told how many more pairs are done."""
        keys: dict[int, Tensor] = {}
        values: dict[int, Tensor] = {}
        for batch in self.teacher_force(pairs):
            half = batch.keys.half().cpu()
            if not half.isfinite().all():
                raise UserError("The keys do not fit in float16. Load the model in float32 or bfloat16.")
            keys.update(zip(batch.pairs, half.split(batch.lengths), strict=True))
            values.update(zip(batch.pairs, batch.values.cpu().split(batch.lengths), strict=True))
            if progress:
                progress(len(batch.pairs))
        lengths = torch.tensor([len(keys.get(pair, ())) for pair in range(len(pairs))], dtype=torch.long)
        if not keys:
            return Extracted(torch.empty(0, 0).half(), torch.empty(0).long(), lengths)
        order = sorted(keys)
        return Extracted(torch.cat([keys[i] for i in order]), torch.cat([values[i] for i in order]), lengths)

    def teacher_force(self, pairs: Sequence[Pair], with_logits: bool = False) -> Iterator[ForcedBatch]:
        """Batches of similar length, without the pairs that are too long for the model."""
        sources, targets = self._encode(pairs, count_unknown=not with_logits)
        sizes = {}
        for pair, (source, target) in enumerate(zip(sources, targets, strict=True)):
            if max(len(source), len(self._lead(source)) + len(target)) <= position_limit(self.model):
                sizes[pair] = (len(target), len(source))
        budget = _BATCH_TOKENS.get(self.model.device.type, _BATCH_TOKENS["cpu"])
        for batch in batches_by_length(sizes, _BATCH_TOKENS_WITH_LOGITS if with_logits else budget):
            yield self._run(batch, [sources[i] for i in batch], [targets[i] for i in batch], with_logits)

    def _encode(self, pairs: Sequence[Pair], count_unknown: bool) -> tuple[list[list[int]], list[list[int]]]:
        hidden = [tuple(map(self.codec.stand_ins(*pair).hide, pair)) for pair in pairs]
        sources = self.codec.encode_sources([source for source, _ in hidden])
        targets = self.codec.encode_targets([target for _, target in hidden])
        if count_unknown:
            for texts, source, target in zip(hidden, sources, targets, strict=True):
                self.unknown_characters.update(self.codec.unknown_characters("".join(texts), source + target))
        return sources, targets

    def _lead(self, source: list[int]) -> list[int]:
        """What the decoder reads before the target."""
        return self.codec.start_ids if self.codec.is_encoder_decoder else source

    @torch.no_grad()
    def _run(
        self, pairs: list[int], sources: list[list[int]], targets: list[list[int]], with_logits: bool
    ) -> ForcedBatch:
        device = self.model.device
        leads = [self._lead(source) for source in sources]
        ids, mask = self.codec.pad([lead + target for lead, target in zip(leads, targets, strict=True)])
        in_target = mask.bool() & (torch.arange(ids.shape[1]) >= torch.tensor([[len(x)] for x in leads]))
        ids, predicts_target = ids.to(device), in_target[:, 1:].to(device)
        inputs = {"input_ids": ids[:, :-1]}  # padding on the right needs no mask in a causal decoder
        if self.codec.is_encoder_decoder:
            source_ids, source_mask = (tensor.to(device) for tensor in self.codec.pad(sources))
            inputs = {
                "input_ids": source_ids,
                "attention_mask": source_mask,
                "decoder_input_ids": ids[:, :-1],
            }

        found: list[Tensor] = []

        def receive(keys: Tensor) -> None:
            found.append(keys[predicts_target])
            if not with_logits:
                raise _KeysFound

        logits = None
        with watch_keys(self.model, self.key_layer, receive), contextlib.suppress(_KeysFound):
            logits = self.model(**inputs, use_cache=False).logits[predicts_target]
        return ForcedBatch(pairs, list(map(len, targets)), found[-1], ids[:, 1:][predicts_target], logits)
