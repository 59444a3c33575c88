"""Paired bootstrap resampling (Koehn 2004)."""

import math

import numpy as np


def resample(sentences: int, samples: int, seed: int) -> np.ndarray:
    """Weights (1 + samples, sentences): the test set itself, then draws from it with replacement."""
    draws = np.random.default_rng(seed).multinomial(sentences, np.full(sentences, 1 / sentences), samples)
    return np.vstack([np.ones(sentences), draws])


def interval(scores: np.ndarray) -> list[float]:
    """The central 95% of the resampled scores."""
    resampled = scores[1:][~np.isnan(scores[1:])]
    return np.percentile(resampled, [2.5, 97.5]).tolist() if resampled.size else [math.nan, math.nan]


def p_value(differences: np.ndarray) -> float:
    """Two-sided: how often a sample lies as far from the observed difference as zero does."""
    observed, resampled = differences[0], differences[1:][~np.isnan(differences[1:])]
    return float((1 + np.sum(np.abs(resampled - observed) >= abs(observed))) / (1 + resampled.size))
