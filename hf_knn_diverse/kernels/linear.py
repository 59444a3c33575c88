"""Linear layers for inference on x86 CPUs, with weights laid out once for oneDNN."""

from collections.abc import Iterator
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from hf_knn_diverse.kernels.compiling import kernel

_TYPICAL_ROWS = 256
_MOST_COLUMNS = 8_192  # a wider layer is cut into blocks, whose outputs fit in the CPU's cache
_BLOCK_COLUMNS = 2_048
_ROW_STEP = 8
_SHAPES_PER_DOUBLING = 16
_NO_ACTIVATION: tuple = ("none", [], "")


def can_pack(weight: Tensor | None) -> bool:
    return (
        type(weight) in (Tensor, nn.Parameter)
        and weight is not None
        and weight.device.type == "cpu"
        and weight.dtype == torch.float32
        and torch.backends.mkldnn.is_available()
        and torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")
    )


class PackedLinear(nn.Module):
    """`nn.Linear` for a weight that `can_pack`. The packed copy is made on first use."""

    def __init__(self, weight: Tensor, bias: Tensor | None = None) -> None:
        super().__init__()
        self.weight = weight.detach()
        self.bias = None if bias is None else bias.detach()
        self._blocks: list[tuple[Any, Tensor | None]] = []  # copies of this layer share the list

    @staticmethod
    def runs_here() -> bool:
        return True

    def forward(self, inputs: Tensor) -> Tensor:
        blocks, prepared = self._blocks or self._pack_blocks(), self._prepare(inputs)
        if len(blocks) == 1:
            return self._multiply(prepared, *blocks[0])
        # numpy asks for huge pages. With torch's, faults on a step's logits take longer than the product.
        outputs = torch.from_numpy(np.empty((*inputs.shape[:-1], len(self.weight)), np.float32))
        for columns, block in zip(outputs.split(_BLOCK_COLUMNS, -1), blocks, strict=True):
            columns.copy_(self._multiply(prepared, *block))
        return outputs

    def multiply(self, rows: np.ndarray) -> np.ndarray:
        return self.forward(torch.from_numpy(rows)).numpy()

    def multiply_by_block(self, rows: np.ndarray) -> Iterator[np.ndarray]:
        """The product's columns, some at a time."""
        prepared = self._prepare(torch.from_numpy(rows))
        return (self._multiply(prepared, *block).numpy() for block in self._blocks or self._pack_blocks())

    def packed_only(self) -> Self:
        """Pack now, and let go of the plain weight."""
        self._pack_blocks()
        self.weight = self.weight.to("meta")
        return self

    def _pack_blocks(self) -> list[tuple[Any, Tensor | None]]:
        size = _BLOCK_COLUMNS if len(self.weight) > _MOST_COLUMNS else _MOST_COLUMNS
        weights = self.weight.split(size)
        biases = [None] * len(weights) if self.bias is None else self.bias.split(size)
        self._blocks[:] = [
            (self._pack(w.contiguous()), bias) for w, bias in zip(weights, biases, strict=True)
        ]
        return self._blocks

    def _prepare(self, inputs: Tensor) -> Any:
        return inputs

    def _pack(self, weight: Tensor) -> Any:
        return torch.ops.mkldnn._reorder_linear_weight(weight, _TYPICAL_ROWS)

    def _multiply(self, inputs: Any, packed: Any, bias: Tensor | None) -> Tensor:
        return torch.ops.mkldnn._linear_pointwise.default(inputs, packed, bias, *_NO_ACTIVATION)


class BFloat16Linear(PackedLinear):
    """Multiplies in bfloat16. Everything between the linear layers stays in float32."""

    @staticmethod
    def runs_here() -> bool:
        return torch.ops.mkldnn._is_mkldnn_bf16_supported()

    @staticmethod
    def is_native() -> bool:
        """Whether the CPU has instructions for it, without which it is no faster than float32."""
        return torch.cpu._is_avx512_bf16_supported()

    def _pack(self, weight: Tensor) -> Any:
        return super()._pack(weight.bfloat16())

    def _prepare(self, inputs: Tensor) -> Tensor:
        return inputs.bfloat16()

    def _multiply(self, inputs: Any, packed: Any, bias: Tensor | None) -> Tensor:
        outputs = super()._multiply(inputs, packed, None)
        return outputs.float() if bias is None else outputs + bias


class Int8Linear(PackedLinear):
    """Multiplies in int8, with a scale for each output channel and, as T5 needs, each input row."""

    def _pack(self, weight: Tensor) -> Any:
        # Without VNNI, the CPU adds pairs of products in 16 bits, which full-range weights would overflow.
        levels = 127 if torch.cpu._is_vnni_supported() else 63
        scales = weight.abs().amax(1).clamp(min=1e-12) / levels
        quantized = (weight / scales[:, None]).round().to(torch.int8)
        packed = torch.ops.onednn.qlinear_prepack(quantized, [_TYPICAL_ROWS, quantized.shape[1]])
        return packed, scales, torch.zeros(len(scales), dtype=torch.long)

    def _prepare(self, inputs: Tensor) -> tuple[Tensor, np.ndarray, tuple[int, ...]]:
        array = np.ascontiguousarray(inputs.numpy(force=True))
        quantized, row_scales = _quantize(array.reshape(-1, array.shape[-1]))
        return torch.from_numpy(quantized), row_scales, array.shape[:-1]

    def _multiply(self, inputs: Any, packed: Any, bias: Tensor | None) -> Tensor:
        quantized, row_scales, shape = inputs
        outputs = torch.ops.onednn.qlinear_pointwise.default(
            quantized, 1.0, 128, *packed, None, 1.0, 0, torch.float32, *_NO_ACTIVATION
        ).numpy()[: len(row_scales)]
        _scale(outputs, row_scales, None if bias is None else bias.numpy())
        return torch.from_numpy(outputs.reshape(*shape, -1))


@kernel
def _quantize(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Bytes around 128, and each row's scale. Spare rows follow, since oneDNN compiles for each shape."""
    step = max(_ROW_STEP, 2 ** int(np.log2(len(rows) + 1)) // _SHAPES_PER_DOUBLING)
    padded = len(rows) if len(rows) < _ROW_STEP else -(-len(rows) // step) * step
    quantized, scales = np.empty((padded, rows.shape[1]), np.uint8), np.empty(len(rows), np.float32)
    bits = rows.view(np.int32)  # without the sign, they sort like the sizes, and a loop over them vectorises
    for row in range(len(rows)):
        largest = np.int32(0)
        for i in range(rows.shape[1]):
            largest = max(largest, np.int32(bits[row, i] & 0x7FFFFFFF))
        scales[row] = max(float(np.int32(largest).view(np.float32)), 1e-12) / 127
        inverse = np.float32(1) / scales[row]
        for i in range(rows.shape[1]):
            quantized[row, i] = np.int32(rows[row, i] * inverse + np.float32(128.5))
    return quantized, scales


@kernel
def _scale(rows: np.ndarray, scales: np.ndarray, bias: np.ndarray | None) -> None:
    for row, scale in enumerate(scales):
        for i in range(rows.shape[1]):
            rows[row, i] = rows[row, i] * scale + (np.float32(0) if bias is None else bias[i])


LINEAR_LAYERS = {"float32": PackedLinear, "bfloat16": BFloat16Linear, "int8": Int8Linear}
