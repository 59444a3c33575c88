"""How the few loops that torch cannot vectorise are compiled."""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np

_REORDER_SUMS = {"reassoc", "contract", "nsz"}  # unlike full fast-math, this keeps infinities
_LOWEST_EXPONENT = np.float32(-87)


def kernel(function: Callable[..., Any]) -> Any:
    """Compiled by Numba on first use, and kept on disk. Other threads run meanwhile."""
    options: dict[str, Any] = {"nogil": True, "fastmath": _REORDER_SUMS, "error_model": "numpy"}
    try:
        return numba.njit(cache=True, **options)(function)
    except RuntimeError:  # no folder is writable
        return numba.njit(**options)(function)


@kernel
def exp_below_one(x: np.float32) -> np.float32:
    """exp(x) for x <= 0, to float32's precision. A loop over it vectorises, as one over libm's does not."""
    y = x if x > _LOWEST_EXPONENT else _LOWEST_EXPONENT
    twos = np.rint(y * np.float32(1.442695041))
    rest = np.float32(np.float64(y) - np.float64(twos) * 0.6931471805599453)
    series = np.float32(1)
    for order in (6, 5, 4, 3, 2, 1):
        series = np.float32(1) + series * rest * np.float32(1 / order)
    power = np.int32((np.int32(twos) + 127) << 23).view(np.float32)
    return np.float32(0) if x < _LOWEST_EXPONENT else series * power
