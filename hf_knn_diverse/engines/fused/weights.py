"""Where the T5, BART and Llama families keep the weights of a fused model."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from transformers import PreTrainedModel

from hf_knn_diverse.engines.fused.layers import Block, Layer, Norm, Stack, Sublayer
from hf_knn_diverse.engines.fused.top_log_probs import top_tokens
from hf_knn_diverse.kernels.attention import NO_BIAS, Heads
from hf_knn_diverse.kernels.bfloat16 import BFLOAT16
from hf_knn_diverse.kernels.linear import BFloat16Linear, PackedLinear
from hf_knn_diverse.models.architectures import LLAMA_FAMILY, architecture_of

_OWN_PACKAGES = ("transformers.", "torch.nn.", PackedLinear.__module__)
_ENCODER_DECODERS = ("t5", "mt5", "marian", "fsmt", "bart", "mbart", "m2m_100")
_LARGE_VOCABULARY = 8_192
_SPARE_TOKENS = 8
_FIXED_ROPES = ("default", "linear", "llama3", "yarn")  # the others change with a batch's length


@dataclass
class FusedModel:
    decoder: Stack
    head: PackedLinear  # its bias rules out the banned tokens
    head_scale: float  # of the decoder's states, before the head
    make_encoder: Callable[[], Stack]
    shortlister: (
        PackedLinear  # finds the top tokens, which are then scored exactly: the head, or it in bfloat16
    )

    @functools.cached_property
    def encoder(self) -> Stack:
        """Packed on first use, since `generate` brings the encoder's states."""
        return self.make_encoder()

    def top_tokens(self, states: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
        """See `top_tokens`. A lower precision than the head's finds some spares too."""
        return top_tokens(
            self.shortlister, states, size + _SPARE_TOKENS * (self.shortlister is not self.head)
        )


def can_fuse(model: PreTrainedModel) -> bool:
    """Whether an inference copy is of a known kind, packed, and not subclassed, adapted or hooked."""

    def is_plain(module: nn.Module) -> bool:
        is_hooked = module._forward_hooks or module._forward_pre_hooks
        is_known = type(module).__module__.startswith(_OWN_PACKAGES)
        return is_known and not is_hooked and not isinstance(module, nn.Linear)

    config = model.config
    is_known = config.model_type in _ENCODER_DECODERS and config.is_encoder_decoder
    if config.model_type in LLAMA_FAMILY:
        has_window = getattr(config, "sliding_window", None)
        is_known = not has_window and config.rope_parameters["rope_type"] in _FIXED_ROPES
    return is_known and all(map(is_plain, model.modules()))


def fuse(model: Any, banned_ids: Sequence[int] = (), is_exact: bool = True) -> FusedModel:
    """Our layers around the weights of a model that `can_fuse`."""
    config, architecture = model.config, architecture_of(model)
    assert architecture
    head = model.get_submodule(architecture.head)
    bias = model.final_logits_bias[0] if hasattr(model, "final_logits_bias") else head.bias
    bias = head.weight.new_zeros(len(head.weight)) if bias is None else bias.clone()
    bias[list(banned_ids)] = -torch.inf
    read = _t5 if config.model_type in ("t5", "mt5") else _bart if config.is_encoder_decoder else _llama
    decoder = read(model.get_decoder())
    if type(head) is not PackedLinear:  # attention waits on memory, and the products are no finer than this
        decoder = replace(decoder, cache_type=BFLOAT16)
    scale = config.d_model**-0.5 if config.model_type == "t5" and config.scale_decoder_outputs else 1
    head = type(head)(head.weight, bias)
    is_slow = type(head) is PackedLinear and len(bias) >= _LARGE_VOCABULARY
    gains = is_slow and not is_exact and BFloat16Linear.is_native()
    shortlister = BFloat16Linear(head.weight, bias) if gains else head
    return FusedModel(decoder, head, scale, lambda: read(model.get_encoder()), shortlister)


def _t5(stack: Any) -> Stack:
    def block(first: Any, *others: Any) -> Block:
        own, dense = first.SelfAttention, others[-1].DenseReluDense
        if hasattr(dense, "wi"):
            activations = _activated(dense.wi, dense.act)
        else:
            activations = _gated(_activated(dense.wi_0, dense.act), dense.wi_1.multiply)
        attention = Sublayer(_rms_norm(first.layer_norm), _joined(own.q, own.k, own.v), own.o.multiply)
        feed_forward = Sublayer(_rms_norm(others[-1].layer_norm), activations, dense.wo.multiply)
        if len(others) == 1:
            return Block(attention, feed_forward)
        cross = others[0].EncDecAttention
        cross_attention = Sublayer(_rms_norm(others[0].layer_norm), cross.q.multiply, cross.o.multiply)
        return Block(attention, feed_forward, cross_attention, _joined(cross.k, cross.v))

    config, first = stack.config, stack.block[0].layer[0].SelfAttention
    farthest = max(config.relative_attention_max_distance, config.relative_attention_num_buckets)
    bias = first.compute_bias(farthest + 1, 2 * farthest + 1)[0, :, -1].T
    return Stack(
        embed=lambda tokens, _: stack.embed_tokens.forward(tokens),
        blocks=[block(*each.layer) for each in stack.block],
        heads=Heads(config.num_heads, config.num_heads, config.d_kv, 1.0),
        bias=bias.detach().contiguous().numpy(),
        norms_first=True,
        last_norm=_rms_norm(stack.final_layer_norm),
    )


def _bart(stack: Any) -> Stack:
    def norm(module: Any) -> Norm:
        return Norm(module.weight.detach().numpy(), module.bias.detach().numpy(), module.eps, is_centred=True)

    def block(layer: Any) -> Block:
        own, activations = layer.self_attn, _activated(layer.fc1, layer.activation_fn)
        read = _joined(own.q_proj, own.k_proj, own.v_proj)
        attention = Sublayer(norm(layer.self_attn_layer_norm), read, own.out_proj.multiply)
        feed_forward = Sublayer(norm(layer.final_layer_norm), activations, layer.fc2.multiply)
        if not hasattr(layer, "encoder_attn"):
            return Block(attention, feed_forward)
        cross, cross_norm = layer.encoder_attn, norm(layer.encoder_attn_layer_norm)
        cross_attention = Sublayer(cross_norm, cross.q_proj.multiply, cross.out_proj.multiply)
        return Block(attention, feed_forward, cross_attention, _joined(cross.k_proj, cross.v_proj))

    places = stack.embed_positions
    table = places.weights if hasattr(places, "weights") else places.weight
    # BART skips two rows, FSMT and M2M100 skip all up to padding's, and Marian skips none.
    first_row = getattr(places, "offset", 0) if places.padding_idx is None else places.padding_idx + 1
    scale = getattr(stack, "embed_scale", 1)  # the others scale inside `embed_tokens`
    first_norm = getattr(stack, "layernorm_embedding", nn.Identity())

    def embed(tokens: Tensor, positions: Tensor) -> Tensor:
        return first_norm(stack.embed_tokens(tokens) * scale + table[first_row + positions])

    first, norms_first = stack.layers[0].self_attn, hasattr(stack, "layer_norm")
    return Stack(
        embed=embed,
        blocks=[block(layer) for layer in stack.layers],
        heads=Heads(first.num_heads, first.num_heads, first.head_dim, first.scaling),
        bias=NO_BIAS,
        norms_first=norms_first,
        last_norm=norm(stack.layer_norm) if norms_first else None,
    )


def _llama(stack: Any) -> Stack:
    def block(layer: Any) -> Block:
        own, mlp = layer.self_attn, layer.mlp
        read = _joined(own.q_proj, own.k_proj, own.v_proj)
        if hasattr(own, "q_norm"):  # Qwen3
            read = _with_head_norms(read, own)
        activations = _gated(_activated(mlp.gate_proj, mlp.act_fn), mlp.up_proj.multiply)
        return Block(
            Sublayer(_rms_norm(layer.input_layernorm), read, own.o_proj.multiply),
            Sublayer(_rms_norm(layer.post_attention_layernorm), activations, mlp.down_proj.multiply),
        )

    def rotation(positions: np.ndarray) -> list[np.ndarray]:
        return [
            each[0].numpy() for each in stack.rotary_emb(torch.ones(0), torch.from_numpy(positions)[None])
        ]

    config, first = stack.config, stack.layers[0].self_attn
    return Stack(
        embed=lambda tokens, _: stack.embed_tokens.forward(tokens),
        blocks=[block(layer) for layer in stack.layers],
        heads=Heads(config.num_attention_heads, config.num_key_value_heads, first.head_dim, first.scaling),
        bias=NO_BIAS,
        norms_first=True,
        last_norm=_rms_norm(stack.norm),
        rotation=rotation,
    )


def _with_head_norms(read: Layer, attention: Any) -> Layer:
    """Normalises each head of the queries, and of the keys."""
    sizes = len(attention.q_proj.weight), len(attention.k_proj.weight)
    norms = _rms_norm(attention.q_norm), _rms_norm(attention.k_norm)

    def normalised(states: np.ndarray) -> np.ndarray:
        rows = read(states)
        for part, norm in zip(np.split(rows, np.cumsum(sizes), 1), norms, strict=False):
            part[:] = norm(np.ascontiguousarray(part).reshape(-1, attention.head_dim)).reshape(part.shape)
        return rows

    return normalised


def _rms_norm(module: Any) -> Norm:
    weight = module.weight.detach().numpy()
    return Norm(weight, np.zeros_like(weight), module.variance_epsilon, is_centred=False)


def _joined(*layers: PackedLinear) -> Layer:
    """A single product for layers that read the same input."""
    biases = [layer.bias for layer in layers if layer.bias is not None]
    joined = type(layers[0])(
        torch.cat([each.weight for each in layers]), torch.cat(biases) if biases else None
    )
    return joined.packed_only().multiply


def _activated(layer: PackedLinear, activation: Callable[[Tensor], Tensor]) -> Layer:
    activation = torch.relu_ if isinstance(activation, nn.ReLU) else activation
    return lambda states: activation(torch.from_numpy(layer.multiply(states))).numpy()


def _gated(gate: Layer, layer: Layer) -> Layer:
    return lambda states: gate(states) * layer(states)
