"""A pre-norm Transformer whose decoder sees its whole sequence.

Layers work on packed states, (tokens, width). Only attention sees padding.
"""

import functools
from dataclasses import dataclass
from typing import Self, cast

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .configuration_editor import EditorConfig
from .sequences_editor import Origin, Sequences


@functools.lru_cache(maxsize=128)
def sinusoids(length: int, width: int) -> np.ndarray:
    angles = np.arange(length)[:, None] * np.geomspace(np.pi / 2, 1 / 1024, width // 2)
    return np.hstack([np.sin(angles), np.cos(angles)]).astype(np.float32)


@functools.lru_cache(maxsize=32)
def distance_bias(length: int, heads: int) -> np.ndarray:
    """(heads, length, length): ALiBi (Press et al. 2022), with even heads leaning left and odd ones right."""
    offsets = np.arange(length) - np.arange(length)[:, None]
    head = np.arange(heads)[:, None, None]
    slopes = 8.0 ** -(head // 2 * 4 / heads)
    return (-slopes * np.abs(offsets + (-1) ** head)).astype(np.float32)


def to_tensor(array: np.ndarray, device: torch.device) -> Tensor:
    return torch.from_numpy(array).to(device, non_blocking=True)


def to_numpy(values: Tensor) -> np.ndarray:
    return values.detach().float().cpu().numpy()


class Layout:
    """Where packed tokens lie in their padded batch, and what attention may see of them."""

    def __init__(self, mask: np.ndarray, heads: int, like: Tensor) -> None:
        self.shape, self.heads, self.is_full = mask.shape, heads, mask.all()
        padding = np.where(mask, np.float32(0), -np.inf)[:, None, None]
        self.padding = to_tensor(padding, like.device).to(like.dtype)
        self.bias = self.padding + to_tensor(distance_bias(mask.shape[1], heads), like.device).to(like.dtype)
        if not self.is_full:
            self.places = to_tensor(np.flatnonzero(mask), like.device)

    def pack(self, padded: Tensor) -> Tensor:
        flat = padded.flatten(0, 1)
        return flat if self.is_full else flat.index_select(0, self.places)

    def unpack(self, packed: Tensor) -> Tensor:
        if not self.is_full:
            packed = packed.new_zeros(self.shape[0] * self.shape[1], packed.shape[1]).index_copy_(
                0, self.places, packed
            )
        return packed.unflatten(0, self.shape)

    def by_head(self, packed: Tensor, parts: int) -> list[Tensor]:
        """(tokens, parts * width) to `parts` tensors of (batch, heads, length, head width)."""
        return [
            part.transpose(1, 2)
            for part in self.unpack(packed).unflatten(2, (parts, self.heads, -1)).unbind(2)
        ]

    def attend(self, query: Tensor, key: Tensor, value: Tensor, mask: Tensor) -> Tensor:
        return self.pack(F.scaled_dot_product_attention(query, key, value, mask).transpose(1, 2).flatten(2))


class Layer(nn.Module):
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

    def forward(self, states: Tensor, layout: Layout, *source: Tensor) -> Tensor:
        """A decoder's layer also gets the source's keys, values and padding."""
        query, key, value = layout.by_head(self.attention_in(self.attention_norm(states)), 3)
        states = self._add(states, self.attention_out(layout.attend(query, key, value, layout.bias)))
        if source:
            (query,) = layout.by_head(self.cross_query(self.cross_norm(states)), 1)
            states = self._add(states, self.cross_out(layout.attend(query, *source)))
        return self._add(states, self.ffn_out(self.ffn_in(self.ffn_norm(states)).relu_()))

    def read_source(self, states: Tensor, layout: Layout) -> list[Tensor]:
        """The keys and values of the encoder's states."""
        return [part.contiguous() for part in layout.by_head(self.cross_key_value(states), 2)]

    def _add(self, states: Tensor, update: Tensor) -> Tensor:
        return states + (F.dropout(update, self.dropout) if self.training else update)


class Transformer(nn.Module):
    def __init__(self, config: EditorConfig) -> None:
        super().__init__()
        self.width, self.heads = config.d_model, config.num_attention_heads
        self.tokens = nn.Embedding(config.vocab_size, self.width)
        self.token_head = nn.Linear(self.width, config.vocab_size, bias=False)  # tied to `tokens`
        self.origins = nn.Embedding(len(Origin), self.width) if config.recipe == "default" else None
        self.dropout = nn.Dropout(config.dropout)
        self.encoder = nn.ModuleList(Layer(config, False) for _ in range(config.encoder_layers))
        self.decoder = nn.ModuleList(Layer(config, True) for _ in range(config.decoder_layers))
        self.encoder_norm = nn.LayerNorm(self.width)
        self.decoder_norm = nn.LayerNorm(self.width)

    def tensor(self, array: np.ndarray) -> Tensor:
        return to_tensor(array, self.tokens.weight.device)

    def embed(self, vectors: Tensor, mask: np.ndarray) -> tuple[Tensor, Layout]:
        """Add each token's position, counted from both ends of its row."""
        seen = mask.cumsum(1)
        positions = np.stack([seen, seen[:, -1:] - seen], 2)[mask]
        encoded = self.tensor(sinusoids(mask.shape[1] + 1, self.width // 2))[self.tensor(positions)].flatten(
            1
        )
        device = vectors.device.type
        dtype = torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else vectors.dtype
        states = self.dropout(encoded.add(vectors, alpha=self.width**0.5).to(dtype))
        return states, Layout(mask, self.heads, states)

    def encode(self, input_ids: np.ndarray, mask: np.ndarray) -> "Decoder":
        states, layout = self.embed(self.tokens(self.tensor(input_ids[mask])), mask)
        for layer in self.encoder:
            states = layer(states, layout)
        states = self.encoder_norm(states)
        sources = [cast(Layer, layer).read_source(states, layout) for layer in self.decoder]
        return Decoder(self, sources, layout.padding)


@dataclass(frozen=True)
class Decoder:
    """The decoder, bound to a batch of sources whose keys and values serve every pass."""

    transformer: Transformer
    sources: list[list[Tensor]]  # each layer's keys and values
    source_padding: Tensor

    def __getitem__(self, rows: np.ndarray) -> Self:
        """The decoder for the marked rows."""
        if rows.all():
            return self
        index = self.tensor(rows.nonzero()[0])
        sources = [[part.index_select(0, index) for part in source] for source in self.sources]
        return type(self)(self.transformer, sources, self.source_padding[index])

    def __call__(self, sequences: Sequences) -> Tensor:
        """States, (batch, length, width)."""
        states, layout = self._packed_states(sequences)
        return layout.unpack(states)

    def token_logits(self, sequences: Sequences, marked: np.ndarray) -> Tensor:
        """(marked positions, vocabulary)."""
        states, _ = self._packed_states(sequences)
        return self.transformer.token_head(self.pick(states, marked[sequences.mask]))

    def tensor(self, array: np.ndarray) -> Tensor:
        return self.transformer.tensor(array)

    def pick(self, values: Tensor, marked: np.ndarray) -> Tensor:
        """`values[marked]`, with a faster backward pass."""
        return values.flatten(0, marked.ndim - 1).index_select(0, self.tensor(np.flatnonzero(marked)))

    def _packed_states(self, sequences: Sequences) -> tuple[Tensor, Layout]:
        model, mask = self.transformer, sequences.mask
        vectors = model.tokens(self.tensor(sequences.ids[mask]))
        if model.origins is not None:
            vectors = vectors + model.origins(self.tensor(sequences.origins[mask]))
        states, layout = model.embed(vectors, mask)
        for layer, source in zip(model.decoder, self.sources, strict=True):
            states = layer(states, layout, *source, self.source_padding)
        return model.decoder_norm(states), layout
