"""How the few loops that torch cannot vectorise are compiled."""

import math
from collections.abc import Callable
from typing import Any

import numba
import numpy as np

_REORDER_SUMS = {"reassoc", "contract", "nsz"}  # unlike full fast-math, this keeps infinities
_CACHE_LINE = 64
_LOWEST_EXPONENT = np.float32(-87)


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a function with Numba on first use, and keep it on disk. Other threads run beside it.

    Index a matrix's rows by number: a loop over a row that came from iteration is not vectorised.
    """
    options: dict[str, Any] = {"nogil": True, "fastmath": _REORDER_SUMS, "error_model": "numpy"}
    try:
        return numba.njit(cache=True, **options)(function)
    except RuntimeError:  # no folder is writable
        return numba.njit(**options)(function)


def aligned(*shape: int, dtype: Any = np.float32) -> np.ndarray:
    """An empty array that starts on a cache line, as NumPy's own do not. Kernels read it a quarter faster."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    memory = np.empty(size + _CACHE_LINE, np.uint8)
    return np.ndarray(shape, dtype, memory, -memory.ctypes.data % _CACHE_LINE)


def with_rows(array: np.ndarray, count: int) -> np.ndarray:
    """`array` if it has so many rows, or else a copy with room to grow."""
    if len(array) >= count:
        return array
    longer = aligned(2 * count, *array.shape[1:], dtype=array.dtype)
    longer[: len(array)] = array
    return longer


@kernel
def exp_below_one(x: np.float32) -> np.float32:
    """exp(x) for x <= 0, to about float32's precision. Unlike libm's, it vectorises in a loop."""
    y = x if x > _LOWEST_EXPONENT else _LOWEST_EXPONENT
    twos = np.rint(y * np.float32(1.442695041))
    rest = y - twos * np.float32(0.6931471805599453)
    series = np.float32(1)
    for order in (6, 5, 4, 3, 2, 1):
        series = np.float32(1) + series * rest * np.float32(1 / order)
    power = np.int32((np.int32(twos) + 127) << 23).view(np.float32)
    return np.float32(0) if x < _LOWEST_EXPONENT else series * power
