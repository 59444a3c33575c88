"""The n-grams that hypotheses share. One counts once in a hypothesis, so a repeat gains nothing."""

from collections.abc import Sequence

import numpy as np

from hf_knn_diverse.decoding.beams import GAP, REPEAT_ORDER
from hf_knn_diverse.models.kernels import kernel

_ORDERS = (2, REPEAT_ORDER)
_MIXER = np.uint64(0x9E3779B97F4A7C15)


def distances_between(sequences: Sequence[Sequence[int]]) -> np.ndarray:
    """For each pair, the share of the longer one's n-grams that the other lacks."""
    padded = np.full((len(sequences), max(map(len, sequences))), GAP, np.int32)
    for row, tokens in zip(padded, sequences, strict=True):
        row[: len(tokens)] = tokens
    grams, sizes, _, marks = gram_sets(padded)
    shared = np.array([shared_with(one, grams, sizes, marks) for one in range(len(sequences))])
    return 1 - shared / np.maximum.outer(sizes, sizes)


@kernel
def gram_sets(sequences: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """For each row: a number for each distinct n-gram, their count, and how many tokens are no repeats.

    Near the start of a row, n-grams are shorter. The last result is scratch space for `shared_with`.
    """
    rows, length = sequences.shape
    bits = 2 + int(np.log2(rows * length * len(_ORDERS)))
    hashes, last_holder = np.zeros(1 << bits, np.uint64), np.zeros(1 << bits, np.int32)
    grams = np.empty((rows, length * len(_ORDERS)), np.uint32)
    sizes, fresh_tokens = np.zeros(rows, np.int64), np.zeros(rows, np.int64)
    for row in range(rows):
        for end in range(length):
            if sequences[row, end] == GAP:
                break
            code = np.uint64(0)
            for order in range(1, REPEAT_ORDER + 1):
                token = sequences[row, end + 1 - order] if order <= end + 1 else GAP
                code = (code + np.uint64(token + 2)) * _MIXER
                if order != _ORDERS[0] and order != _ORDERS[1]:
                    continue
                place = np.int64(code >> np.uint64(64 - bits))  # in a hash table; it numbers the n-gram
                while last_holder[place] and hashes[place] != code:
                    place = (place + 1) % len(hashes)
                if last_holder[place] != row + 1:
                    hashes[place], last_holder[place], grams[row, sizes[row]] = code, row + 1, place
                    sizes[row] += 1
                    fresh_tokens[row] += order == REPEAT_ORDER
    return grams, sizes, fresh_tokens, np.zeros(len(hashes), np.uint8)


@kernel
def shared_with(one: int, grams: np.ndarray, sizes: np.ndarray, marks: np.ndarray) -> np.ndarray:
    """How many n-grams each row has in common with one of them."""
    for i in range(sizes[one]):
        marks[grams[one, i]] = 1
    shared = np.zeros(len(grams), np.int64)
    for row in range(len(grams)):
        count = 0
        for i in range(sizes[row]):
            count += marks[grams[row, i]]
        shared[row] = count
    for i in range(sizes[one]):
        marks[grams[one, i]] = 0
    return shared
