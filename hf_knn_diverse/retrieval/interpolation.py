"""kNN-MT's interpolation: weight * p_knn + (1 - weight) * p_model."""

import torch
from torch import Tensor

_LEAST_WEIGHT = 1e-12  # at weight 1, beams still need finite scores to choose among


class Interpolation:
    """The interpolated distribution of each row, stored as the few tokens that neighbours vote for."""

    def __init__(
        self, tokens: Tensor, votes: Tensor, weight: Tensor, trust: Tensor, uniquify: bool = False
    ) -> None:
        """`tokens`, `votes` (any positive scale) and `trust` are (rows, k). `weight` is (rows, 1).

        `trust` is the share of each vote that counts. The rest goes back to the model.
        """
        self.tokens, order = tokens.sort(dim=1)
        # A token's votes gather in the first column that holds it.
        first = torch.searchsorted(self.tokens, self.tokens)
        cast, counted = (
            torch.zeros_like(votes).scatter_reduce(
                1, first, each.gather(1, order), "amax" if uniquify else "sum"
            )
            for each in (votes, votes * trust)
        )
        self._from_store = (
            weight * counted / cast.sum(1, keepdim=True).clamp(min=torch.finfo(votes.dtype).tiny)
        )
        self._log_model_weight = (1 - self._from_store.sum(1, keepdim=True)).clamp(min=_LEAST_WEIGHT).log()

    def from_store(self, tokens: Tensor) -> Tensor:
        """weight * p_knn of any tokens, (rows, tokens)."""
        column = torch.searchsorted(self.tokens, tokens.contiguous()).clamp(max=self.tokens.shape[1] - 1)
        return self._from_store.gather(1, column) * (self.tokens.gather(1, column) == tokens)

    def log_probs(self, tokens: Tensor, model_log_probs: Tensor) -> Tensor:
        """The interpolated log-probabilities of any tokens, given the model's for the same tokens."""
        return torch.logaddexp(model_log_probs + self._log_model_weight, self.from_store(tokens).log())

    def dense(self, model_log_probs: Tensor, offset: Tensor | float = 0) -> Tensor:
        """Overwrites the model's log-probabilities with the interpolated ones, plus an offset."""
        voted = self.log_probs(self.tokens, model_log_probs.gather(1, self.tokens))
        return model_log_probs.add_(self._log_model_weight + offset).scatter_(1, self.tokens, voted + offset)
