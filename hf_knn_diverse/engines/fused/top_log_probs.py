"""A next-token distribution that is never written out: a step's logits would outgrow the CPU's caches."""

import numpy as np
import torch
from torch import Tensor

from hf_knn_diverse.kernels.compiling import exp_below_one, kernel
from hf_knn_diverse.kernels.linear import PackedLinear
from hf_knn_diverse.kernels.top_k import keep_best

_LOOK_BACK = 8  # places, for a token that a row has scored already; near neighbours mostly agree


class TopLogProbs:
    """`LogProbs` from the result of `top_tokens`. Tokens are scored in float32."""

    device = torch.device("cpu")

    def __init__(self, head: PackedLinear, states: np.ndarray, tokens: np.ndarray, rest: np.ndarray) -> None:
        assert head.bias is not None
        self._head, self._states, self._weights = head, states, (head.weight.numpy(), head.bias.numpy())
        self._tokens = tokens
        self._logits = _some_logits(states, *self._weights, np.arange(len(states)), tokens)
        self._best = self._logits.max(1, keepdims=True)
        listed = np.exp(self._logits - self._best).sum(1, keepdims=True)
        self._log_totals = self._best + np.log(listed * (1 + rest))

    def at(self, rows: Tensor, tokens: Tensor) -> Tensor:
        logits = _some_logits(self._states, *self._weights, rows.numpy(), tokens.contiguous().numpy())
        return torch.from_numpy(np.minimum(logits - self._log_totals[rows.numpy()], 0))

    def top_tokens(self, size: int) -> Tensor:
        return torch.from_numpy(np.take_along_axis(self._tokens, np.argsort(-self._logits)[:, :size], 1))

    def highest(self) -> Tensor:
        return torch.from_numpy((self._best - self._log_totals)[:, 0])

    def dense(self) -> Tensor:
        return self._head(torch.from_numpy(self._states)).log_softmax(1)


def top_tokens(head: PackedLinear, states: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Each row's best tokens, and the probability of all others as a multiple of theirs, (rows, 1)."""
    assert head.bias is not None
    shape = len(states), min(size, np.isfinite(head.bias.numpy()).sum())
    best, tokens = np.full(shape, -np.inf, np.float32), np.zeros(shape, np.int64)
    totals, first = np.zeros(len(states), np.float32), 0
    for logits in head.multiply_by_block(states):
        _gather(logits, first, best, tokens, totals)
        first += logits.shape[1]
    return tokens, (totals / np.exp(best - best[:, :1]).sum(1) - 1).clip(min=0)[:, None]


@kernel
def _gather(logits: np.ndarray, first: int, best: np.ndarray, tokens: np.ndarray, totals: np.ndarray) -> None:
    """Take in the logits from token `first` on. A row's total is of exp(logit - the best so far)."""
    for row in range(len(logits)):
        before = best[row, 0]
        keep_best(logits[row], first, best[row], tokens[row])
        highest, total = best[row, 0], np.float32(0)
        for i in range(logits.shape[1]):
            total += exp_below_one(logits[row, i] - highest)
        if highest > -np.inf:
            totals[row] = totals[row] * np.exp(before - highest) + total


@kernel
def _some_logits(
    states: np.ndarray, weights: np.ndarray, bias: np.ndarray, rows: np.ndarray, tokens: np.ndarray
) -> np.ndarray:
    logits = np.empty(tokens.shape, np.float32)
    for i, row in enumerate(rows):
        for j, token in enumerate(tokens[i]):
            if not 0 <= token < len(weights):  # a kernel checks no index, and a store may be damaged
                raise IndexError("A neighbour's token is not in the model's vocabulary.")
            same = j - 1
            while same >= max(j - _LOOK_BACK, 0) and tokens[i, same] != token:
                same -= 1
            if same >= max(j - _LOOK_BACK, 0):
                logits[i, j] = logits[i, same]
                continue
            state, weight, logit = states[row], weights[token], np.float32(0)
            for k in range(len(state)):
                logit += state[k] * weight[k]
            logits[i, j] = logit + bias[token]
    return logits
