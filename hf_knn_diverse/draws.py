"""Random numbers that belong to a sentence, whatever else is in its batch."""

from collections.abc import Iterable, Sequence

import numpy as np


def sentence_generators(seed: int | None, sentences: Iterable[Sequence[int]]) -> list[np.random.Generator]:
    """One generator per sentence, determined by the seed and the sentence's tokens."""
    return [np.random.default_rng(None if seed is None else [seed, *tokens]) for tokens in sentences]


class Draws:
    """One row of random numbers for each live beam, sentence after sentence."""

    def __init__(self, generators: Sequence[np.random.Generator], beams_per_sentence: Iterable[int]) -> None:
        self._sources = [pair for pair in zip(generators, beams_per_sentence, strict=True) if pair[1]]

    def uniform(self, columns: int) -> np.ndarray:
        return np.concatenate([rng.random((rows, columns), np.float32) for rng, rows in self._sources])

    def normal(self, columns: int) -> np.ndarray:
        return np.concatenate(
            [rng.standard_normal((rows, columns), np.float32) for rng, rows in self._sources]
        )
