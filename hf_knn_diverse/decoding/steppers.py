"""The stepper that suits a translator's model, and how large its batches may be."""

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar

import torch
from transformers import PreTrainedModel

from hf_knn_diverse.decoding.fused_stepper import KEY_LAYERS, FusedStepper
from hf_knn_diverse.decoding.model_stepper import ModelStepper, Prompts
from hf_knn_diverse.decoding.sentence import Sentence
from hf_knn_diverse.decoding.sharing_stepper import SharingStepper
from hf_knn_diverse.decoding.stepper import Stepper
from hf_knn_diverse.models.batching import batches_by_length, even_batches
from hf_knn_diverse.models.codec import Codec
from hf_knn_diverse.models.fusing import Fused, can_fuse, fuse
from hf_knn_diverse.models.linear import Int8Linear
from hf_knn_diverse.models.summary import banning
from hf_knn_diverse.models.twin import copy_of
from hf_knn_diverse.settings import Search, Settings

Item = TypeVar("Item")

_MOST_ROWS = {"cpu": 448, "cuda": 8_192}
_USUAL_LEAN_ROWS = 1_536
_MOST_LOGITS = 2**28
_CACHE_BYTES_ON_CPU = 2**30
_BEAMS_PER_TREE_NODE = 5  # in a spread search, whose beams share most of their past
_CACHE_SHARE_ON_GPU = 0.2


class Steppers:
    def __init__(self, twin: PreTrainedModel, codec: Codec, key_layer: str | None) -> None:
        self._twin, self._codec, self._key_layer = twin, codec, key_layer
        self._idle: dict[Callable, list] = {}
        self._banned = torch.tensor(codec.banned_ids, dtype=torch.long, device=twin.device)

    def most_sentences(self, settings: Settings) -> int:
        """Of a batch. For one that is sized by its tokens alone, this is a usual number."""
        if self._is_lean(settings) and settings.beam_count > 1:
            rows = _USUAL_LEAN_ROWS
        else:
            rows = _MOST_ROWS.get(self._twin.device.type, _MOST_ROWS["cpu"])
            rows = min(rows, _MOST_LOGITS // len(self._codec.tokenizer))
        return settings.batch_size or max(rows // settings.beam_count, 1)

    def batches(self, sentences: Sequence[Sentence], settings: Settings, workers: int) -> list[list[int]]:
        """The sentences' numbers, the shortest first."""
        sizes = {i: (len(sentence.ids), 2 * sentence.source_length) for i, sentence in enumerate(sentences)}
        if settings.batch_size:
            return list(batches_by_length(sizes, math.inf, settings.batch_size))
        most_tokens = self._most_cached_tokens() / settings.beam_count
        if self._is_lean(settings):
            most_tokens *= min(_BEAMS_PER_TREE_NODE, settings.beam_count)
            return even_batches({i: sum(size) for i, size in sizes.items()}, most_tokens, workers)
        rounds = math.ceil(len(sentences) / (self.most_sentences(settings) * workers)) or 1
        return list(batches_by_length(sizes, most_tokens, math.ceil(len(sentences) / (rounds * workers))))

    @contextmanager
    def lend(self, sources: list[list[int]], beams: int) -> Iterator[Stepper]:
        if fused := self._fused:
            kind = SharingStepper if beams > 1 and isinstance(fused.head, Int8Linear) else FusedStepper
            with self._borrowed(kind, fused, self._codec.start_ids, self._key_layer) as stepper:
                yield stepper.start(sources, beams)
        else:
            with self._borrowed(copy_of, self._twin) as twin:  # a search hooks the one that it uses
                yield ModelStepper(twin, self._prompts(twin, sources), beams, self._key_layer, self._banned)

    @contextmanager
    def _borrowed(self, make: Callable[..., Item], *arguments: object) -> Iterator[Item]:
        """One that an earlier batch has finished with, on any thread, or else a new one."""
        idle = self._idle.setdefault(make, [])
        try:
            item = idle.pop()
        except IndexError:
            item = make(*arguments)
        yield item
        idle.append(item)

    @functools.cached_property
    @torch.inference_mode()
    def _fused(self) -> Fused | None:
        if self._key_layer not in KEY_LAYERS or not can_fuse(self._twin):
            return None
        fused = fuse(self._twin)
        return fused._replace(head=banning(fused.head, self._codec.banned_ids))

    def _is_lean(self, settings: Settings) -> bool:
        """Whether a batch has no padding and keeps no logits, so that larger ones only save steps."""
        return bool(self._fused) and settings.search == Search.SPREAD

    def _most_cached_tokens(self) -> float:
        config, device = self._twin.config.get_text_config(), self._twin.device
        budget: float = _CACHE_BYTES_ON_CPU
        if device.type == "cuda":
            budget = _CACHE_SHARE_ON_GPU * torch.cuda.get_device_properties(device).total_memory
        return budget / (2 * config.num_hidden_layers * config.hidden_size * self._twin.dtype.itemsize)

    def _prompts(self, twin: PreTrainedModel, sources: list[list[int]]) -> Prompts:
        codec, device = self._codec, twin.device
        ids, mask = (tensor.to(device) for tensor in codec.pad(sources, left=not codec.is_encoder_decoder))
        if not codec.is_encoder_decoder:
            return Prompts(ids, mask)
        states = twin.get_encoder()(input_ids=ids, attention_mask=mask)[0]
        return Prompts(torch.tensor([codec.start_ids] * len(ids), device=device), None, states, mask)
