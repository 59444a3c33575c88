"""Sequences for training to start from, made by damaging the references."""

import numpy as np

from .sequences_editor import Origin, Sequences, sorted_positions


def paper_noise(reference: Sequences, rng: np.random.Generator) -> Sequences:
    """Keep 0 to n - 1 of the n tokens, then shuffle locally in half of the rows."""
    counts = rng.random(len(reference)) * (reference.lengths - 2)
    kept = reference.keep(_sample(reference, counts.astype(int), rng) | _is_frame(reference))
    return _shuffle(kept, 3 * (rng.random((len(kept), 1)) < 0.5), rng)


def sampled_terms(reference: Sequences, rng: np.random.Generator) -> Sequences:
    """One to four short phrases of each reference, in any order, as constraints would be."""
    heads = _sample(reference, rng.integers(1, 5, len(reference)), rng)
    phrases = heads.cumsum(1)
    distances = reference.slots - np.maximum.accumulate(reference.slots * heads, 1)
    sizes = np.take_along_axis(rng.geometric(0.7, heads.shape), phrases, 1)
    kept = reference.is_text & (phrases > 0) & (distances < sizes)
    ranks = np.take_along_axis(rng.random(heads.shape), phrases, 1)
    terms = Sequences(reference.ids, np.where(heads, Origin.TERM, Origin.TERM_TAIL))
    return _arrange(terms, kept, ranks)


def damaged_text(reference: Sequences, origins: np.ndarray, rng: np.random.Generator) -> Sequences:
    """Near misses: a span replaced by another row's, a few tokens lost, and sometimes a few out of order."""
    batch = len(reference)
    foreign = reference[np.roll(np.arange(batch), 1)]
    lost, start = _span(reference, rng.random(batch) ** 2 * reference.lengths, rng)
    lost |= rng.random(lost.shape) < rng.uniform(-0.3, 0.3, (batch, 1))
    borrowed, _ = _span(foreign, rng.uniform(-2, 5, batch), rng)
    ids = np.hstack([reference.ids, foreign.ids])
    both = Sequences(ids, np.broadcast_to(origins, ids.shape))
    ranks = np.hstack([reference.slots, np.broadcast_to(start, borrowed.shape)])
    text = _arrange(both, np.hstack([~lost, borrowed]), ranks)
    return _shuffle(text, 3 * (rng.random((batch, 1)) < 0.15), rng)


def _is_frame(sequences: Sequences) -> np.ndarray:
    return sequences.mask & ~sequences.is_text


def _sample(sequences: Sequences, counts: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Mark `counts` random tokens of each row."""
    draws = np.where(sequences.is_text, rng.random(sequences.ids.shape), np.inf)
    return sequences.is_text & (draws.argsort(1).argsort(1) < counts[:, None])


def _span(sequences: Sequences, sizes: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Mark a random span of each row, and say where it starts."""
    start = (rng.random(len(sequences)) * (sequences.lengths - 1 - sizes.clip(min=0)))[:, None]
    return (sequences.slots >= start) & (sequences.slots < start + sizes[:, None]), start


def _shuffle(sequences: Sequences, reach: np.ndarray, rng: np.random.Generator) -> Sequences:
    return _arrange(sequences, sequences.mask, sequences.slots + reach * rng.random(sequences.ids.shape))


def _arrange(sequences: Sequences, kept: np.ndarray, ranks: np.ndarray) -> Sequences:
    """The kept text in order of rank, between BOS and EOS."""
    arranged = sequences.reposition(sorted_positions(kept, ranks))
    return Sequences.from_tokens(arranged.ids, arranged.origins)
