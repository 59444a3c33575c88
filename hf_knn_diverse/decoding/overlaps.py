"""The n-grams that hypotheses share, kept up to date one token at a time."""

import numpy as np

from hf_knn_diverse.decoding.beams import GAP, REPEAT_ORDER

_ORDERS = (2, REPEAT_ORDER)
_HASH_BASE = 1_000_003


class Overlaps:
    """For each sentence's beams. An n-gram counts once in a hypothesis, so a repeat gains nothing."""

    def __init__(self, sentences: int, beams: int) -> None:
        self.grams = np.zeros((sentences, 0, len(_ORDERS), beams), np.int32)  # hashes; the 2nd axis is time
        self.shared = np.zeros(
            (sentences, beams, beams), np.float32
        )  # a diagonal holds each beam's own count
        self.fresh_tokens = np.zeros((sentences, beams), np.float32)  # those that are no repeats


class Contenders:
    """Beams extended by one token each, of which some are about to be picked. Arrays are (sentences, ...)."""

    def __init__(
        self, overlaps: Overlaps, history: np.ndarray, parents: np.ndarray, tokens: np.ndarray
    ) -> None:
        self._overlaps = overlaps
        self._parents = parents
        self._sentences = np.arange(len(parents))
        parent = (self._sentences[:, None], parents)
        self._grams = _last_grams(history[..., -REPEAT_ORDER:][parent], tokens)  # (orders, contenders)
        # (orders, beams, contenders): whether a contender's last n-gram is in a beam
        in_beam = np.zeros((*overlaps.grams.shape[::2], overlaps.grams.shape[3], parents.shape[1]), bool)
        for grams in overlaps.grams.swapaxes(0, 1):
            in_beam |= grams[..., None] == self._grams[:, :, None]
        in_parent = np.take_along_axis(in_beam, parents[:, None, None], 2)[:, :, 0]
        self._is_new = ~in_parent & (tokens != GAP)[:, None]
        self._new_in_beam = (in_beam & self._is_new[:, :, None]).sum(1, np.float32)
        self.sizes = overlaps.shared[*parent, parents] + self._is_new.sum(1, np.float32)
        self.fresh_tokens = overlaps.fresh_tokens[parent] + self._is_new[:, -1]
        self._picks: list[np.ndarray] = []
        self._shared_with_picks: list[np.ndarray] = []

    def pick(self, picks: np.ndarray) -> np.ndarray:
        """Take one contender of each sentence. Returns every contender's distance from it, from 0 to 1."""
        sentences, parents = self._sentences, self._parents
        parent = parents[sentences, picks]
        by_beam = self._overlaps.shared[sentences, parent] + self._new_in_beam[sentences, :, picks]
        same_last = self._grams == self._grams[sentences, :, picks, None]
        shared = (
            by_beam[sentences[:, None], parents]
            + self._new_in_beam[sentences, parent]
            + (same_last & self._is_new & self._is_new[sentences, :, picks, None]).sum(1, np.float32)
        )
        self._picks.append(picks)
        self._shared_with_picks.append(shared)
        return 1 - shared / np.minimum(self.sizes, self.sizes[sentences, picks, None]).clip(min=1)

    def commit(self) -> None:
        """The picks become the beams."""
        overlaps, picks = self._overlaps, np.stack(self._picks, 1)
        parents = np.take_along_axis(self._parents, picks, 1)
        inherited = np.take_along_axis(overlaps.grams, parents[:, None, None], 3)
        overlaps.grams = np.concatenate(
            [inherited, np.take_along_axis(self._grams, picks[:, None], 2)[:, None]], 1
        )
        overlaps.shared = np.take_along_axis(np.stack(self._shared_with_picks, 1), picks[:, None], 2)
        overlaps.fresh_tokens = np.take_along_axis(self.fresh_tokens, picks, 1)


def _last_grams(history: np.ndarray, tokens: np.ndarray) -> np.ndarray:
    """Hashes of the n-grams that end in `tokens`. Near the start of a sentence, they are shorter."""
    hashes = [tokens + 2]
    for back in range(1, REPEAT_ORDER):
        earlier = history[..., -back] + 2 if back <= history.shape[2] else 0
        hashes.append(hashes[-1] * _HASH_BASE + earlier)
    return np.stack([hashes[order - 1] for order in _ORDERS], 1).astype(np.int32)
