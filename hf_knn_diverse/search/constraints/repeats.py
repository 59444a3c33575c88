"""A model's `no_repeat_ngram_size`."""

from dataclasses import replace

import numpy as np

from hf_knn_diverse.kernels.compiling import kernel
from hf_knn_diverse.search.beams import GAP, Beams, Options
from hf_knn_diverse.search.step import Constraint


class NoRepeatedNGrams:
    """A `Constraint` around another one, whose needed tokens it still allows."""

    def __init__(self, size: int, inner: Constraint) -> None:
        self._size, self._inner = size, inner
        self.needed_tokens, self.states_along = inner.needed_tokens, inner.states_along

    def restrict(self, options: Options, beams: Beams) -> Options:
        banned = _completes_a_repeat(beams.tokens, options.tokens, self._size)
        banned &= options.tokens != self.needed_tokens(options.states[..., 0])[..., :1]
        return self._inner.restrict(replace(options, scores=np.where(banned, -np.inf, options.scores)), beams)


@kernel
def _completes_a_repeat(histories: np.ndarray, tokens: np.ndarray, size: int) -> np.ndarray:
    banned = np.zeros(tokens.shape, np.bool_)
    for sentence, beam in np.ndindex(*tokens.shape[:2]):
        history = histories[sentence, beam][histories[sentence, beam] != GAP]
        for start in range(len(history) - size + 1):
            if (history[start : start + size - 1] == history[len(history) - size + 1 :]).all():
                banned[sentence, beam] |= tokens[sentence, beam] == history[start + size - 1]
    return banned
