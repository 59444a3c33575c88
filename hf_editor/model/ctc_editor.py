"""Connectionist temporal classification (Graves et al. 2006) inside each gap.

A gap gets more placeholders than it lacks tokens. The spare ones stay blank (PAD) or repeat their
neighbour, so the count need not be exact and a token need not land on one particular placeholder.
"""

from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from .layout_editor import to_numpy, to_tensor
from .recipe_editor import best_words
from .sequences_editor import PAD, ragged

WIDE_GAP = 32  # wide gaps are padded apart, or one of them would multiply the memory of all the rest


def ctc_loss(logits: Tensor, sizes: np.ndarray, targets: np.ndarray) -> Tensor:
    """The summed loss of gaps that hold `sizes` of the placeholders and lack the padded rows of `targets`.

    Only the blank and a gap's own tokens matter to it, so only their columns are laid out by gap.
    """
    tensor = partial(to_tensor, device=logits.device)
    columns = np.pad(targets, ((0, 0), (1, 0)), constant_values=PAD)
    log_probs = logits.log_softmax(1).gather(1, tensor(columns.repeat(sizes, 0))).float()
    lengths, is_wide = (targets != PAD).sum(1), sizes >= WIDE_GAP
    losses = []
    for gaps in (is_wide, ~is_wide):
        if gaps.any():
            own_columns = columns[gaps, : lengths[gaps].max() + 1]
            labels = (own_columns[:, 1:, None] == own_columns[:, None]).argmax(2)  # equal tokens share one
            own = log_probs[tensor(np.flatnonzero(gaps.repeat(sizes))), : own_columns.shape[1]]
            # torch's gradient is right only for normalised input: normalise, and pay for it outside.
            shares = own.logsumexp(1, keepdim=True)
            by_gap = (own - shares)[tensor(ragged(np.arange(len(own)), sizes[gaps]).T)]
            shapes = sizes[gaps].tolist(), lengths[gaps].tolist()
            loss = F.ctc_loss(by_gap, tensor(labels), *shapes, reduction="sum", zero_infinity=True)
            losses.append(loss - shares.sum())
    return torch.stack(losses).sum()


def ctc_tokens(
    logits: Tensor, is_placeholder: np.ndarray, blank_penalty: np.ndarray | float = 0
) -> np.ndarray:
    """The best word for each placeholder, or PAD for a blank and for a repeat within its gap."""
    words, scores = best_words(logits)
    tokens = np.where(scores > to_numpy(logits[:, PAD]) - blank_penalty, words, PAD)
    places = np.flatnonzero(is_placeholder)
    tokens[1:][(tokens[1:] == tokens[:-1]) & (places[1:] == places[:-1] + 1)] = PAD
    return tokens
