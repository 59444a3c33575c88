"""A private view of a model, which we may hook and speed up without touching the caller's."""

import copy

from torch import nn
from transformers import PreTrainedModel
from transformers.pytorch_utils import Conv1D

from hf_knn_diverse.models.linear import PackedLinear, can_pack

_MOST_PARAMETERS_TO_PACK = 1_500_000_000  # packing doubles the memory of the linear layers


def twin_of(model: PreTrainedModel, pack: bool = True) -> PreTrainedModel:
    """A model in eval mode with its own modules and hooks, and the same weights."""
    if any("forward" in vars(module) for module in model.modules()):
        # A patched `forward`, as `device_map` leaves it, is bound to its module: only a deep copy rebinds it.
        tensors = [*model.parameters(), *model.buffers()]
        return copy.deepcopy(model, {id(tensor): tensor for tensor in tensors}).eval()
    return _copy(model, pack and model.num_parameters() <= _MOST_PARAMETERS_TO_PACK)


def _copy(module: nn.Module, pack: bool) -> nn.Module:
    twin = object.__new__(type(module))
    if pack and type(module) in (nn.Linear, Conv1D) and can_pack(module.weight):
        twin = PackedLinear(module.weight.T if type(module) is Conv1D else module.weight, module.bias)
        state = {name: value for name, value in vars(module).items() if name.startswith("_forward")}
    else:
        state = vars(module)
    children = module._modules.items()
    vars(twin).update(
        {name: value.copy() if isinstance(value, dict) else value for name, value in state.items()},
        _modules={name: None if child is None else _copy(child, pack) for name, child in children},
        training=False,
    )
    return twin
