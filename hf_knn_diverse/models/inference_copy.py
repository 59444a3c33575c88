"""A copy of a model for inference, which we may hook and speed up without touching the caller's."""

import copy
import functools
from collections.abc import Callable

import torch
from torch import nn
from transformers import PreTrainedModel
from transformers.pytorch_utils import Conv1D

from hf_knn_diverse.errors import UserError
from hf_knn_diverse.kernels.forking import survive_forks
from hf_knn_diverse.kernels.linear import LINEAR_LAYERS, PackedLinear, can_pack
from hf_knn_diverse.settings import Precision

_MOST_PARAMETERS_TO_PACK = 1_500_000_000  # packing in float32 doubles the memory of the linear layers


class ReadOnlyHook(functools.partial):
    """A pre-hook of ours that only reads. An inference copy goes without it, and so can still be fused."""


def inference_copy(
    model: PreTrainedModel, pack: bool = True, precision: str | None = None
) -> PreTrainedModel:
    """A model in eval mode with its own modules and hooks. It shares the weights unless it must cast them."""
    if precision not in (None, *Precision):
        raise UserError(f"precision must be one of {', '.join(Precision)}, not {precision!r}.")
    survive_forks()
    if pack and model.dtype != torch.float32 and model.device.type == "cpu" and not _is_patched(model):
        is_small = model.num_parameters() <= _MOST_PARAMETERS_TO_PACK
        if precision == Precision.INT8 or (
            is_small and can_pack(torch.ones(1))
        ):  # packing starts from float32
            model = _cast(_copy(model, None), Precision.FLOAT32) if model.dtype.itemsize == 2 else model
    precision = precision or (Precision.FLOAT32 if model.dtype == torch.float32 else None)
    if _is_patched(model):
        return _cast(copy_of(model), precision)
    linear = LINEAR_LAYERS[precision] if precision else None
    too_large = linear is PackedLinear and model.num_parameters() > _MOST_PARAMETERS_TO_PACK
    if pack and linear and not too_large and can_pack(next(model.parameters())) and linear.runs_here():
        return _copy(model, linear)
    return _cast(_copy(model, None), precision)


def copy_of(model: PreTrainedModel) -> PreTrainedModel:
    """A model with modules and hooks of its own, around the same weights."""
    if not _is_patched(model):
        return _copy(model, None)
    # A patched `forward`, as `device_map` leaves it, is bound to its module: only a deep copy rebinds it.
    tensors = [*model.parameters(), *model.buffers()]
    return copy.deepcopy(model, {id(tensor): tensor for tensor in tensors}).eval()


def _is_patched(model: PreTrainedModel) -> bool:
    return any("forward" in vars(module) for module in model.modules())


def _cast(copied: PreTrainedModel, precision: str | None) -> PreTrainedModel:
    if precision == Precision.INT8:
        raise UserError("int8 needs a float32 model on an x86 CPU with AVX2. On a GPU, use bfloat16.")
    if precision is None or copied.dtype == (dtype := getattr(torch, precision)):
        return copied
    cast = {id(p): nn.Parameter(p.to(dtype), False) for p in copied.parameters() if p.is_floating_point()}
    for module in copied.modules():
        module._parameters = {name: cast.get(id(p), p) for name, p in module._parameters.items()}
        for (
            name,
            buffer,
        ) in module._buffers.items():  # such as positions; rotary frequencies need their digits
            if buffer is not None and buffer.is_floating_point() and "inv_freq" not in name:
                module._buffers[name] = buffer.to(dtype)
    return copied


def _copy(module: nn.Module, linear: Callable[..., nn.Module] | None) -> nn.Module:
    copied = object.__new__(type(module))
    state = vars(module)
    if linear and type(module) in (nn.Linear, Conv1D) and can_pack(state["_parameters"].get("weight")):
        weight = module.get_parameter("weight")
        copied = linear(weight.T if type(module) is Conv1D else weight, module.bias)
        state = {name: value for name, value in state.items() if name.startswith("_forward")}  # the hooks
    vars(copied).update(
        {name: value.copy() if isinstance(value, dict) else value for name, value in state.items()},
        _modules={
            name: None if child is None else _copy(child, linear) for name, child in module._modules.items()
        },
        training=False,
    )
    for key, hook in list(copied._forward_pre_hooks.items()):
        if isinstance(hook, ReadOnlyHook):
            del copied._forward_pre_hooks[key]
    return copied
