"""How much of a neighbour's vote counts, given that its source is not the present one.

A key keeps the model's probabilities from when it was stored. A term that the model never liked keeps its
vote. A "200" that the model was sure of then, and rejects now that the source says 240, loses it.
"""

import torch
from torch import Tensor

from hf_knn_diverse.kernels.transfers import constant

# The nats by which a probability may fall at no cost: of the key's value, and of the model's own prediction.
# The second tells where the first cannot: to a model that lacks a term, it is unlikely under any source.
_MARGINS = (1.0, 3.0)
_STEEPNESS_AT_END = 3.0
BANNED = -100.0  # no model gives a stored token so little by itself: a processor has banned it


def discount(then: Tensor, now: Tensor, ends: Tensor) -> Tensor:
    """min(1, e^margin * p_now / p_then), the lesser of the two. Both log-probabilities are (rows, k, 2).

    A vote that `ends` the text has no margin and falls faster: it would drop the rest of the source.
    """
    rise = now - then
    of_value, of_prediction = (rise + constant(_MARGINS, now.device)).unbind(2)
    of_value = torch.where(ends, _STEEPNESS_AT_END * rise[..., 0], of_value)
    return torch.minimum(of_value, of_prediction.masked_fill(now[..., 1] < BANNED, 0)).clamp(max=0).exp()
