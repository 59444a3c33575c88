"""Connectionist temporal classification (Graves et al. 2006) inside each gap.

A gap gets more placeholders than it lacks tokens. The spare ones stay blank (PAD) or repeat their
neighbour, so the count need not be exact and a token need not land on one particular placeholder.
"""

from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from .layers_editor import to_tensor
from .sequences_editor import FIRST_WORD, PAD


def ragged(values: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Cut `values` into rows of the given sizes, padded with 0."""
    inside = np.arange(sizes.max()) < sizes[:, None]
    rows = np.zeros(inside.shape, values.dtype)
    rows[inside] = values
    return rows


def ctc_loss(logits: Tensor, sizes: np.ndarray, targets: np.ndarray) -> Tensor:
    """The summed loss of gaps that hold `sizes` of the placeholders and lack the padded rows of `targets`.

    Only the blank and a gap's own tokens matter to it, so only their columns are laid out by gap.
    """
    tensor = partial(to_tensor, device=logits.device)
    columns = np.pad(targets, ((0, 0), (1, 0)), constant_values=PAD)
    labels = (targets[:, :, None] == columns[:, None, :]).argmax(2)  # equal tokens share a column
    log_probs = logits.log_softmax(1).gather(1, tensor(columns.repeat(sizes, 0))).float()
    # torch's gradient is right only for normalised input: normalise the columns, and pay for it outside.
    shares = log_probs.logsumexp(1, keepdim=True)
    by_gap = (log_probs - shares)[tensor(ragged(np.arange(len(logits)), sizes).T)]
    lengths = (targets != PAD).sum(1)
    loss = F.ctc_loss(
        by_gap, tensor(labels), sizes.tolist(), lengths.tolist(), reduction="sum", zero_infinity=True
    )
    return loss - shares.sum()


def ctc_tokens(logits: Tensor, is_placeholder: np.ndarray) -> np.ndarray:
    """The best word for each placeholder, or PAD for a blank and for a repeat within its gap."""
    scores, words = logits[:, FIRST_WORD:].max(1)
    tokens = torch.where(scores > logits[:, PAD], words + FIRST_WORD, PAD).cpu().numpy()
    repeats = (np.diff(tokens) == 0) & (np.diff(np.flatnonzero(is_placeholder)) == 1)
    tokens[1:][repeats] = PAD
    return tokens
