"""The frozen encoder of a pretrained translation model, through which an EDITOR reads its sources."""

from typing import Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F
from transformers import AutoConfig, AutoModel

from .configuration_editor import EditorConfig
from .layout_editor import to_tensor
from .sequences_editor import first_places

MOST_PIECES = 8  # of the encoder's tokens, in one of ours
NO_PIECE = -1


class PretrainedEncoder(nn.Module):
    """Only its two projections are trained. A token of ours gets the mean of its pieces' vectors."""

    pieces: Tensor  # (our tokens, MOST_PIECES): the encoder's ids that spell each

    def __init__(self, config: EditorConfig) -> None:
        super().__init__()
        own_config = AutoConfig.for_model(**config.pretrained_config or {})
        self.frozen = AutoModel.from_config(own_config, trust_remote_code=False).get_encoder()
        self.frozen.requires_grad_(False).eval()
        self.register_buffer("pieces", torch.zeros(config.readable_tokens, MOST_PIECES, dtype=torch.long))
        self.from_states = nn.Linear(own_config.hidden_size, config.d_model, bias=False)
        self.from_embeddings = nn.Linear(own_config.hidden_size, config.d_model, bias=False)

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        self.frozen.eval()
        return self

    @torch.no_grad()
    def states(self, input_ids: np.ndarray, mask: np.ndarray) -> Tensor:
        """Packed and normalised. The encoder gets its padding on the right, wherever the batch has it."""
        pieces, sizes = self._spelled(to_tensor(input_ids[mask], self.pieces.device))
        lengths = np.bincount(mask.nonzero()[0], sizes.cpu().numpy(), len(mask))
        seen = to_tensor(first_places(lengths), pieces.device)
        padded = torch.full_like(seen, self.frozen.config.pad_token_id, dtype=torch.long).masked_scatter_(
            seen, pieces
        )
        states = self.frozen(input_ids=padded, attention_mask=seen).last_hidden_state[seen]
        return _means(states, torch.arange(len(states), device=states.device), sizes)

    @torch.no_grad()
    def embeddings(self, ids: Tensor) -> Tensor:
        return _means(self.frozen.get_input_embeddings().weight, *self._spelled(ids))

    def _spelled(self, ids: Tensor) -> tuple[Tensor, Tensor]:
        """The tokens' pieces, end to end, and how many each has."""
        rows = self.pieces[ids]
        return rows[rows != NO_PIECE], (rows != NO_PIECE).sum(1)


def _means(vectors: Tensor, rows: Tensor, sizes: Tensor) -> Tensor:
    means = F.embedding_bag(rows, vectors, sizes.cumsum(0) - sizes)
    return F.layer_norm(means, means.shape[-1:])
