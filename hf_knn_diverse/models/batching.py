"""Grouping sequences so that little of a batch is padding."""

import itertools
import math
from collections.abc import Iterable, Iterator, Mapping
from typing import TypeVar

Item = TypeVar("Item")
BATCHES_PER_WINDOW = 16


def windows(items: Iterable[Item], batch_size: int) -> Iterator[list[Item]]:
    """Runs of a stream that are sorted by length together. Batches of one need no sorting."""
    remaining, size = iter(items), 1 if batch_size == 1 else BATCHES_PER_WINDOW * batch_size
    return iter(lambda: list(itertools.islice(remaining, size)), [])


def batches_by_length(
    sizes: Mapping[int, tuple[int, ...]], most_tokens: float, most_items: int | None = None
) -> Iterator[list[int]]:
    """The keys of `sizes`, sorted by size, in batches of at most `most_tokens` once each side is padded."""
    batch: list[int] = []
    longest: tuple[int, ...] = ()
    for item in sorted(sizes, key=sizes.__getitem__):
        longest = tuple(map(max, longest, sizes[item])) if batch else sizes[item]
        if batch and (sum(longest) * (len(batch) + 1) > most_tokens or len(batch) == most_items):
            yield batch
            batch, longest = [], sizes[item]
        batch.append(item)
    if batch:
        yield batch


def even_batches(sizes: Mapping[int, int], tokens: float, workers: int) -> list[list[int]]:
    """For work without padding: the keys, in equal batches of about `tokens` or fewer, the smallest first.

    Each run of similar sizes is dealt to the workers like cards, so that they take equally long.
    """
    total = sum(sizes.values())
    count = math.ceil(total / tokens / workers)
    runs: dict[int, list[int]] = {}
    before = 0
    for item in sorted(sizes, key=sizes.__getitem__):
        runs.setdefault((2 * before + sizes[item]) * count // (2 * total), []).append(item)
        before += sizes[item]
    return [run[first::workers] for run in runs.values() for first in range(min(workers, len(run)))]
