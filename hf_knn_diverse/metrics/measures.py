"""The form that all metrics share, so that one bootstrap serves them all.

A measure maps weights, shaped (samples, sentences), to one score for each sample. A row of ones is the
test set itself, and a bootstrap sample counts how often it drew each sentence.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

Measure = Callable[[np.ndarray], np.ndarray]


def score(measure: Measure, sentences: int) -> float:
    """The score of the test set itself."""
    return float(measure(np.ones((1, sentences)))[0])


def ratio(numerators: ArrayLike, denominators: ArrayLike) -> Measure:
    """One sum over the sentences divided by another; NaN if that is zero."""

    def measure(weights: np.ndarray) -> np.ndarray:
        with np.errstate(invalid="ignore"):
            return (weights @ np.asarray(numerators)) / (weights @ np.asarray(denominators))

    return measure


def mean(values: ArrayLike) -> Measure:
    """The mean over the sentences whose value is not NaN."""
    values = np.asarray(values, dtype=float)
    return ratio(np.nan_to_num(values), ~np.isnan(values))


def pooled(statistics: ArrayLike, formula: Callable[[np.ndarray], np.ndarray]) -> Measure:
    """A corpus-level score: a formula over the sum of the sentences' statistics."""
    return lambda weights: formula(np.tensordot(weights, np.asarray(statistics), axes=1))
