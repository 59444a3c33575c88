"""What the diversity dial asks for. It names a distance and not a price, so that every store gets it."""

from typing import NamedTuple

import numpy as np

_LEVELS = (0, 0.5, 1)
_DISTANCES = (0.36, 0.58, 0.9)  # the first is about that of plain beam search
_STRENGTHS = (0, 1, 2)
_FIRST_SHARES = (0.2, 0.2, 0.7)
_PLAIN_SHARES = (0.11, 0.11, 0)


class Dial(NamedTuple):
    distance: float  # wanted between two candidates, as a share of their n-grams
    strength: float  # of every cost and reward other than likelihood
    first_share: float  # of the beam, at the first step
    plain_share: float  # of the beam, picked by likelihood alone

    @classmethod
    def at(cls, diversity: float) -> "Dial":
        columns = (_DISTANCES, _STRENGTHS, _FIRST_SHARES, _PLAIN_SHARES)
        return cls(*(float(np.interp(diversity, _LEVELS, values)) for values in columns))
