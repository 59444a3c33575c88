"""Noticing a corpus whose targets belong to other sources, as after a lost line."""

import copy
import functools
import logging
import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from hf_knn_diverse.datastore.files.manifest import ShardEntry
from hf_knn_diverse.datastore.files.shard import Shard
from hf_knn_diverse.engines.extraction import KeyExtractor
from hf_knn_diverse.text import Pair

logger = logging.getLogger(__name__)

_SAMPLE = 100
_FEWEST_PAIRS = 8
_LEAST_GAIN = 0.5  # nats for each token, by which a target is likelier after its own source
_MOST_UNRELATED = 0.25  # as a share of the sample; a corpus of free translations reaches half of that
_RUN = 5  # unrelated pairs in a row, which chance does not explain


def warn_if_misaligned(folder: Path, shards: Sequence[ShardEntry], extractor: KeyExtractor) -> None:
    """The model scores some targets after their own sources, and after others."""
    sample = _evenly(folder, shards)
    if len(sample) < _FEWEST_PAIRS:
        return
    pairs, extractor = list(sample.values()), copy.copy(extractor)
    extractor.examples_of = lambda _: None  # they would give away a target, or the source of a crossed pair
    crossed = [(pairs[i - len(pairs) // 2][0], target) for i, (_, target) in enumerate(pairs)]
    own, other = (
        np.array(
            [float(each.log_probs[:, 0].mean()) if each else math.nan for each in extractor.extract(side)]
        )
        for side in (pairs, crossed)
    )
    is_unrelated = (own - other < _LEAST_GAIN) & [a != b for a, b in zip(pairs, crossed, strict=True)]
    in_a_row = np.convolve(is_unrelated, np.ones(_RUN, int), "valid")
    if is_unrelated.mean() > _MOST_UNRELATED or in_a_row.max() == _RUN:
        first = int(in_a_row.argmax()) + int(is_unrelated[in_a_row.argmax() :].argmax())
        logger.warning(
            "The corpus looks misaligned: in %d of %d sampled pairs, the target does not seem to translate "
            "the source. Look for a lost or extra line before pair %s (%.60r and %.60r), "
            "and check the languages.",
            is_unrelated.sum(),
            len(pairs),
            f"{list(sample)[first] + 1:,}",
            *pairs[first],
        )


def _evenly(folder: Path, shards: Sequence[ShardEntry]) -> dict[int, Pair]:
    """Pairs by their numbers, spread over all the shards."""
    firsts = np.cumsum([0, *(entry.pairs for entry in shards)])
    numbers = np.linspace(0, firsts[-1] - 1, min(_SAMPLE, firsts[-1]), dtype=int)
    places = zip(numbers.tolist(), firsts.searchsorted(numbers, side="right") - 1, strict=True)
    opened = functools.cache(lambda at: Shard.open(folder, shards[at].file))
    return {number: opened(at).pair(number - firsts[at]) for number, at in places}
