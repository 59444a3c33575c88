"""A private view of a model, which we may hook and speed up without touching the caller's."""

import copy

from torch import nn
from transformers import PreTrainedModel
from transformers.pytorch_utils import Conv1D

from hf_knn_diverse.models.linear import LINEAR_LAYERS, PackedLinear, can_pack
from hf_knn_diverse.settings import Precision

_MOST_PARAMETERS_TO_PACK = 1_500_000_000  # packing doubles the memory of the linear layers


def twin_of(model: PreTrainedModel, pack: bool = True, precision: str | None = None) -> PreTrainedModel:
    """A model in eval mode with its own modules and hooks, and the same weights."""
    if any("forward" in vars(module) for module in model.modules()):
        # A patched `forward`, as `device_map` leaves it, is bound to its module: only a deep copy rebinds it.
        tensors = [*model.parameters(), *model.buffers()]
        return copy.deepcopy(model, {id(tensor): tensor for tensor in tensors}).eval()
    pack = pack and model.num_parameters() <= _MOST_PARAMETERS_TO_PACK
    return _copy(model, LINEAR_LAYERS[precision or Precision.FLOAT32] if pack else None)


def _copy(module: nn.Module, linear: type[PackedLinear] | None) -> nn.Module:
    twin = object.__new__(type(module))
    if linear and type(module) in (nn.Linear, Conv1D) and can_pack(module.weight):
        twin = linear(module.weight.T if type(module) is Conv1D else module.weight, module.bias)
        state = {name: value for name, value in vars(module).items() if name.startswith("_forward")}
    else:
        state = vars(module)
    children = module._modules.items()
    vars(twin).update(
        {name: value.copy() if isinstance(value, dict) else value for name, value in state.items()},
        _modules={name: None if child is None else _copy(child, linear) for name, child in children},
        training=False,
    )
    return twin
