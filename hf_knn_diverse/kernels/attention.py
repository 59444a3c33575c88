"""Attention on a CPU, read straight from keys and values that many rows share."""

import functools
from typing import Any, NamedTuple

import numpy as np

from hf_knn_diverse.kernels.bfloat16 import BFLOAT16, widened
from hf_knn_diverse.kernels.compiling import aligned, exp_below_one, kernel

NO_BIAS = np.zeros((0, 0), np.float32)


class Heads(NamedTuple):
    of_queries: int
    of_keys: int  # fewer, if heads share their keys and values
    width: int
    scale: float  # of the scores


class AttentionSpans(NamedTuple):
    """Query i attends to `nodes[starts[i]:][:counts[i]]`, and adds `bias[first_biases[i]:]` to its scores."""

    nodes: np.ndarray
    starts: np.ndarray
    counts: np.ndarray
    bias: np.ndarray  # (distances, heads); past either end, the last entry holds
    first_biases: np.ndarray


class KeysAndValues(NamedTuple):
    """Flat keys and values, as float32 or `BFLOAT16`. Those of node n begin at `n * stride`."""

    keys: np.ndarray
    values: np.ndarray
    stride: int

    @classmethod
    def at_end_of(cls, rows: np.ndarray, heads: Heads) -> KeysAndValues:
        """From a row for each node, whose last columns are its keys and then its values."""
        flat, stride, size = rows.reshape(-1), rows.shape[1], heads.of_keys * heads.width
        return cls(flat[stride - 2 * size :], flat[stride - size :], stride)


def attend(queries: np.ndarray, cache: KeysAndValues, spans: AttentionSpans, heads: Heads) -> np.ndarray:
    """Attention's output, (rows, heads * width). The queries are the first columns of `queries`."""
    output = aligned(len(queries), heads.of_queries * heads.width)
    _kernel_for(*heads, cache.keys.dtype == BFLOAT16)(queries, *cache, *spans, output)
    return output


@kernel
def _four(items: np.ndarray, first: int, added: Any) -> tuple[Any, Any, Any, Any]:
    return items[first] + added, items[first + 1] + added, items[first + 2] + added, items[first + 3] + added


@functools.cache
def _kernel_for(heads: int, key_heads: int, width: int, scale: float, is_bfloat16: bool) -> Any:
    """The attention kernel for these sizes. With them as constants, it is twice as fast."""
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
        room = counts.max() + 3
        weights, offsets = np.empty((room, heads), np.float32), np.zeros(room, np.int64)
        flat, highest, totals = weights.reshape(-1), np.empty(heads, np.float32), np.empty(heads, np.float32)
        for row in range(len(queries)):
            highest[:], totals[:], output[row], seen = -np.inf, 0, 0, counts[row]
            for place in range(seen):
                offsets[place] = nodes[starts[row] + place] * stride
                distance = min(max(first_biases[row] + place, 0), len(bias) - 1)
                for head in range(heads):
                    weights[place, head] = bias[distance, head] if len(bias) else 0
            # Four nodes at a time share their loads and stores. The last four are padded with the first.
            offsets[seen : seen + 3], weights[seen : seen + 3] = offsets[0], -np.inf
            for first in range(0, seen, 4):
                for head in range(heads):
                    a, b, c, d = _four(offsets, first, head // group * width)
                    to_a = to_b = to_c = to_d = np.float32(0)
                    for i in range(width):
                        query = queries[row, at(head * width + i)]
                        to_a += query * widened(keys[at(a + i)], is_bfloat16)
                        to_b += query * widened(keys[at(b + i)], is_bfloat16)
                        to_c += query * widened(keys[at(c + i)], is_bfloat16)
                        to_d += query * widened(keys[at(d + i)], is_bfloat16)
                    for place, score in enumerate((to_a, to_b, to_c, to_d)):
                        weights[at(first + place), head] += score * np.float32(scale)
            for place in range(seen):
                for head in range(heads):
                    highest[head] = max(highest[head], weights[place, head])
            for place in range(seen):
                for head in range(heads):
                    weights[place, head] -= highest[head]
            for i in range((seen + 3) * heads):
                flat[i] = exp_below_one(flat[i])
            for first in range(0, seen, 4):
                for head in range(heads):
                    a, b, c, d = _four(offsets, first, head // group * width)
                    of_a, of_b, of_c, of_d = _four(weights[:, head], first, np.float32(0))
                    totals[head] += of_a + of_b + of_c + of_d
                    for i in range(width):
                        output[row, at(head * width + i)] += (
                            of_a * widened(values[at(a + i)], is_bfloat16)
                            + of_b * widened(values[at(b + i)], is_bfloat16)
                            + of_c * widened(values[at(c + i)], is_bfloat16)
                            + of_d * widened(values[at(d + i)], is_bfloat16)
                        )
            for head in range(heads):
                inverse = np.float32(1) / totals[head]
                for i in range(width):
                    output[row, at(head * width + i)] *= inverse

    return attend
