"""Tables of rows in float32 or, at half the memory and traffic, in bfloat16."""

from typing import Any

import numpy as np

from hf_knn_diverse.kernels.compiling import aligned, kernel

BFLOAT16 = np.uint16  # holds a bfloat16, which NumPy lacks


def write_rows(rows: np.ndarray, table: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Write the last columns of each row into its place in `table`, and return the table."""
    _write_rows(rows, table if table.dtype == BFLOAT16 else table.view(np.uint32), places)
    return table


def to_bfloat16(rows: np.ndarray) -> np.ndarray:
    return write_rows(rows, aligned(*rows.shape, dtype=BFLOAT16), np.arange(len(rows)))


@kernel
def add_bfloat16(rows: np.ndarray, table: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Add to each row the first columns of its place in a `BFLOAT16` table, and return the rows."""
    for row, place in enumerate(places):
        target, source = rows[row], table[place]
        for i in range(len(target)):
            target[i] += widened(source[i], True)
    return rows


@kernel
def widened(number: Any, is_bfloat16: bool) -> np.float32:
    return np.uint32(np.uint32(number) << 16).view(np.float32) if is_bfloat16 else np.float32(number)


@kernel
def bits_of(number: np.float32, is_bfloat16: bool) -> np.uint32:
    bits = np.float32(number).view(np.uint32)
    return np.uint32(np.uint32(bits + 0x8000) >> 16) if is_bfloat16 else bits


@kernel
def _write_rows(rows: np.ndarray, table: np.ndarray, places: np.ndarray) -> None:
    for row, place in enumerate(places):
        source, target = rows[row, -table.shape[1] :], table[place]
        for i in range(len(target)):
            target[i] = bits_of(source[i], table.itemsize == 2)
