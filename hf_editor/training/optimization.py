"""Optimisers, the learning rate, and arithmetic that suits the hardware."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel

from hf_editor.settings import Precision, TrainingSettings
from hf_editor.training.muon import Muon

FIRST_RATE = 1e-7
MUON_RATE_FACTOR = 1.7  # the layers do best at a higher rate than the embeddings
_IN_A_LAYER = re.compile(r"coder\.(layers\.)?\d")


def new_optimizers(model: nn.Module, settings: TrainingSettings) -> list[torch.optim.Optimizer]:
    """AdamW, with Muon (Jordan et al. 2024) for the layers' matrices if the settings ask for it."""
    for_muon: list[nn.Parameter] = []
    matrices: list[nn.Parameter] = []
    vectors: list[nn.Parameter] = []
    for name, weight in model.named_parameters():
        if not weight.requires_grad:
            continue
        if weight.ndim == 2 and settings.optimizer == "muon" and _IN_A_LAYER.search(name):
            for_muon.append(weight)
        else:
            (matrices if weight.ndim == 2 else vectors).append(weight)
    groups: list[dict[str, Any]] = [{"params": matrices}, {"params": vectors, "weight_decay": 0.0}]
    decay = settings.weight_decay
    adam = torch.optim.AdamW(groups, betas=(0.9, 0.98), weight_decay=decay, fused=True)
    if not for_muon:
        return [adam]
    return [adam, Muon(for_muon, decay, MUON_RATE_FACTOR)]


def learning_rate(settings: TrainingSettings, step: int, total_steps: int) -> float:
    """The rate of the update that follows `step` finished ones."""
    peak, warmed = settings.learning_rate, (step + 1) / settings.warmup_steps
    warming = FIRST_RATE + (peak - FIRST_RATE) * warmed
    if settings.schedule == "inverse-sqrt":
        return min(warming, peak / warmed**0.5)
    return min(warming, peak * (1 - step / total_steps))


def uses_bf16(precision: Precision, device: torch.device) -> bool:
    if precision != "auto":
        return precision == "bfloat16"
    if device.type == "cpu":
        capabilities = torch.cpu.get_capabilities()
        return any(capabilities.get(name) for name in ("avx512_bf16", "amx_bf16"))
    return device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)


@contextmanager
def mixed_precision(bf16: bool, device: torch.device) -> Iterator[None]:
    """Autocast, with the attention kernels that are fast on short sentences of ever-changing length.

    On a CPU, the fused kernel's bf16 backward pass takes five times as long as plain products.
    On a GPU, cuDNN's kernel makes a new plan for each shape.
    """
    plain_in_bf16 = torch.backends.cuda.fp16_bf16_reduction_math_sdp_allowed()  # a CPU obeys it too
    fused = (
        SDPBackend.FLASH_ATTENTION if device.type == "cpu" and not bf16 else SDPBackend.EFFICIENT_ATTENTION
    )
    torch.backends.cuda.allow_fp16_bf16_reduction_math_sdp(True)
    try:
        with torch.autocast(device.type, torch.bfloat16, bf16), sdpa_kernel([fused, SDPBackend.MATH]):
            yield
    finally:
        torch.backends.cuda.allow_fp16_bf16_reduction_math_sdp(plain_in_bf16)
