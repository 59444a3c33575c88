"""Exact squared distances from queries to a few stored keys each."""

import numpy as np

from hf_knn_diverse.datastore.files.contents import Contents
from hf_knn_diverse.kernels.compiling import kernel

_KEYS_AT_ONCE = 2_048
_HALF_BIAS = np.float32(2.0**112)  # float32's exponent counts from 127, and float16's from 15
_ONE_SIGN_BIT = ~0x70000000  # widening copies the sign into the top of the exponent


def distances_to(contents: Contents, queries: np.ndarray, ids: np.ndarray) -> np.ndarray:
    """For `ids` shaped (queries, k). An id of -1 gets some finite distance."""
    distances, size = np.empty(ids.shape, np.float32), _KEYS_AT_ONCE // ids.shape[1] + 1
    for block in (slice(start, start + size) for start in range(0, len(ids), size)):
        distinct, places = np.unique(ids[block].clip(min=0), return_inverse=True)
        keys = contents.read_keys(distinct).view(np.int16)
        _measure(queries[block], keys, places.reshape(-1, ids.shape[1]), distances[block])
    return distances


@kernel
def _measure(queries: np.ndarray, keys: np.ndarray, places: np.ndarray, distances: np.ndarray) -> None:
    """Numba has no float16, so the keys come as their bits."""
    for row in range(len(queries)):
        for column, place in enumerate(places[row]):
            total = np.float32(0)
            for i in range(queries.shape[1]):
                bits = np.int32((np.int32(keys[np.uint64(place), i]) << 13) & _ONE_SIGN_BIT)
                total += (bits.view(np.float32) * _HALF_BIAS - queries[row, i]) ** 2
            distances[row, column] = total
