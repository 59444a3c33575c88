"""An inverted index in torch, for a GPU. No shape depends on a result, so the host never waits.

Each list is cut into *tiles* of equal size. A query probes the tiles with the nearest centroids, and the
queries of one tile are multiplied with it in groups, so that a tile is not read again for each.
"""

import math

import torch
from torch import Tensor

from hf_knn_diverse.datastore.files.contents import Contents
from hf_knn_diverse.datastore.index.faiss_index import list_count
from hf_knn_diverse.datastore.index.finders import SPARE_CANDIDATES, keys_on
from hf_knn_diverse.kernels.top_k import largest

_TILE_KEYS = 256
_GROUP_QUERIES = 32
_PROBED_LISTS = 12  # of the mean size
_SCANNED_PER_NEIGHBOR = 8
_BLOCK_KEYS = 2**16
_WORKING_BYTES = 2**31
_TRAINING_KEYS_PER_LIST = 40
_TRAINING_ROUNDS = 10


class DeviceListsFinder:
    """A `Finder`. It uses the store's own lists, or clusters the keys if it was built without FAISS."""

    def __init__(self, contents: Contents, device: torch.device) -> None:
        keys = keys_on(contents, device)
        stored = [codes["lists"] for codes in contents.codes if codes]
        lists = (
            torch.cat(stored).to(device).long() if len(stored) == len(contents.shards) else _clustered(keys)
        )
        sizes = lists.bincount()
        tiles = -(-sizes // _TILE_KEYS)
        self._centroids = _means(keys, lists, len(sizes)).repeat_interleave(tiles, 0)
        self._centroid_bias = -self._centroids.square().sum(1)
        of_sorted, ids = lists.sort(stable=True)
        # Each list starts on a tile, so its keys move by the padding before it.
        shifts = (tiles.cumsum(0) - tiles) * _TILE_KEYS - (sizes.cumsum(0) - sizes)
        self._ids = ids.new_full((len(self._centroids) * _TILE_KEYS,), -1)
        self._ids[torch.arange(len(ids), device=device) + shifts[of_sorted]] = ids
        self._keys = keys[self._ids]
        squares = torch.cat([block.float().square().sum(1) for block in self._keys.split(_BLOCK_KEYS)])
        self._bias = (-squares).masked_fill(self._ids < 0, -torch.inf).view(-1, _TILE_KEYS)
        self._probes = math.ceil(_PROBED_LISTS * len(self._centroids) / len(sizes))

    def __call__(self, queries: Tensor, k: int) -> tuple[Tensor, Tensor]:
        k += SPARE_CANDIDATES
        probes = min(max(self._probes, _SCANNED_PER_NEIGHBOR * k // _TILE_KEYS + 1), len(self._centroids))
        # A query's scores, its share of the gathered tiles, and its candidates' differences.
        width = self._keys.shape[1]
        rows = (
            _WORKING_BYTES // (probes * _TILE_KEYS * (12 + 2 * width // _GROUP_QUERIES) + 6 * k * width) + 1
        )
        with torch.autocast(queries.device.type, enabled=False):
            distances, ids = zip(
                *(self._find(block, k, probes) for block in queries.split(rows)), strict=True
            )
        return torch.cat(distances), torch.cat(ids)

    def _find(self, queries: Tensor, k: int, probes: int) -> tuple[Tensor, Tensor]:
        nearness = torch.addmm(self._centroid_bias, queries, self._centroids.T, alpha=2)
        tiles = nearness.topk(probes, sorted=False).indices
        scores = self._scores(queries, tiles)
        best = torch.nn.functional.pad(largest(scores, k), (0, max(k - scores.shape[1], 0)), value=-1)
        places = tiles.gather(1, best.clamp(min=0) // _TILE_KEYS) * _TILE_KEYS + best % _TILE_KEYS
        differences = torch.embedding(self._keys, places).float().sub_(queries[:, None])
        return differences.square_().sum(-1), self._ids[places].masked_fill(best < 0, -1)

    def _scores(self, queries: Tensor, tiles: Tensor) -> Tensor:
        """2 key·query - |key|² for the keys of each query's tiles, (queries, probes * tile size)."""
        in_order, probe = tiles.flatten().sort()
        rank = torch.arange(len(probe), device=probe.device) - torch.searchsorted(in_order, in_order)
        group = (rank % _GROUP_QUERIES == 0).cumsum(0) - 1
        seat = group * _GROUP_QUERIES + rank % _GROUP_QUERIES
        most_groups = min(len(probe), len(probe) // _GROUP_QUERIES + len(self._centroids))
        tile_of_group = in_order.new_zeros(most_groups).scatter_(0, group, in_order)
        query_of_seat = probe.new_zeros(most_groups * _GROUP_QUERIES).scatter_(
            0, seat, probe // tiles.shape[1]
        )
        seated = (2 * queries).half()[query_of_seat].view(most_groups, _GROUP_QUERIES, -1)
        keys = self._keys.view(len(self._centroids), _TILE_KEYS, -1)[tile_of_group].mT
        # Tensor cores multiply in float16 and add in float32.
        products = (
            torch.bmm(seated, keys, out_dtype=torch.float32)
            if keys.is_cuda
            else seated.float() @ keys.float()
        )
        seat_of_probe = torch.empty_like(seat).scatter_(0, probe, seat)
        return (products.flatten(0, 1)[seat_of_probe] + self._bias[tiles.flatten()]).view(len(queries), -1)


def _clustered(keys: Tensor) -> Tensor:
    """Each key's list, by k-means on a sample."""
    count = list_count(len(keys))
    order = torch.randperm(len(keys), generator=torch.Generator().manual_seed(0))
    sample = keys[order[: _TRAINING_KEYS_PER_LIST * count].to(keys.device)]
    centroids = sample[:count].float()
    for _ in range(_TRAINING_ROUNDS):
        means = _means(sample, _nearest(sample, centroids), count)
        centroids = torch.where(means.isnan(), centroids, means)
    return _nearest(keys, centroids)


def _nearest(keys: Tensor, centroids: Tensor) -> Tensor:
    bias = -centroids.square().sum(1)
    return torch.cat(
        [torch.addmm(bias, x.float(), centroids.T, alpha=2).argmax(1) for x in keys.split(_BLOCK_KEYS)]
    )


def _means(keys: Tensor, lists: Tensor, count: int) -> Tensor:
    """NaN for an empty list."""
    sums = torch.zeros(count, keys.shape[1], device=keys.device)
    for block, its in zip(keys.split(_BLOCK_KEYS), lists.split(_BLOCK_KEYS), strict=True):
        sums.index_put_((its,), block.float(), accumulate=True)  # unlike index_add_, the same on every run
    return sums / lists.bincount(minlength=count)[:, None]
