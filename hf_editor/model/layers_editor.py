"""A pre-norm Transformer whose decoder sees its whole sequence.

Layers work on packed states, (tokens, width). Only attention sees padding.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self, cast

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.utils.checkpoint import checkpoint

from .configuration_editor import EditorConfig
from .layout_editor import Layout, to_tensor
from .pretrained_editor import PretrainedEncoder
from .sequences_editor import UNKNOWN, Origin, Sequences

Source = tuple[Tensor, Tensor, Tensor | None]  # a layer's keys and values of the source, and its padding


class Wanted(NamedTuple):
    """The tokens whose states are needed."""

    tokens: Tensor  # their indices among the packed
    layout: Layout


class Layer(nn.Module):
    gradient_checkpointing = False  # transformers sets it

    def __init__(self, config: EditorConfig, reads_source: bool) -> None:
        super().__init__()
        width, self.dropout = config.d_model, config.dropout
        self.attention_norm = nn.LayerNorm(width)
        self.attention_in = nn.Linear(width, 3 * width, bias=False)
        self.attention_out = nn.Linear(width, width, bias=False)
        if reads_source:
            self.cross_norm = nn.LayerNorm(width)
            self.cross_query = nn.Linear(width, width, bias=False)
            self.cross_key_value = nn.Linear(width, 2 * width, bias=False)
            self.cross_out = nn.Linear(width, width, bias=False)
        self.ffn_norm = nn.LayerNorm(width)
        self.ffn_in = nn.Linear(width, config.ffn_dim, bias=False)
        self.ffn_out = nn.Linear(config.ffn_dim, width, bias=False)

    def forward(
        self, states: Tensor, layout: Layout, source: Source | None = None, wanted: Wanted | None = None
    ) -> Tensor:
        """With `wanted`, the other tokens serve as keys and values, and go no further.

        The parts skip `nn.Module.__call__`, whose checks for hooks slow one sentence by several percent.
        """
        query, key, value = layout.parts_by_head(_read(states, self.attention_norm, self.attention_in), 3)
        if wanted:
            states, layout = states.index_select(0, wanted.tokens), wanted.layout
        states = self._add(states, self.attention_out, layout.attend(query, key, value, layout.bias))
        if source:
            query = layout.by_head(_read(states, self.cross_norm, self.cross_query))
            states = self._add(states, self.cross_out, layout.attend(query, *source))
        return self._add(states, self.ffn_out, _read(states, self.ffn_norm, self.ffn_in).relu_())

    def run(self, *inputs: Any) -> Tensor:
        if self.gradient_checkpointing and self.training:
            return checkpoint(self, *inputs, use_reentrant=False)
        return self(*inputs)

    def read_source(self, states: Tensor, layout: Layout) -> Source:
        key, value = layout.parts_by_head(self.cross_key_value(states), 2)
        return key.contiguous(), value.contiguous(), layout.padding

    def _add(self, states: Tensor, linear: nn.Linear, inputs: Tensor) -> Tensor:
        update = linear.forward(inputs)
        return (F.dropout(update, self.dropout) if self.training else update).add_(states)


def _read(states: Tensor, norm: nn.LayerNorm, linear: nn.Linear) -> Tensor:
    return linear.forward(torch.layer_norm(states, norm.normalized_shape, norm.weight, norm.bias, norm.eps))


class Transformer(nn.Module):
    def __init__(self, config: EditorConfig) -> None:
        super().__init__()
        self.width, self.heads, self.dropout = config.d_model, config.num_attention_heads, config.dropout
        self.vocab_size = config.vocab_size
        self.tokens = nn.Embedding(config.vocab_size, self.width)
        self.token_head = nn.Linear(self.width, config.vocab_size, bias=False)  # tied to `tokens`
        origins = Origin.OUTDATED + config.repairs_matches
        self.origins = nn.Embedding(origins, self.width) if config.recipe == "default" else None
        self.pretrained = PretrainedEncoder(config) if config.pretrained_config else None
        self.encoder = nn.ModuleList(Layer(config, False) for _ in range(config.encoder_layers))
        self.decoder = nn.ModuleList(Layer(config, True) for _ in range(config.decoder_layers))
        self.encoder_norm = nn.LayerNorm(self.width)
        self.decoder_norm = nn.LayerNorm(self.width)

    def vectors(self, ids: Tensor) -> Tensor:
        """A token that only the pretrained encoder knows can be read, and kept in a draft."""
        if self.pretrained is None:
            return self.tokens(ids)
        inherited = self.pretrained.from_embeddings(self.pretrained.embeddings(ids))
        return self.tokens(ids.where(ids < self.vocab_size, UNKNOWN)) + inherited / self.width**0.5

    def embed(self, vectors: Tensor, mask: np.ndarray) -> tuple[Tensor, Layout]:
        """Add each token's position."""
        device = vectors.device
        autocast = torch.is_autocast_enabled(device.type)
        dtype = torch.get_autocast_dtype(device.type) if autocast else vectors.dtype
        layout = Layout.of(mask, self.width, self.heads, dtype, device)
        states = layout.positions.add(vectors, alpha=self.width**0.5).to(dtype)
        return F.dropout(states, self.dropout) if self.training else states, layout

    def encode(
        self, input_ids: np.ndarray, mask: np.ndarray, source_states: Tensor | None = None
    ) -> "Decoder":
        device = self.tokens.weight.device
        vectors = self.vectors(to_tensor(input_ids[mask], device))
        if self.pretrained is not None:
            inherited = self.pretrained.states(input_ids, mask) if source_states is None else source_states
            vectors = vectors + self.pretrained.from_states(inherited) / self.width**0.5
        states, layout = self.embed(vectors, mask)
        for layer in self.encoder:
            states = cast(Layer, layer).run(states, layout)
        states = self.encoder_norm(states)
        return Decoder(
            self, [cast(Layer, layer).read_source(states, layout) for layer in self.decoder], device
        )


