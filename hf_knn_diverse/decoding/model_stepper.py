"""Running a model's own `forward` one token at a time. This works for any model, on any device."""

import contextlib
import inspect
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor
from transformers import Cache, EncoderDecoderCache, PreTrainedModel
from transformers.cache_utils import DynamicLayer

from hf_knn_diverse.decoding.cache import SlotLayer, assign_slots
from hf_knn_diverse.decoding.sources import FoldedSource, PooledSource, Source
from hf_knn_diverse.decoding.stepper import Stepper
from hf_knn_diverse.decoding.tree import Tree, TreeLayer
from hf_knn_diverse.errors import UserError
from hf_knn_diverse.models.architectures import architecture_of, watch_keys
from hf_knn_diverse.models.distribution import Distribution, Table
from hf_knn_diverse.models.pooled import POOLED, can_pool, use_pooled_attention


@dataclass(frozen=True)
class Prompts:
    """One row per sentence. `ids` is what the decoder starts from, padded on the left."""

    ids: Tensor
    mask: Tensor | None = None
    encoder_states: Tensor | None = None
    encoder_mask: Tensor | None = None


class ModelStepper(Stepper):
    """It hooks `model`, a twin. `logits` has one row per prefix, and no token is banned there yet."""

    logits: Tensor

    def __init__(
        self,
        model: PreTrainedModel,
        prompts: Prompts,
        beams: int,
        key_layer: str | None,
        banned_ids: Tensor | None = None,
    ) -> None:
        self._banned = prompts.ids.new_empty(0) if banned_ids is None else banned_ids
        self._model = model
        self._prompts = prompts
        self._slots = len(prompts.ids) * beams
        self._key_layer = key_layer
        self._parameters = inspect.signature(model.forward).parameters
        self.ids = prompts.ids
        self._mask = None if prompts.mask is None or prompts.mask.all() else prompts.mask
        self._cache: Any = None
        self._tree = Tree(*self.ids.shape) if self._slots > 1 and can_pool(model) else None
        if self._tree:
            use_pooled_attention(model)
        # Before it took a `cache_length`, FSMT counted positions on the whole prefix.
        self._needs_prefix = model.config.model_type == "fsmt" and (
            "cache_length" not in inspect.signature(model.model.decoder.embed_positions.forward).parameters
        )

    def __enter__(self) -> Self:
        with contextlib.ExitStack() as hooks:
            if self._key_layer:
                hooks.enter_context(watch_keys(self._model, self._key_layer, self._keep_keys))
            self._source = self._source_for(self._prompts, hooks)
            self._forward(self.ids.shape[1])
            self._layers[:] = map(self._in_place, self._layers)
            self._hooks = hooks.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._hooks.close()

    def log_probs(self, shortlist_size: int | None) -> Distribution:
        return Table.of_logits(self.logits.index_fill_(1, self._banned, -torch.inf))

    def _extend(self, parents: np.ndarray, tokens: np.ndarray) -> np.ndarray:
        slots = np.arange(len(parents)) if self._tree else assign_slots(parents)
        order = np.argsort(slots)
        parents, tokens = parents[order], tokens[order]
        if self._tree:
            self._tree.branch(parents)
        if self._tree or not np.array_equal(parents, np.arange(len(self.ids))):
            self._follow(parents)
        self.ids = torch.cat([self.ids, self._on_device(tokens)[:, None]], 1)
        if self._mask is not None:
            self._mask = torch.nn.functional.pad(self._mask, (0, 1), value=1)
        del self.logits  # makes room for the next
        self._forward(1)
        return slots

    @property
    def can_rewind(self) -> bool:
        """FSMT has no causal mask beside its cache, and a sliding window forgets."""
        is_plain = all(isinstance(layer, SlotLayer) for layer in self._layers)
        return is_plain and self._model.config.model_type != "fsmt"

    def rewind_and_feed(self, forget: int, tokens: list[int]) -> None:
        kept = self.ids.shape[1] - forget
        for layer in self._layers if forget else ():
            layer.view(1, kept)
        self.ids = torch.cat([self.ids[:, :kept], self.ids.new_tensor([tokens])], 1)
        self._forward(len(tokens), outputs=len(tokens))

    @property
    def _layers(self) -> list[Any]:
        cache = self._cache
        return (cache.self_attention_cache if isinstance(cache, EncoderDecoderCache) else cache).layers

    def _source_for(self, prompts: Prompts, hooks: contextlib.ExitStack) -> Source | None:
        model, states, mask = self._model, prompts.encoder_states, prompts.encoder_mask
        if states is None:
            return None
        if self._tree:
            return PooledSource(states, mask)
        architecture = architecture_of(model)
        if architecture and model.config._attn_implementation in ("eager", "sdpa", POOLED):
            return FoldedSource(model, architecture, states, mask, hooks)
        return Source(states, mask)

    def _in_place(self, layer: Any) -> Any:
        if type(layer) is not DynamicLayer or not layer.is_initialized:
            return layer
        return TreeLayer(layer, self._tree) if self._tree else SlotLayer(layer, self._slots)

    def _follow(self, parents: np.ndarray) -> None:
        index = self._on_device(parents)
        moved = self._on_device(np.flatnonzero(parents != np.arange(len(parents))))
        origins = index[moved]
        for layer in self._layers:
            if isinstance(layer, SlotLayer):
                if len(moved):
                    layer.copy_rows(origins, moved)
                layer.view(len(parents), layer.get_seq_length())
            elif not isinstance(layer, TreeLayer):
                layer.reorder_cache(index)
        self.ids = self.ids[index]
        self._mask = None if self._mask is None else self._mask[index]
        if self._source:
            self._source.follow(parents, self._cache)

    def _forward(self, new_tokens: int, outputs: int = 1) -> None:
        ids = self.ids if self._needs_prefix else self.ids[:, -new_tokens:]
        if self._source:
            inputs = {"decoder_input_ids": ids, "decoder_attention_mask": self._mask, **self._source.inputs()}
            inputs["input_ids"] = None
        else:
            inputs = {"input_ids": ids, "attention_mask": self._mask}
            if self._mask is not None and "position_ids" in self._parameters:
                inputs["position_ids"] = (self._mask.cumsum(1) - 1).clamp(min=0)[:, -new_tokens:]
            if "logits_to_keep" in self._parameters:
                inputs["logits_to_keep"] = outputs
        inputs["cache" if "cache" in self._parameters else "past_key_values"] = self._cache
        result = self._model(**inputs, use_cache=True, return_dict=True)
        self._cache = next((value for value in result.values() if isinstance(value, Cache)), None)
        if self._cache is None:
            raise UserError(f"{type(self._model).__name__} has no key-value cache, which this search needs.")
        self.logits = result.logits[:, -outputs:].flatten(0, 1).float()
        if self._key_layer:
            self.queries = self._keys[:, -outputs:].flatten(0, 1)

    def _keep_keys(self, keys: Tensor) -> None:
        self._keys = keys

    def _on_device(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(self.ids.device)
