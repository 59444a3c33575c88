"""Ways to find nearest keys. Each reports exact squared distances to the stored keys."""

import importlib
import threading
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from hf_knn_diverse.datastore.files.contents import Contents
from hf_knn_diverse.datastore.index import faiss_index
from hf_knn_diverse.datastore.index.distances import distances_to
from hf_knn_diverse.errors import UserError
from hf_knn_diverse.kernels.linear import PackedLinear, can_pack
from hf_knn_diverse.kernels.top_k import largest

# From finite float32 queries and k to distances and ids, each (queries, at least k), in any order.
# An id of -1 marks a place that stayed empty.
Finder = Callable[[Tensor, int], tuple[Tensor, Tensor]]

_SCORES_PER_BLOCK = {"cpu": 2**21, "cuda": 2**28}
_KEYS_PER_BLOCK = 2**18
_QUERIES_PER_SEARCH = 64  # beyond this, FAISS's look-up tables outgrow the cache
_MIN_CANDIDATES = 32
SPARE_CANDIDATES = 4  # for neighbours that rounding ranks just too low
_GPU_PROBES = 32
_GPU_MAX_K = 2_048


def keys_on(contents: Contents, device: torch.device) -> Tensor:
    keys = torch.empty(
        contents.manifest.key_count, contents.manifest.width, dtype=torch.float16, device=device
    )
    for start, shard in zip(contents.first_keys, contents.shards, strict=False):
        keys[start : start + len(shard.keys)] = shard.keys
    return keys


class ExactFinder:
    """Compares each query with every key, in torch, on any device."""

    def __init__(self, contents: Contents, device: torch.device) -> None:
        self.keys = keys_on(contents, device)
        # A CPU widens each block to float32, which small blocks spread over many queries.
        self.block = (
            _KEYS_PER_BLOCK if device.type == "cuda" else min(_KEYS_PER_BLOCK, faiss_index.EXACT_KEYS)
        )
        self.scorers = [_scorer(block, len(self.keys)) for block in self.keys.split(self.block)]

    def __call__(self, queries: Tensor, k: int) -> tuple[Tensor, Tensor]:
        floats_per_query = max(min(len(self.keys), self.block), k * self.keys.shape[1])
        rows = _SCORES_PER_BLOCK[queries.device.type] // floats_per_query + 1
        with torch.autocast(queries.device.type, enabled=False):
            distances, ids = zip(*(self._find(block, k) for block in queries.split(rows)), strict=True)
        return torch.cat(distances), torch.cat(ids)

    def _find(self, queries: Tensor, k: int) -> tuple[Tensor, Tensor]:
        k += SPARE_CANDIDATES
        scores = queries.new_full((len(queries), k), -torch.inf)
        ids = torch.full_like(scores, -1, dtype=torch.long)
        for block, scorer in enumerate(self.scorers):
            all_scores = scorer(queries)
            best = largest(all_scores, k)
            scores, kept = torch.cat([scores, all_scores.gather(1, best)], 1).topk(k, sorted=False)
            ids = torch.cat([ids, block * self.block + best], 1).gather(1, kept)
        differences = torch.embedding(self.keys, ids.clamp(min=0)).float().sub_(queries[:, None])
        return differences.square_().sum(-1), ids


def _scorer(keys: Tensor, key_count: int) -> Callable[[Tensor], Tensor]:
    """2 key·query - |key|²: it ranks keys like the distance, but cancels too many digits to replace it."""
    wide = keys.float()
    bias = -wide.square().sum(1)
    if keys.is_cuda:  # tensor cores multiply in float16 and add in float32
        return lambda queries: torch.mm((2 * queries).half(), keys.T, out_dtype=torch.float32).add_(bias)
    if key_count <= faiss_index.EXACT_KEYS and can_pack(wide):
        return PackedLinear(2 * wide, bias)
    return lambda queries: torch.addmm(bias, queries, keys.float().T, alpha=2)


class IndexFinder:
    """Takes candidates from the store's FAISS index, and measures them against the stored keys."""

    def __init__(self, contents: Contents) -> None:
        self.index = faiss_index.open_index(contents)
        self.automatic = contents.manifest.index.automatic
        self.contents = contents

    def __call__(self, queries: Tensor, k: int) -> tuple[Tensor, Tensor]:
        rows, k = queries.contiguous().numpy(), max(k, _MIN_CANDIDATES)
        parameters = faiss_index.search_parameters(self.index, k, self.automatic)
        blocks = np.split(rows, range(_QUERIES_PER_SEARCH, len(rows), _QUERIES_PER_SEARCH))
        ids = np.concatenate([self.index.search(block, k, params=parameters)[1] for block in blocks])
        return torch.from_numpy(distances_to(self.contents, rows, ids)), torch.from_numpy(ids)


class FaissGpuFinder:
    """Inverted lists of the keys themselves, split over GPUs. FAISS cannot move the CPU's index there."""

    def __init__(self, contents: Contents, gpus: list[int]) -> None:
        import faiss

        manifest = contents.manifest
        index = faiss_index.new_index(
            f"IVF{faiss_index.list_count(manifest.key_count)},SQfp16", manifest.width
        )
        index.by_residual = False  # so that a code is the stored key, and a distance is exact
        index.nprobe = _GPU_PROBES
        options = faiss.GpuMultipleClonerOptions()
        options.shard = True
        self.index: Any = faiss.index_cpu_to_gpus_list(faiss_index.train_on(contents, index), options, gpus)
        self._is_on_one_gpu = len(gpus) == 1
        self._searching = threading.Lock()  # its GPU resources serve one thread at a time
        faiss_index.fill(self.index, contents)

    def __call__(self, queries: Tensor, k: int) -> tuple[Tensor, Tensor]:
        if k > _GPU_MAX_K:
            raise UserError(f"faiss-gpu finds at most {_GPU_MAX_K:,} neighbours, not {k:,}. Lower k.")
        faiss: Any = importlib.import_module("faiss")
        # FAISS reads the queries where they are. It merges the results of several GPUs on the host.
        queries, device = queries.contiguous(), queries.device if self._is_on_one_gpu else "cpu"
        distances, ids = (
            torch.empty(len(queries), k, dtype=x, device=device) for x in (torch.float32, torch.long)
        )
        floats = (faiss.cast_integer_to_float_ptr(each.data_ptr()) for each in (queries, distances))
        with self._searching:
            _synchronize(queries.device)  # FAISS has a stream of its own
            self.index.search_c(
                len(queries), next(floats), k, next(floats), faiss.cast_integer_to_idx_t_ptr(ids.data_ptr())
            )
            _synchronize(queries.device)
        return distances.to(queries.device), ids.to(queries.device)


def _synchronize(device: torch.device) -> None:
    if device.type == "cuda":
        torch.cuda.synchronize(device)