@dataclass(frozen=True)
class Decoder:
    """The decoder, bound to a batch of sources whose keys and values serve every pass."""

    transformer: Transformer
    sources: list[Source]  # for each layer
    device: torch.device
    noise: Callable[[tuple[int, ...]], np.ndarray] | None = None  # of a given shape, for the final states

    def __getitem__(self, rows: np.ndarray) -> Self:
        """The decoder for the marked rows."""
        return self if rows.all() else self.at(rows.nonzero()[0])

    def at(self, numbers: np.ndarray) -> Self:
        """The decoder for the rows of these numbers, which may repeat."""
        index = self.tensor(numbers)
        sources = [
            (
                key.index_select(0, index),
                value.index_select(0, index),
                padding if padding is None else padding[index],
            )
            for key, value, padding in self.sources
        ]
        return replace(self, sources=sources)

    def __call__(self, sequences: Sequences) -> Tensor:
        """States, (batch, length, width)."""
        states, layout = self._embed(sequences)
        return layout.unpack(self._run(states, layout))

    def token_logits(self, sequences: Sequences, marked: np.ndarray) -> Tensor:
        """(marked positions, vocabulary)."""
        states, layout = self._embed(sequences)
        wanted = Wanted(self.tensor(marked[sequences.mask].nonzero()[0]), layout.only(marked))
        return self.transformer.token_head(self._run(states, layout, wanted))

    def tensor(self, array: np.ndarray) -> Tensor:
        return to_tensor(array, self.device)

    def pick(self, values: Tensor, marked: np.ndarray) -> Tensor:
        """`values[marked]`, with a faster backward pass."""
        return values.flatten(0, marked.ndim - 1).index_select(0, self.tensor(np.flatnonzero(marked)))

    def _embed(self, sequences: Sequences) -> tuple[Tensor, Layout]:
        model, mask = self.transformer, sequences.mask
        vectors = model.vectors(self.tensor(sequences.ids[mask]))
        if model.origins is not None:
            vectors = vectors + model.origins(self.tensor(sequences.seen_origins[mask]))
        return model.embed(vectors, mask)

    def _run(self, states: Tensor, layout: Layout, wanted: Wanted | None = None) -> Tensor:
        *early, (last, last_source) = zip(
            cast(list[Layer], self.transformer.decoder), self.sources, strict=True
        )
        for layer, source in early:
            states = layer.run(states, layout, source)
        states = self.transformer.decoder_norm(last.run(states, layout, last_source, wanted))
        return states if self.noise is None else states + torch.as_tensor(self.noise(states.shape)).to(states)
