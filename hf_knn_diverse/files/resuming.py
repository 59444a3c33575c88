"""Keeping the finished part of a long job, so that a killed run can go on."""

import json
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

Item = TypeVar("Item")


def resumed(
    journal: Path, items: Iterable[Item], work: Callable[[Iterable[Item]], Iterable[Any]]
) -> Iterator[Any]:
    """`work`'s result for each item. Those in `journal` are read, and the others are added to it as JSON."""
    journal.parent.mkdir(parents=True, exist_ok=True)
    with journal.open("a+b") as saved:
        saved.seek(0)
        count = size = 0
        for line in saved:
            if line.endswith(b"\n"):  # a kill may have cut the last one
                count, size = count + 1, size + len(line)
                yield json.loads(line)
        saved.truncate(size)
        for result in work(islice(items, count, None)):
            saved.write(json.dumps(result).encode() + b"\n")
            saved.flush()
            yield result
