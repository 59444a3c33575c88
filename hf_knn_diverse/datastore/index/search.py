"""Searching a store from any device, with the finder that suits it."""

import logging
import threading

import torch
from torch import Tensor

from hf_knn_diverse.datastore.files.contents import Contents
from hf_knn_diverse.datastore.files.manifest import EXACT
from hf_knn_diverse.datastore.files.projection import projected
from hf_knn_diverse.datastore.index import faiss_index
from hf_knn_diverse.datastore.index.device_lists import DeviceListsFinder
from hf_knn_diverse.datastore.index.finders import ExactFinder, FaissGpuFinder, Finder, IndexFinder
from hf_knn_diverse.distributed import process_count
from hf_knn_diverse.errors import UserError
from hf_knn_diverse.kernels.forking import survive_forks
from hf_knn_diverse.retrieval.neighbors import Neighbors

logger = logging.getLogger(__name__)

_CPU = torch.device("cpu")
_MOST_KEYS_TO_SCAN_ON_GPU = 50_000
_SIZE_WITH_PADDING = 1.25  # of the keys, with padding; one more is freed before decoding needs its share
_GPU_MEMORY_SHARE = 0.5  # the rest is for decoding


class Searcher:
    def __init__(self, contents: Contents) -> None:
        survive_forks()
        self.contents = contents
        self._finders: dict[torch.device, tuple[Finder, torch.device, Tensor]] = {}
        self._predictions: dict[torch.device, tuple[Tensor, Tensor]] = {}
        self._projections: dict[torch.device, dict[str, Tensor]] = {}
        self._opening = threading.Lock()

    @torch.no_grad()
    def __call__(self, queries: Tensor, k: int) -> Neighbors:
        projection = self.contents.projection
        width = len(projection["mean"]) if projection else self.contents.manifest.width
        if queries.shape[1:] != (width,) or k < 1:
            raise UserError(
                f"Search takes queries of shape (n, {width}) and k >= 1, not {tuple(queries.shape)} and {k}."
            )
        home = queries.device
        if not len(queries) or not self.contents.shards:
            ids = torch.full((len(queries), k), -1, device=home)
            return Neighbors(torch.full_like(ids, torch.inf, dtype=torch.float32), torch.zeros_like(ids), ids)
        with self._opening:
            if home not in self._finders:
                finder, device = choose_finder(self.contents, home)
                self._finders[home] = finder, device, self.contents.values.to(device)
                self._projections[home] = {name: each.to(device) for name, each in projection.items()}
        find, device, values = self._finders[home]

        with torch.autocast(device.type, enabled=False):
            queries = projected(queries.to(device, torch.float32), self._projections[home])
        unusable = ~torch.linalg.vector_norm(queries, dim=1, keepdim=True).isfinite()
        distances, ids = find(queries.masked_fill(unusable, 0), k)
        distances, nearest = distances.masked_fill(unusable | (ids < 0), torch.inf).sort(stable=True)
        distances = distances[:, :k]
        ids = ids.gather(1, nearest[:, :k]).masked_fill(distances.isinf(), -1)
        return Neighbors(distances.to(home), values[ids].to(home, torch.long), ids.to(home))

    def predictions_at(self, ids: Tensor) -> tuple[Tensor, Tensor]:
        if ids.device not in self._predictions:
            contents = self.contents
            self._predictions[ids.device] = (
                contents.predictions.to(ids.device),
                contents.log_probs.to(ids.device),
            )
        predictions, log_probs = self._predictions[ids.device]
        return predictions[ids].long(), log_probs[ids].float()


def choose_finder(contents: Contents, device: torch.device) -> tuple[Finder, torch.device]:
    """The finder for queries on `device`, and where it works."""
    manifest = contents.manifest
    is_exact = manifest.index.factory == EXACT
    if device.type == "cuda":
        gpus = list(range(0 if is_exact else faiss_index.faiss_gpu_count()))
        gpus = [device.index] if gpus and process_count() > 1 else gpus
        free_bytes = sum(torch.cuda.mem_get_info(each)[0] for each in gpus or [device.index])
        has_lists = not is_exact and manifest.key_count > _MOST_KEYS_TO_SCAN_ON_GPU
        copies = _SIZE_WITH_PADDING if has_lists and not gpus else 1
        if copies * manifest.key_bytes > _GPU_MEMORY_SHARE * free_bytes:
            logger.warning("The store's keys are too many for %s, so they are searched on the CPU.", device)
        elif gpus:
            return FaissGpuFinder(contents, gpus), device
        else:
            return (DeviceListsFinder if has_lists else ExactFinder)(contents, device), device
    if not is_exact and faiss_index.has_faiss():
        return IndexFinder(contents), _CPU
    if not is_exact:
        logger.warning("FAISS is not available, so search is exact and slow. %s", faiss_index.HOW_TO_INSTALL)
    return ExactFinder(contents, _CPU), _CPU
