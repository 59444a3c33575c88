"""Choosing the engine for a model, and the size of its batches."""

import functools
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager

import torch
from transformers import PreTrainedModel

from hf_knn_diverse.engines.base import Prompts
from hf_knn_diverse.engines.forward.engine import ForwardEngine
from hf_knn_diverse.engines.fused.engine import FusedEngine
from hf_knn_diverse.engines.fused.weights import FusedModel, can_fuse, fuse
from hf_knn_diverse.errors import UserError
from hf_knn_diverse.kernels.linear import Int8Linear
from hf_knn_diverse.models.inference_copy import copy_of
from hf_knn_diverse.protocols import Engine

_MOST_ROWS = {"cpu": 448, "cuda": 8_192}
_MOST_ROWS_WITHOUT_LOGITS = 8_192
_MOST_LOGITS = 2**28
_CACHE_BYTES_ON_CPU = 2**30
_CACHE_SHARE_ON_GPU = 0.2
_BEAMS_PER_TREE_NODE = 5  # where beams share most of their past


class Engines:
    """Starts engines for an inference copy of a model. Each thread may run one at the same time."""

    def __init__(
        self,
        model: PreTrainedModel,
        key_layer: str | None,
        banned_ids: Sequence[int] = (),
        is_exact: bool = False,
    ) -> None:
        """Unless it `is_exact`, the mass of a large vocabulary's unlikely tokens is found in bfloat16."""
        self.model, self.key_layer, self.banned_ids, self._is_exact = model, key_layer, banned_ids, is_exact
        self._idle: dict[Hashable, list] = {}

    @contextmanager
    def start(self, prompts: Prompts, beams: int, share_states: bool | None = False) -> Iterator[Engine]:
        """An engine that has read the prompts. With None, int8 shares states between several beams."""
        fused = self.fused if FusedEngine.can_read(prompts) else None
        can_share = fused is not None and self.model.config.is_encoder_decoder
        if share_states and not can_share:
            raise UserError("share_states needs a listed encoder-decoder on an x86 CPU. Leave it out.")
        if fused:
            by_default = can_share and isinstance(fused.head, Int8Linear)
            shares = beams > 1 and (by_default if share_states is None else share_states)
            with self._reused(shares, lambda: FusedEngine(fused, self.key_layer, shares)) as engine:
                yield engine.start(prompts, beams)
        else:
            with (
                self._reused("copy", lambda: copy_of(self.model)) as model,  # the engine hooks it
                ForwardEngine(model, prompts, beams, self.key_layer, self.banned_ids) as forward,
            ):
                yield forward

    def batch_limits(self, beams: int, is_spread: bool) -> tuple[int, float, bool]:
        """The most sentences of a batch, the most tokens of both sides, and whether padding counts.

        If the search `is_spread`, its beams branch from common prefixes, and read only their top tokens.
        """
        config, device = self.model.config.get_text_config(decoder=True), self.model.device
        budget: float = _CACHE_BYTES_ON_CPU
        if device.type == "cuda":
            budget = _CACHE_SHARE_ON_GPU * torch.cuda.get_device_properties(device).total_memory
        heads = getattr(config, "num_key_value_heads", None)
        width = config.hidden_size * (heads / config.num_attention_heads if heads else 1)  # of a token's key
        tokens = budget / (2 * config.num_hidden_layers * width * self.model.dtype.itemsize)
        rows = min(_MOST_ROWS.get(device.type, _MOST_ROWS["cpu"]), _MOST_LOGITS // config.vocab_size)
        if self.fused and is_spread and beams > 1:
            rows, tokens = _MOST_ROWS_WITHOUT_LOGITS, tokens * min(_BEAMS_PER_TREE_NODE, beams)
        return max(rows // beams, 1), tokens / beams, not self.fused

    @contextmanager
    def _reused[Item](self, kind: Hashable, make: Callable[[], Item]) -> Iterator[Item]:
        """An item that an earlier batch has finished with, on any thread, or else a new one."""
        idle = self._idle.setdefault(kind, [])
        try:
            item = idle.pop()
        except IndexError:
            item = make()
        yield item
        idle.append(item)

    @functools.cached_property
    @torch.inference_mode()
    def fused(self) -> FusedModel | None:
        is_fusable = self.key_layer in (None, "ffn", "final") and can_fuse(self.model)
        return fuse(self.model, self.banned_ids, self._is_exact) if is_fusable else None
