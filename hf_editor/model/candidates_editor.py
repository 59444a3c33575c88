"""Several translations of one source: editing again from a thinned draft, with noise in the first round."""

from dataclasses import replace
from functools import partial

import numpy as np

from .layers_editor import Decoder
from .rounds_editor import History, Rounds
from .sequences_editor import Origin, Sequences, ragged

NOISES = (0.5, 1.0, 2.0, 4.0)  # on the decoder's states; each is tried until enough results differ
TRIES = 3  # at one noise, for each candidate that is asked for
MOST_THINNING = 0.5  # the share of a draft's tokens that a try may lack


def candidates(
    rounds: Rounds, decoder: Decoder, draft: Sequences, limit: int, best: History, count: int
) -> list[tuple[History, float]]:
    """`best` and then the others by score, for a decoder and a draft of one row.

    The noise has its own seed. If too few results differ, the last is repeated.
    """
    rng, rows = np.random.default_rng(0), np.zeros(TRIES * (count - 1), int)
    found, decoders, drafts = {tuple(best[-1].ids): best}, decoder.at(rows), draft[rows]
    is_optional = drafts.is_text & ~drafts.is_term & (drafts.origins != Origin.TEXT)
    for noise in NOISES:
        dropped = rng.random(drafts.ids.shape) < rng.uniform(0, MOST_THINNING, (len(rows), 1))
        thinned = drafts.keep(drafts.mask & ~(dropped & is_optional))
        noisy = replace(decoders, noise=partial(_normal, rng, noise))
        for history in rounds(decoders, thinned, rows + limit, noisy)[0]:
            if history[-1].ids:
                found.setdefault(tuple(history[-1].ids), history)
        if len(found) >= count:
            break
    # All count as the model's own words, so that their scores compare.
    tokens = np.array([token for ids in found for token in ids], np.int64)
    results = Sequences.from_tokens(ragged(tokens, np.array(list(map(len, found)))))
    scores = rounds.heads.approval(decoder.at(np.zeros(len(found), int)), results)
    first, *others = zip(found.values(), scores.tolist(), strict=True)
    chosen = [first, *sorted(others, key=lambda each: -each[1])][:count]
    return chosen + chosen[-1:] * (count - len(chosen))


def _normal(rng: np.random.Generator, scale: float, shape: tuple[int, ...]) -> np.ndarray:
    return scale * rng.standard_normal(shape, np.float32)
