"""Running a model's own `forward` one token at a time. This works for any model, on any device."""

import contextlib
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor
from transformers import Cache, EncoderDecoderCache, PreTrainedModel
from transformers.cache_utils import DynamicLayer

from hf_knn_diverse.engines.base import BaseEngine, Prompts
from hf_knn_diverse.engines.forward.cross_attention import EncoderStates
from hf_knn_diverse.engines.forward.self_attention import SlotLayer, assign_slots
from hf_knn_diverse.errors import UserError
from hf_knn_diverse.kernels.transfers import to_device
from hf_knn_diverse.models.architectures import ARCHITECTURES, LLAMA_FAMILY, watch_keys
from hf_knn_diverse.protocols import Queries
from hf_knn_diverse.signatures import parameters_of


class ForwardEngine(BaseEngine):
    """Entering it hooks `model`, which must be an inference copy, and reads the prompts."""

    def __init__(
        self,
        model: PreTrainedModel,
        prompts: Prompts,
        beams: int,
        key_layer: str | None,
        banned_ids: Sequence[int] = (),
    ) -> None:
        self._model, self._prompts, self._key_layer = model, prompts, key_layer
        self._slots = len(prompts.ids) * beams
        self._banned = prompts.ids.new_tensor(banned_ids)
        self._parameters = parameters_of(model.forward)
        self._ids = prompts.ids
        self._mask = None if prompts.mask is None or prompts.mask.all() else prompts.mask
        self._cache: Any = None
        self._takes_any_mask = False
        # Before it took a `cache_length`, FSMT counted positions on the whole prefix.
        self._needs_prefix = model.config.model_type == "fsmt" and (
            "cache_length" not in parameters_of(model.model.decoder.embed_positions.forward)
        )

    def __enter__(self) -> Self:
        with contextlib.ExitStack() as hooks:
            if self._key_layer:
                hooks.enter_context(watch_keys(self._model, self._key_layer, self._keep_keys))
            is_seq2seq = self._model.config.is_encoder_decoder
            self._encoder_states = EncoderStates(self._model, self._prompts, hooks) if is_seq2seq else None
            self._forward(self._ids.shape[1])
            for number, layer in enumerate(self._layers):
                if type(layer) is DynamicLayer and layer.is_initialized:
                    self._layers[number] = SlotLayer(layer, self._slots)
            config = self._model.config
            is_listed = config.model_type in (
                *ARCHITECTURES,
                *LLAMA_FAMILY,
            ) and config._attn_implementation in ("eager", "sdpa")
            self._takes_any_mask = is_listed and self.can_run_chains
            self._hooks = hooks.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._hooks.close()

    @property
    def can_run_chains(self) -> bool:
        """FSMT has no causal mask beside its cache, and a sliding window cannot go back."""
        is_plain = all(isinstance(layer, SlotLayer) for layer in self._layers)
        return is_plain and self._model.config.model_type != "fsmt"

    def logits(self) -> Tensor:
        return self._logits.index_fill_(1, self._banned, -torch.inf)

    def advance_chain(self, row: int, tokens: list[int]) -> None:
        kept = self._ids.shape[1] - len(self._logits) + row + 1
        for layer in self._layers:
            layer.view(1, kept)
        self._ids = torch.cat([self._ids[:, :kept], self._ids.new_tensor([tokens])], 1)
        self._forward(len(tokens), outputs=len(tokens))

    def _extend(self, parents: np.ndarray, tokens: np.ndarray) -> np.ndarray:
        slots = assign_slots(parents)
        order = np.argsort(slots)
        if not np.array_equal(parents[order], np.arange(len(self._ids))):
            self._reorder(parents[order])
        self._ids = torch.cat([self._ids, self._on_device(tokens[order])[:, None]], 1)
        if self._mask is not None:
            self._mask = torch.nn.functional.pad(self._mask, (0, 1), value=1)
        del self._logits  # makes room for the next
        self._forward(1)
        return slots

    @property
    def _layers(self) -> list[Any]:
        cache = self._cache
        return (cache.self_attention_cache if isinstance(cache, EncoderDecoderCache) else cache).layers

    def _reorder(self, parents: np.ndarray) -> None:
        index = self._on_device(parents)
        moved = self._on_device(np.flatnonzero(parents != np.arange(len(parents))))
        origins = index[moved]
        for layer in self._layers:
            if isinstance(layer, SlotLayer):
                layer.copy_rows(origins, moved, len(parents))
            else:
                layer.reorder_cache(index)
        self._ids = self._ids[index]
        self._mask = None if self._mask is None else self._mask[index]
        if self._encoder_states:
            self._encoder_states.reorder(parents, self._cache)

    def _forward(self, new_tokens: int, outputs: int = 1) -> None:
        ids = self._ids if self._needs_prefix else self._ids[:, -new_tokens:]
        mask = self._mask_of_one_token() if new_tokens == 1 and self._takes_any_mask else self._mask
        inputs: dict[str, Any]
        if self._encoder_states:
            inputs = {
                self._model.main_input_name: None,
                "decoder_input_ids": ids,
                "decoder_attention_mask": mask,
            }
            inputs |= self._encoder_states.inputs()
        else:
            inputs = {"input_ids": ids, "attention_mask": mask}
            if self._mask is not None and "position_ids" in self._parameters:
                inputs["position_ids"] = (self._mask.cumsum(1) - 1).clamp(min=0)[:, -new_tokens:]
            if "logits_to_keep" in self._parameters:
                inputs["logits_to_keep"] = outputs
        inputs["cache" if "cache" in self._parameters else "past_key_values"] = self._cache
        result = self._model(**inputs, use_cache=True, return_dict=True)
        self._cache = next((value for value in result.values() if isinstance(value, Cache)), None)
        if self._cache is None:
            raise UserError(f"{type(self._model).__name__} has no key-value cache, which this search needs.")
        self._logits = result.logits[:, -outputs:].flatten(0, 1).float()
        if self._key_layer:
            self.queries = Queries(self._keys[:, -outputs:].flatten(0, 1))

    def _mask_of_one_token(self) -> Tensor:
        """In its final form. Given any other, transformers waits for the device to look for padding."""
        mask = torch.zeros_like(self._ids, dtype=self._model.dtype)
        if self._mask is not None:
            mask.masked_fill_(self._mask == 0, torch.finfo(mask.dtype).min)
        return mask[:, None, None]

    def _keep_keys(self, keys: Tensor) -> None:
        self._keys = keys

    def _on_device(self, array: np.ndarray) -> Tensor:
        return to_device(array, self._ids.device)
