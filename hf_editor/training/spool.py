"""A corpus that can be read again and again, without being held in memory."""

import pickle
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import IO

from hf_knn_diverse.text import Pair

PAIRS_PER_CHUNK = 10_000


class Spool:
    """Writes the pairs to a temporary `file`."""

    def __init__(self, pairs: Iterable[Pair], file: IO[bytes]) -> None:
        self._file, self._starts, self._count = file, [], 0
        plain = ((source, target) for source, target in pairs)
        while chunk := list(islice(plain, PAIRS_PER_CHUNK)):
            self._starts.append(file.tell())
            self._count += len(chunk)
            pickle.dump(chunk, file)

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[Pair]:
        return chain.from_iterable(map(self._chunk, self._starts))

    def _chunk(self, start: int) -> list[Pair]:
        self._file.seek(start)
        return pickle.load(self._file)
