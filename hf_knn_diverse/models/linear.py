"""Linear layers for inference on x86 CPUs, with weights laid out once for oneDNN."""

import functools

import torch
from torch import Tensor, nn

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
        rows = inputs.reshape(-1, inputs.shape[-1])
        row_scales = rows.abs().amax(1, keepdim=True).clamp_(min=1e-12).div_(127)
        quantized = rows.div(row_scales).add_(128.5).to(torch.uint8)
        weights = (self.packed, self.scales, self.zero_points)
        outputs = torch.ops.onednn.qlinear_pointwise.default(
            quantized, 1.0, 128, *weights, None, 1.0, 0, torch.float32, *_NO_ACTIVATION
        ).mul_(row_scales)
        return (outputs if self.bias is None else outputs.add_(self.bias)).view(*inputs.shape[:-1], -1)


LINEAR_LAYERS: dict[str, type[PackedLinear]] = {
    Precision.FLOAT32: PackedLinear,
    Precision.BFLOAT16: BFloat16Linear,
    Precision.INT8: Int8Linear,
}
