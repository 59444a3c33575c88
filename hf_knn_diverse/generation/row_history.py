"""Following each row's history through stock `generate`, which reorders rows without telling processors."""

import threading

import torch
from torch import Tensor


class RowHistory(threading.local):
    """Keeps the last step's retrieval states, and finds the one that a row continues."""

    def __init__(self) -> None:
        self._ids = self._sentences = self._states = torch.empty(0, 0)

    def before(self, ids: Tensor, queries: Tensor) -> Tensor | None:
        """The state that each row continues, or None at the first step of a call."""
        if self._ids.shape == (len(ids), ids.shape[1] - 1) and self._ids.device == ids.device:
            if torch.equal(ids[:, :-1], self._ids):
                return self._states
            previous, current = (torch.cat([self._sentences, each], 1) for each in (self._ids, ids[:, :-1]))
            _, kinds = torch.cat([previous, current]).unique(dim=0, return_inverse=True)
            row_of_kind = torch.full_like(kinds, -1)
            row_of_kind[kinds[: len(ids)]] = torch.arange(len(ids), device=ids.device)
            parents = row_of_kind[kinds[len(ids) :]]
            if (parents >= 0).all():
                return self._states[parents]
        # The beams of one sentence are neighbours, and still have the same query.
        change = (queries - queries.roll(1, 0)).float().norm(dim=1) / queries.float().norm(dim=1)
        self._sentences = (change > 1e-3).cumsum(0)[:, None].to(ids.device)
        return None

    def after(self, ids: Tensor, states: Tensor) -> None:
        self._ids, self._states = ids.clone(), states
