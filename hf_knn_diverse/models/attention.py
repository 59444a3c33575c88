"""Attention on a CPU, read straight from keys and values that many rows share."""

import functools
from typing import Any, NamedTuple

import numpy as np

from hf_knn_diverse.models.kernels import aligned, exp_below_one, kernel

HIDDEN = -1  # in place of a node
HALF = np.uint16  # holds a bfloat16, which NumPy lacks
NO_BIAS = np.zeros((0, 0), np.float32)


class Heads(NamedTuple):
    of_queries: int
    of_keys: int  # fewer, if heads share their keys and values
    width: int
    scale: float  # of the scores


class Reach(NamedTuple):
    """Query i attends to `nodes[starts[i]:][:counts[i]]`, and adds `bias[first_biases[i]:]` to its scores."""

    nodes: np.ndarray
    starts: np.ndarray
    counts: np.ndarray
    bias: np.ndarray  # (distances, heads); past either end, the last entry holds
    first_biases: np.ndarray


class Memory(NamedTuple):
    """Flat keys and values, as float32 or `HALF`. Those of node n begin at `n * stride`."""

    keys: np.ndarray
    values: np.ndarray
    stride: int

    @classmethod
    def at_end_of(cls, rows: np.ndarray, heads: Heads) -> "Memory":
        """From a row for each node, whose last columns are its keys and then its values."""
        flat, stride, size = rows.reshape(-1), rows.shape[1], heads.of_keys * heads.width
        return cls(flat[stride - 2 * size :], flat[stride - size :], stride)


def attend(queries: np.ndarray, memory: Memory, reach: Reach, heads: Heads) -> np.ndarray:
    """(rows, heads * width), for the queries in the first such columns of `queries`."""
    output = aligned(len(queries), heads.of_queries * heads.width)
    _kernel_for(*heads, memory.keys.dtype == HALF)(queries, *memory, *reach, output)
    return output


def store(rows: np.ndarray, pool: np.ndarray, nodes: np.ndarray) -> np.ndarray:
    """Write the last columns of each row into its node's row of `pool`, and return that."""
    _store(rows.view(np.uint32), pool if pool.dtype == HALF else pool.view(np.uint32), nodes)
    return pool


@kernel
def _store(bits: np.ndarray, pool: np.ndarray, nodes: np.ndarray) -> None:
    for row, node in enumerate(nodes):
        source, target = bits[row, -pool.shape[1] :], pool[node]
        for i in range(len(target)):
            target[i] = np.uint32(source[i] + 0x8000) >> 16 if pool.itemsize == 2 else source[i]


@kernel
def _widened(number: Any, is_half: bool) -> np.float32:
    return np.uint32(np.uint32(number) << 16).view(np.float32) if is_half else np.float32(number)


@functools.cache
def _kernel_for(heads: int, key_heads: int, width: int, scale: float, is_half: bool) -> Any:
    """With its sizes as constants, the kernel is twice as fast."""
    group, at = heads // key_heads, np.uint64  # an unsigned index needs no check of its sign

    @kernel
    def attend(
        queries: np.ndarray,
        keys: np.ndarray,
        values: np.ndarray,
        stride: int,
        nodes: np.ndarray,
        starts: np.ndarray,
        counts: np.ndarray,
        bias: np.ndarray,
        first_biases: np.ndarray,
        output: np.ndarray,
    ) -> None:
        weights = np.empty((counts.max(), heads), np.float32)
        flat, highest, totals = weights.reshape(-1), np.empty(heads, np.float32), np.empty(heads, np.float32)
        for row in range(len(queries)):
            own = nodes[starts[row] : starts[row] + counts[row]]
            highest[:], totals[:], output[row] = -np.inf, 0, 0
            for place, node in enumerate(own):
                if node == HIDDEN:
                    weights[place] = -np.inf
                    continue
                for head in range(heads):
                    score, key = np.float32(0), node * stride + head // group * width
                    for i in range(width):
                        score += queries[row, at(head * width + i)] * _widened(keys[at(key + i)], is_half)
                    weights[place, head] = score * np.float32(scale)
                if len(bias):
                    distance = min(max(first_biases[row] + place, 0), len(bias) - 1)
                    for head in range(heads):
                        weights[place, head] += bias[distance, head]
            for place in range(len(own)):
                for head in range(heads):
                    highest[head] = max(highest[head], weights[place, head])
            for place in range(len(own)):
                for head in range(heads):
                    weights[place, head] -= highest[head]
            for i in range(len(own) * heads):
                flat[i] = exp_below_one(flat[i])
            for place, node in enumerate(own):
                if node == HIDDEN:
                    continue
                for head in range(heads):
                    weight, value = weights[place, head], node * stride + head // group * width
                    totals[head] += weight
                    for i in range(width):
                        output[row, at(head * width + i)] += weight * _widened(values[at(value + i)], is_half)
            for head in range(heads):
                inverse = np.float32(1) / totals[head]
                for i in range(width):
                    output[row, at(head * width + i)] *= inverse

    return attend
