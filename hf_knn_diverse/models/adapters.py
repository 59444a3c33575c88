"""PEFT adapters: finding one in a model, saving it with a store, and putting it back."""

import json
from typing import Any

import torch
from torch import Tensor
from transformers import PreTrainedModel

from hf_knn_diverse.errors import UserError, import_extra

_MOST_DIFFERENCE = 0.005  # as a share of the weights' norm; rounding to bfloat16 stays under it


def unwrapped(model: Any) -> PreTrainedModel:
    """The transformers model inside a `PeftModel`, with the adapter's layers in it."""
    if getattr(getattr(model, "active_peft_config", None), "is_prompt_learning", False):
        raise UserError(_PROMPT_LEARNING)
    return model.get_base_model() if hasattr(model, "get_base_model") else model


_PROMPT_LEARNING = "PEFT's prompt tuning and prefix tuning are not supported. Use an adapter such as LoRA."


def check_generates_plainly(model: PreTrainedModel) -> None:
    """In `generate`, PEFT works through a patched method and hooks, which our search would bypass."""
    owner = getattr(vars(model).get("prepare_inputs_for_generation"), "__self__", None)
    unwrapped(owner)
    hooks = (hook for module in model.modules() for hook in module._forward_pre_hooks.values())
    if any("adapter_names" in getattr(hook, "keywords", ()) for hook in hooks):
        raise UserError(
            "Group beam search does not support adapter_names. Call set_adapter, and generate for each."
        )


def active_adapter(model: PreTrainedModel) -> str | None:
    """Its name. An adapter that is merged into the weights is part of those."""
    layer = next((each for each in model.modules() if hasattr(each, "adapter_layer_names")), None)
    if layer is None or layer.disable_adapters or layer.merged:
        return None
    if len(layer.active_adapters) != 1:
        raise UserError("Several adapters are active. Combine them with add_weighted_adapter, or choose one.")
    return layer.active_adapters[0]


def adapter_of(model: PreTrainedModel) -> tuple[dict[str, Any], dict[str, Tensor]] | None:
    """The active adapter's configuration and weights."""
    if (name := active_adapter(model)) is None:
        return None
    weights = import_extra("peft", "peft").get_peft_model_state_dict(
        model, adapter_name=name, save_embedding_layers=False
    )
    config = model.peft_config[name].to_dict() | {
        "base_model_name_or_path": None
    }  # which may be a private path
    return json.loads(json.dumps(config, default=sorted)), {
        key: each.detach().to("cpu", torch.float32, copy=True) for key, each in weights.items()
    }


def with_adapter(
    model: PreTrainedModel, config: dict[str, Any], weights: dict[str, Tensor]
) -> PreTrainedModel:
    peft = import_extra("peft", "peft")
    with torch.random.fork_rng([]):
        peft.inject_adapter_in_model(peft.get_peft_config(dict(config)), model)
    peft.set_peft_model_state_dict(model, weights)
    return model.eval()


def are_alike(weights: dict[str, Tensor], others: dict[str, Tensor]) -> bool:
    return weights.keys() == others.keys() and all(
        each.shape == others[key].shape and (each - others[key]).norm() <= _MOST_DIFFERENCE * each.norm()
        for key, each in weights.items()
    )
