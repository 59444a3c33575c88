"""Nearest keys. Whatever finds the candidates, the distances are exact ones to the stored keys."""

import logging
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from hf_knn_diverse.datastore import index as indexing
from hf_knn_diverse.datastore.contents import Contents
from hf_knn_diverse.datastore.manifest import EXACT
from hf_knn_diverse.datastore.neighbors import Neighbors
from hf_knn_diverse.errors import UserError

logger = logging.getLogger(__name__)

# From finite float32 queries and k to distances and ids, each (queries, at least k), in any order.
Finder = Callable[[Tensor, int], tuple[Tensor, Tensor]]

_CPU = torch.device("cpu")
_SPARE_CANDIDATES = 16
_SCORES_PER_BLOCK = {"cpu": 2**22, "cuda": 2**27}
_KEYS_PER_BLOCK = 2**18


class Searcher:
    def __init__(self, contents: Contents) -> None:
        self.contents = contents
        self._finders: dict[torch.device, tuple[Finder, torch.device, Tensor]] = {}

    @torch.no_grad()
    def __call__(self, queries: Tensor, k: int) -> Neighbors:
        width = self.contents.manifest.width
        if queries.shape[1:] != (width,) or k < 1:
            raise UserError(
                f"Search takes queries of shape (n, {width}) and k >= 1, not {tuple(queries.shape)} and {k}."
            )
        home = queries.device
        if not len(queries) or not self.contents.shards:
            ids = torch.full((len(queries), k), -1, device=home)
            return Neighbors(torch.full_like(ids, torch.inf, dtype=torch.float32), torch.zeros_like(ids), ids)
        if home not in self._finders:
            finder, device = self._finder_for(home)
            self._finders[home] = finder, device, self.contents.values.to(device)
        find, device, values = self._finders[home]

        queries = queries.to(device, torch.float32)
        unusable = ~torch.linalg.vector_norm(queries, dim=1, keepdim=True).isfinite()
        distances, ids = find(queries.masked_fill(unusable, 0), k)
        distances, nearest = distances.masked_fill(unusable | (ids < 0), torch.inf).sort(stable=True)
        distances = distances[:, :k]
        ids = ids.gather(1, nearest[:, :k]).masked_fill(distances.isinf(), -1)
        return Neighbors(distances.to(home), values[ids].to(home, torch.long), ids.to(home))

    def _finder_for(self, device: torch.device) -> tuple[Finder, torch.device]:
        contents = self.contents
        is_exact = contents.manifest.index.factory == EXACT
        if device.type == "cuda":
            return ExactFinder(contents, device), device
        if is_exact:
            return ExactFinder(contents, _CPU), _CPU
        if not indexing.has_faiss():
            logger.warning("FAISS is not installed, so search is exact and slow. Run: pip install faiss-cpu")
            return ExactFinder(contents, _CPU), _CPU
        return IndexFinder(contents), _CPU


class ExactFinder:
    """Compares each query with every key, on any device."""

    def __init__(self, contents: Contents, device: torch.device) -> None:
        manifest = contents.manifest
        dtype = torch.float32 if manifest.key_count <= indexing.EXACT_KEYS else torch.float16
        self.keys = torch.empty(manifest.key_count, manifest.width, dtype=dtype, device=device)
        for start, shard in zip(contents.first_keys, contents.shards, strict=False):
            self.keys[start : start + len(shard.keys)] = shard.keys
        self.norms = torch.cat([block.float().square().sum(1) for block in self.keys.split(_KEYS_PER_BLOCK)])

    def __call__(self, queries: Tensor, k: int) -> tuple[Tensor, Tensor]:
        rows = _SCORES_PER_BLOCK[queries.device.type] // min(len(self.keys), _KEYS_PER_BLOCK)
        with torch.autocast(queries.device.type, enabled=False):
            found = [self._find(block, k) for block in queries.split(rows)]
        distances, ids = zip(*found, strict=True)
        return torch.cat(distances), torch.cat(ids)

    def _find(self, queries: Tensor, k: int) -> tuple[Tensor, Tensor]:
        scores = queries.new_full((len(queries), k), torch.inf)
        ids = torch.full_like(scores, -1, dtype=torch.long)
        for start in range(0, len(self.keys), _KEYS_PER_BLOCK):
            block = slice(start, start + _KEYS_PER_BLOCK)
            # |key|² - 2 key·query ranks like the distance, but loses too many digits to stand for it.
            all_scores = torch.addmm(self.norms[block], queries, self.keys[block].float().T, alpha=-2)
            best_scores, best = all_scores.topk(min(k, all_scores.shape[1]), largest=False, sorted=False)
            scores, kept = torch.cat([scores, best_scores], 1).topk(k, largest=False, sorted=False)
            ids = torch.cat([ids, start + best], 1).gather(1, kept)
        return squared_distances(self.keys[ids], queries[:, None]), ids


class IndexFinder:
    """Takes candidates from the FAISS index, and measures them against the memory-mapped keys."""

    def __init__(self, contents: Contents) -> None:
        self.index = indexing.open_index(contents)
        self.first_keys = contents.first_keys
        self.shard_keys = [shard.keys.numpy() for shard in contents.shards]

    def __call__(self, queries: Tensor, k: int) -> tuple[Tensor, Tensor]:
        _, ids = self.index.search(queries.numpy(), k + _SPARE_CANDIDATES)
        blocks = zip(queries.split(16), torch.from_numpy(ids).clamp(min=0).split(16), strict=True)
        distances = [squared_distances(self._gather(block.numpy()), rows[:, None]) for rows, block in blocks]
        return torch.cat(distances), torch.from_numpy(ids)

    def _gather(self, ids: np.ndarray) -> Tensor:
        shards = self.first_keys.searchsorted(ids, side="right") - 1
        rows = ids - self.first_keys[shards]
        keys = np.empty((*ids.shape, self.index.d), np.float16)
        for shard in np.unique(shards):
            here = shards == shard
            keys[here] = self.shard_keys[shard][rows[here]]
        return torch.from_numpy(keys)


def squared_distances(keys: Tensor, queries: Tensor) -> Tensor:
    """`keys` is a temporary, and may be overwritten."""
    return torch.linalg.vector_norm(keys.float().sub_(queries), dim=-1).square_()
