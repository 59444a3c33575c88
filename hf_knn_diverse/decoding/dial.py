"""What the diversity dial asks for. It names a distance and not a price, so that every store gets it."""

from typing import NamedTuple

import numpy as np

_LEVELS = (0, 0.5, 1)
_STRENGTHS = (0, 1, 1)
_DISTANCES = (0.36, 0.58, 0.9)  # the first is about that of plain beam search


class Dial(NamedTuple):
    strength: float  # of every cost and reward other than likelihood
    distance: float  # wanted between two candidates, as a share of their n-grams

    @classmethod
    def at(cls, diversity: float) -> "Dial":
        return cls(*(float(np.interp(diversity, _LEVELS, values)) for values in (_STRENGTHS, _DISTANCES)))
