"""Tables of rows in float32 or, at half the memory and traffic, in bfloat16."""

from typing import Any

import numpy as np

from hf_knn_diverse.models.kernels import aligned, kernel

HALF = np.uint16  # holds a bfloat16, which NumPy lacks


def store(rows: np.ndarray, table: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Write the last columns of each row into its place in `table`, and return that."""
    _store(rows, table if table.dtype == HALF else table.view(np.uint32), places)
    return table


def halved(rows: np.ndarray) -> np.ndarray:
    return store(rows, aligned(*rows.shape, dtype=HALF), np.arange(len(rows)))


@kernel
def add_halves(rows: np.ndarray, table: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Add to each row the first columns of its place in a `HALF` table, and return the rows."""
    for row, place in enumerate(places):
        target, source = rows[row], table[place]
        for i in range(len(target)):
            target[i] += widened(source[i], True)
    return rows


@kernel
def widened(number: Any, is_half: bool) -> np.float32:
    return np.uint32(np.uint32(number) << 16).view(np.float32) if is_half else np.float32(number)


@kernel
def bits_of(number: np.float32, is_half: bool) -> np.uint32:
    bits = np.float32(number).view(np.uint32)
    return np.uint32(np.uint32(bits + 0x8000) >> 16) if is_half else bits


@kernel
def _store(rows: np.ndarray, table: np.ndarray, places: np.ndarray) -> None:
    for row, place in enumerate(places):
        source, target = rows[row, -table.shape[1] :], table[place]
        for i in range(len(target)):
            target[i] = bits_of(source[i], table.itemsize == 2)
