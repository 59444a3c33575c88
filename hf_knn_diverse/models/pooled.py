"""Lending `attend` to a model's own `forward`, through transformers' registry of attention functions."""

import copy
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from transformers import AttentionInterface, AttentionMaskInterface, PreTrainedModel
from transformers.integrations.sdpa_attention import sdpa_attention_forward
from transformers.masking_utils import sdpa_mask

from hf_knn_diverse.models.architectures import architecture_of
from hf_knn_diverse.models.attention import HIDDEN, NO_BIAS, Heads, Memory, Reach, attend

POOLED = "pooled"


@dataclass(frozen=True)
class Pooled:
    """Stands for a tensor shaped (rows, heads, positions, width), which is never put together."""

    pool: np.ndarray  # (nodes, heads, width)
    nodes: np.ndarray  # (rows, positions)

    @classmethod
    def of(cls, states: Tensor) -> "Pooled":
        rows, _, positions, _ = states.shape
        pool = states.transpose(1, 2).flatten(0, 1).contiguous().numpy()
        return cls(pool, np.arange(len(pool)).reshape(rows, positions))

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self.nodes), self.pool.shape[1], self.nodes.shape[1], self.pool.shape[2]

    def numel(self) -> int:
        return self.nodes.size * self.pool[0].size


def can_pool(model: PreTrainedModel) -> bool:
    is_known = architecture_of(model) is not None and model.config._attn_implementation in ("sdpa", POOLED)
    is_on_cpu = model.device.type == "cpu" and not hasattr(model, "hf_device_map")
    return is_known and is_on_cpu and model.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")


def use_pooled_attention(twin: PreTrainedModel) -> None:
    """The twin gets configurations of its own. Plain tensors still go to torch's attention."""
    if twin.config._attn_implementation == POOLED:
        return
    copies: dict[int, Any] = {}
    for module in twin.modules():
        if config := vars(module).get("config"):
            if id(config) not in copies:
                copies[id(config)] = copy.copy(config)
                copies[id(config)]._attn_implementation = POOLED
            module.config = copies[id(config)]


def _attention(
    module: nn.Module, query: Tensor, key: Tensor | Pooled, value: Any, mask: Tensor | None, **options: Any
) -> tuple[Tensor, None]:
    if not isinstance(key, Pooled):
        return sdpa_attention_forward(module, query, key, value, mask, **options)
    (rows, count, _, width), nodes, bias = query.shape, key.nodes, options.get("position_bias")
    if mask is not None:
        nodes = np.where((mask if mask.dtype == torch.bool else mask == 0).numpy()[:, 0, 0], nodes, HIDDEN)
    reach = Reach(
        nodes=nodes.ravel(),
        starts=np.arange(rows) * nodes.shape[1],
        counts=np.full(rows, nodes.shape[1]),
        bias=NO_BIAS if bias is None else np.ascontiguousarray(bias.numpy()[0, :, 0].T),
        first_biases=np.zeros(rows, np.int64),
    )
    heads = Heads(count, key.pool.shape[1], width, options.get("scaling") or width**-0.5)
    memory = Memory(key.pool.reshape(-1), value.pool.reshape(-1), key.pool[0].size)
    output = attend(query.contiguous().numpy().reshape(rows, -1), memory, reach, heads)
    return torch.from_numpy(output).view(rows, 1, count, width), None


AttentionInterface.register(POOLED, _attention)
AttentionMaskInterface.register(POOLED, sdpa_mask)
