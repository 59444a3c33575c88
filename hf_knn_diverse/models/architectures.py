"""Where each supported architecture keeps the modules that we read or wrap."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import torch
from torch import Tensor, nn
from torch.utils.hooks import RemovableHandle
from transformers import PreTrainedModel

from hf_knn_diverse.errors import UserError
from hf_knn_diverse.models.inference_copy import ReadOnlyHook


@dataclass(frozen=True)
class Architecture:
    blocks: str  # the decoder's list of blocks, from the model
    feed_forward: str  # from a block
    cross_attention: str | None = None  # from a block
    head: str = "lm_head"
    time_first: bool = False  # blocks see (time, batch, width)


_T5 = Architecture("decoder.block", "layer.2.DenseReluDense", "layer.1.EncDecAttention")
_BART = Architecture("model.decoder.layers", "fc1", "encoder_attn")
_FSMT = Architecture("model.decoder.layers", "fc1", "encoder_attn", "model.decoder.output_projection", True)

ARCHITECTURES = {
    **dict.fromkeys(["t5", "mt5"], _T5),
    **dict.fromkeys(["marian", "bart", "mbart", "m2m_100"], _BART),
    "fsmt": _FSMT,
    "whisper": replace(_BART, head="proj_out"),
}
LLAMA_FAMILY = ("llama", "mistral", "qwen2", "qwen3")
_FEED_FORWARD_NAMES = ("mlp", "feed_forward", "ffn", "fc1")


def architecture_of(model: PreTrainedModel) -> Architecture | None:
    """An encoder-decoder must be listed. A language model is known by its structure, whatever its family."""
    if model.config.is_encoder_decoder:
        return ARCHITECTURES.get(model.config.model_type)
    paths = {module: path for path, module in model.named_modules()}
    depth = getattr(model.config.get_text_config(decoder=True), "num_hidden_layers", None)
    stacks = (
        each
        for each in model.get_decoder().modules()
        if isinstance(each, nn.ModuleList) and len(each) == depth
    )
    found = ((blocks, name) for blocks in stacks for name in _FEED_FORWARD_NAMES if hasattr(blocks[-1], name))
    head = paths.get(model.get_output_embeddings())
    return next((Architecture(paths[blocks], name, head=head) for blocks, name in found if head), None)


def position_limit(model: PreTrainedModel) -> int:
    """The most tokens on either side. T5 has no hard limit, and gets the length that it was trained on."""
    config = model.config if model.config.is_encoder_decoder else model.config.get_text_config(decoder=True)
    return getattr(config, "max_position_embeddings", None) or 512


def key_module(model: PreTrainedModel, key_layer: str) -> nn.Module:
    """The module whose input is the key: `key_layer` is "ffn", "final" or a module's path."""
    name = type(model).__name__
    if not model.can_generate():
        raise UserError(f"{name} cannot generate text. Use a sequence-to-sequence or decoder-only model.")
    path = key_layer
    if key_layer in ("ffn", "final"):
        architecture = architecture_of(model)
        if architecture is None:
            raise UserError(
                f"{name} is not among the known architectures ({', '.join(ARCHITECTURES)}, and most language "
                "models). Set key_layer (--key-layer) to the path of the module whose input is the key."
            )
        last = len(model.get_submodule(architecture.blocks)) - 1
        feed_forward = f"{architecture.blocks}.{last}.{architecture.feed_forward}"
        path = feed_forward if key_layer == "ffn" else architecture.head
    try:
        return model.get_submodule(path)
    except AttributeError as error:
        raise UserError(f"{name} has no module {path!r}. Use ffn, final or a module's path.") from error


def watch_keys(model: PreTrainedModel, key_layer: str, receive: Callable[[Tensor], None]) -> RemovableHandle:
    """Pass the keys of every forward pass to `receive`, as (batch, time, width)."""
    module = key_module(model, key_layer)
    architecture = architecture_of(model)
    time_first = architecture and architecture.time_first and module is not key_module(model, "final")

    def hook(_module: nn.Module, inputs: tuple[Tensor, ...]) -> None:
        if not inputs or inputs[0].ndim != 3 or not torch.is_floating_point(inputs[0]):
            raise UserError(f"The input of {key_layer!r} is not one vector per token. Name another module.")
        receive(inputs[0].transpose(0, 1) if time_first else inputs[0])

    return module.register_forward_pre_hook(ReadOnlyHook(hook))
