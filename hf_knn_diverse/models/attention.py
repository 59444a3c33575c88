"""One token's attention on a CPU, read straight from keys and values that many rows share."""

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
from hf_knn_diverse.models.kernels import exp_below_one, kernel

POOLED = "pooled"
_NO_BIAS = np.zeros((1, 1, 0), np.float32)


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
    rows, heads, _, width = query.shape
    if mask is not None and mask.dtype == torch.bool:
        mask = torch.where(mask, 0.0, -torch.inf)
    biases = (mask, options.get("position_bias"))
    output = torch.zeros(rows, 1, heads, width)
    _attend(
        query.contiguous().numpy(),
        key.pool,
        value.pool,
        key.nodes,
        np.float32(options.get("scaling") or width**-0.5),
        *(_NO_BIAS if bias is None else np.ascontiguousarray(bias.numpy()[:, :, 0]) for bias in biases),
        output.numpy(),
    )
    return output, None


@kernel
def _attend(
    queries: np.ndarray,
    keys: np.ndarray,
    values: np.ndarray,
    nodes: np.ndarray,
    scale: float,
    mask: np.ndarray,
    bias: np.ndarray,
    output: np.ndarray,
) -> None:
    """`mask` is (rows or 1, 1, positions) and `bias` (1, heads, positions). Either may be empty."""
    rows, heads, _, width = queries.shape
    positions = nodes.shape[1]
    key_head = (np.arange(heads) // (heads // keys.shape[1])).astype(np.uint64)
    weights = np.empty((positions, heads), np.float32)
    flat, totals = weights.reshape(-1), np.empty(heads, np.float32)
    for row in range(rows):
        totals[:] = -np.inf  # first the highest scores
        for position in range(positions):
            node = np.uint64(nodes[row, position])  # unsigned, so that no index needs a sign check
            hidden = mask[min(row, len(mask) - 1), 0, position] if mask.size else np.float32(0)
            for head in range(heads):
                score = np.float32(0)
                for i in range(width):
                    score += queries[row, head, 0, i] * keys[node, key_head[head], i]
                score = score * scale + hidden + (bias[0, head, position] if bias.size else np.float32(0))
                weights[position, head], totals[head] = score, max(totals[head], score)
        for position in range(positions):
            for head in range(heads):
                weights[position, head] -= totals[head]
        for i in range(len(flat)):
            flat[i] = exp_below_one(flat[i])
        totals[:] = 0
        for position in range(positions):
            node = np.uint64(nodes[row, position])
            for head in range(heads):
                weight, shared = weights[position, head], key_head[head]
                totals[head] += weight
                for i in range(width):
                    output[row, 0, head, i] += weight * values[node, shared, i]
        for head in range(heads):
            inverse = np.float32(1) / totals[head]
            for i in range(width):
                output[row, 0, head, i] *= inverse


AttentionInterface.register(POOLED, _attention)
AttentionMaskInterface.register(POOLED, sdpa_mask)
