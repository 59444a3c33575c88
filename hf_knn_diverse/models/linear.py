"""Linear layers for inference on x86 CPUs, with weights laid out once for oneDNN."""

import functools

import numpy as np
import torch
from torch import Tensor, nn

from hf_knn_diverse.models.kernels import kernel
from hf_knn_diverse.settings import Precision

_TYPICAL_ROWS = 256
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

    @staticmethod
    def runs_here() -> bool:
        return True

    @functools.cached_property
    def packed(self) -> Tensor:
        return torch.ops.mkldnn._reorder_linear_weight(self.weight.contiguous(), _TYPICAL_ROWS)

    def forward(self, inputs: Tensor) -> Tensor:
        return torch.ops.mkldnn._linear_pointwise.default(inputs, self.packed, self.bias, *_NO_ACTIVATION)


class BFloat16Linear(PackedLinear):
    """Multiplies in bfloat16. Everything between the linear layers stays in float32."""

    @staticmethod
    def runs_here() -> bool:
        return torch.ops.mkldnn._is_mkldnn_bf16_supported()

    @functools.cached_property
    def packed(self) -> Tensor:
        return torch.ops.mkldnn._reorder_linear_weight(self.weight.bfloat16().contiguous(), _TYPICAL_ROWS)

    def forward(self, inputs: Tensor) -> Tensor:
        outputs = torch.ops.mkldnn._linear_pointwise.default(
            inputs.bfloat16(), self.packed, None, *_NO_ACTIVATION
        )
        return outputs.float() if self.bias is None else outputs + self.bias


class Int8Linear(PackedLinear):
    """Multiplies in int8, with a scale for each output channel and, as T5 needs, each input row."""

    @functools.cached_property
    def scales(self) -> Tensor:
        # Without VNNI, the CPU adds pairs of products in 16 bits, which full-range weights would overflow.
        levels = 127 if torch.cpu._is_vnni_supported() else 63
        return self.weight.abs().amax(1).clamp(min=1e-12) / levels

    @functools.cached_property
    def zero_points(self) -> Tensor:
        return torch.zeros(len(self.weight), dtype=torch.long)

    @functools.cached_property
    def packed(self) -> Tensor:
        quantized = (self.weight / self.scales[:, None]).round().to(torch.int8).contiguous()
        return torch.ops.onednn.qlinear_prepack(quantized, [_TYPICAL_ROWS, quantized.shape[1]])

    def forward(self, inputs: Tensor) -> Tensor:
        rows = np.ascontiguousarray(inputs.detach().numpy()).reshape(-1, inputs.shape[-1])
        quantized, row_scales = map(torch.from_numpy, _quantize(rows))
        weights = (self.packed, self.scales, self.zero_points)
        outputs = torch.ops.onednn.qlinear_pointwise.default(
            quantized, 1.0, 128, *weights, None, 1.0, 0, torch.float32, *_NO_ACTIVATION
        ).mul_(row_scales)
        return (outputs if self.bias is None else outputs.add_(self.bias)).view(*inputs.shape[:-1], -1)


@kernel
def _quantize(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Bytes around 128, and each row's scale."""
    quantized, scales = np.empty(rows.shape, np.uint8), np.empty((len(rows), 1), np.float32)
    bits = rows.view(np.int32)  # without the sign, they sort like the sizes, and a loop over them vectorises
    for row in range(len(rows)):
        largest = np.int32(0)
        for i in range(rows.shape[1]):
            largest = max(largest, np.int32(bits[row, i] & 0x7FFFFFFF))
        scales[row, 0] = max(np.int32(largest).view(np.float32), 1e-12) / 127
        inverse = np.float32(1) / scales[row, 0]
        for i in range(rows.shape[1]):
            quantized[row, i] = np.int32(rows[row, i] * inverse + np.float32(128.5))
    return quantized, scales


LINEAR_LAYERS: dict[str, type[PackedLinear]] = {
    Precision.FLOAT32: PackedLinear,
    Precision.BFLOAT16: BFloat16Linear,
    Precision.INT8: Int8Linear,
}
