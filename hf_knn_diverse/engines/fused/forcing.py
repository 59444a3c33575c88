"""Teacher forcing in the fused layers: no padding, and no logits but the few that are read."""

from collections.abc import Sequence
from itertools import chain

import numpy as np
import torch
from torch import Tensor

from hf_knn_diverse.engines.fused.top_log_probs import TopLogProbs
from hf_knn_diverse.engines.fused.weights import FusedModel
from hf_knn_diverse.protocols import LogProbs

_TOP_TOKENS = 8  # these are scored exactly, and hold nearly all of the probability

Ids = Sequence[Sequence[int]]


def force(
    model: FusedModel, key_layer: str | None, sources: Ids | None, leads: Ids, targets: Ids
) -> tuple[Tensor, LogProbs]:
    """The key and the distribution before each target token. The decoder reads its lead first."""
    read = None
    if sources:
        ids, lengths = _end_to_end(sources)
        read = model.decoder.read_sources(model.encoder.encode(ids, lengths), lengths)
    ids, lengths = _end_to_end([[*lead, *target[:-1]] for lead, target in zip(leads, targets, strict=True)])
    ends = zip(lengths.cumsum(), targets, strict=True)
    kept = np.concatenate([np.arange(end - len(target), end) for end, target in ends])
    states, inputs = model.decoder.force(ids, lengths, read)
    states = states[kept] * np.float32(model.head_scale)
    keys = torch.from_numpy(states if key_layer == "final" else inputs[kept])
    return keys, TopLogProbs(model.head, states, *model.top_tokens(states, _TOP_TOKENS))


def _end_to_end(rows: Ids) -> tuple[np.ndarray, np.ndarray]:
    return np.fromiter(chain.from_iterable(rows), np.int64), np.array([len(row) for row in rows])
