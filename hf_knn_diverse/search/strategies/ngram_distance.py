"""The distance between hypotheses: d(a, b) = 1 - |A ∩ B| / |A|, the share of a's n-grams that b lacks.

A and B are sets of token 2-grams and 4-grams, so a repeat gains nothing.
"""

from collections.abc import Sequence
from typing import Any

import numba
import numpy as np
from numba.extending import intrinsic

from hf_knn_diverse.kernels.compiling import kernel
from hf_knn_diverse.search.beams import GAP, REPEAT_ORDER

_ORDERS = (2, REPEAT_ORDER)
_MIXER = np.uint64(0x9E3779B97F4A7C15)


def distances_between(sequences: Sequence[Sequence[int]]) -> np.ndarray:
    """d(a, b), with a row for each a and a column for each b."""
    padded = np.full((len(sequences), max(map(len, sequences))), GAP, np.int32)
    for row, tokens in zip(padded, sequences, strict=True):
        row[: len(tokens)] = tokens
    sets, sizes, _ = gram_sets(padded)
    return np.array([distances_with(one, sets, sizes)[0] for one in range(len(sequences))])


@kernel
def gram_sets(sequences: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each row's n-grams as a column of bits, their count, and how many of its tokens are no repeats.

    Near the start of a row, n-grams are shorter. A row ends at its first gap.
    """
    numbers, lengths, count = _numbered_grams(sequences)
    sets = np.zeros((count // 64 + 1, len(sequences)), np.uint64)
    sizes, unrepeated = np.zeros(len(sequences), np.int64), np.zeros(len(sequences), np.int64)
    for row in range(len(sequences)):
        for end in range(lengths[row]):
            for kind, number in enumerate(numbers[row, end]):
                word, bit = number >> 6, np.uint64(1) << np.uint64(number & 63)
                is_new = not sets[word, row] & bit
                sets[word, row] |= bit
                sizes[row] += is_new
                unrepeated[row] += is_new and _ORDERS[kind] == REPEAT_ORDER
    return sets, sizes, unrepeated


@kernel
def distances_with(one: int, sets: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """d(one, b) and d(b, one), for each row b of `gram_sets`."""
    shared = np.zeros(sets.shape[1], np.int64)
    for word in range(len(sets)):
        own = sets[word, one]
        for row in range(len(shared) if own else 0):
            shared[row] += _count_bits(sets[word, row] & own)  # type: ignore[call-arg]
    return 1 - shared / sizes[one], 1 - shared / sizes


@kernel
def _numbered_grams(sequences: np.ndarray) -> tuple[np.ndarray, np.ndarray, int]:
    """A number for each n-gram, by row, last token and order; the rows' lengths; and the highest number."""
    rows, length = sequences.shape
    numbers, lengths, count = np.empty((rows, length, len(_ORDERS)), np.uint32), np.zeros(rows, np.int64), 0
    bits = 2 + int(np.log2(numbers.size))
    table, hashes = np.zeros(1 << bits, np.uint32), np.empty(numbers.size + 1, np.uint64)  # 0 is a free place
    for row in range(rows):
        for end in range(length):
            if sequences[row, end] == GAP:
                break
            code, lengths[row] = np.uint64(0), end + 1
            for order in range(1, REPEAT_ORDER + 1):
                token = sequences[row, end + 1 - order] if order <= end + 1 else GAP
                code = (code + np.uint64(token + 2)) * _MIXER
                if order != _ORDERS[0] and order != _ORDERS[1]:
                    continue
                place = np.int64(code >> np.uint64(64 - bits))
                while table[place] and hashes[table[place]] != code:
                    place = (place + 1) % len(table)
                if not table[place]:
                    count += 1
                    table[place], hashes[count] = count, code
                numbers[row, end, int(order == _ORDERS[1])] = table[place]
    return numbers, lengths, count


@intrinsic
def _count_bits(_: Any, word: Any) -> Any:
    """Numba has no `bit_count`."""
    return numba.int64(word), lambda _, builder, __, arguments: builder.ctpop(*arguments)
