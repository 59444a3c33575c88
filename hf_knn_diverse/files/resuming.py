"""Keeping the finished part of a long job, so that a killed run can go on."""

import glob
import hashlib
import json
import logging
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

logger = logging.getLogger(__name__)


@contextmanager
def journal_for(output: Path, identity: str) -> Iterator[Path]:
    """A file beside `output` for the finished part of one job. It stays only if the job is cut short."""
    stem = output.name[:100]
    journal = output.with_name(f"{stem}.{hashlib.sha256(identity.encode()).hexdigest()[:12]}.partial")
    if journal.exists():
        logger.info("Resuming from %s.", journal)
    try:
        yield journal
    except BaseException:
        if journal.exists() and journal.stat().st_size:
            logger.info("The finished part is kept in %s. Run the same command to resume.", journal)
        else:
            journal.unlink(missing_ok=True)
        raise
    for each in output.parent.glob(f"{glob.escape(stem)}.{'[0-9a-f]' * 12}.partial"):  # of other settings too
        each.unlink(missing_ok=True)


def resumed[Item](
    journal: Path, items: Iterable[Item], work: Callable[[Iterable[Item]], Iterable[Any]]
) -> Iterator[Any]:
    """`work`'s result for each item. Those in `journal` are read, and the others are added to it as JSON."""
    journal.parent.mkdir(parents=True, exist_ok=True)
    with open(journal, "a+b", opener=lambda path, flags: os.open(path, flags, 0o600)) as saved:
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
