"""Grouping sequences so that little of a batch is padding."""

import math
from collections.abc import Mapping


def batches_by_length(
    sizes: Mapping[int, tuple[int, ...]],
    most_items: float,
    most_tokens: float,
    padded: bool = True,
    workers: int = 1,
) -> list[list[int]]:
    """The keys of `sizes` in batches, the longest first. If `padded`, each side counts as its longest.

    Each run of similar sizes is dealt out to the `workers`, so that they take equally long.
    """
    rounds = max(math.ceil(len(sizes) / (most_items * workers)), 1)
    most_items = math.ceil(len(sizes) / (rounds * workers))  # equal shares leave no tiny last batch
    runs: list[list[int]] = []
    longest: tuple[int, ...] = ()
    total = 0
    for item in sorted(sizes, key=sizes.__getitem__, reverse=True):
        longest, total = (
            tuple(map(max, longest or sizes[item], sizes[item], strict=True)),
            total + sum(sizes[item]),
        )
        count = len(runs[-1]) // workers + 1 if runs else math.inf  # in the batch that would get the item
        tokens = count * sum(longest) if padded else total / workers
        if count > most_items or (count > 1 and tokens > most_tokens):
            runs.append([])
            longest, total = sizes[item], sum(sizes[item])
        runs[-1].append(item)
    return [run[first::workers] for run in runs for first in range(min(workers, len(run)))]
