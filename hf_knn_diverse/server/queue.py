"""One thread does all the work, so requests share batches and each sees one version of a store."""

import queue
import threading
from collections.abc import Hashable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from hf_knn_diverse.results import Translation
from hf_knn_diverse.text import Pair
from hf_knn_diverse.translator import DiverseTranslator

MOST_WAITING = 256  # requests
_MOST_CHARACTERS_IN_A_BATCH = 50_000  # for all candidates; more would keep its first request waiting


@dataclass
class _Request:
    translator: DiverseTranslator
    n: int | None  # None for a correction
    items: Sequence[Any]
    future: Future = field(default_factory=Future)

    @property
    def kind(self) -> Hashable:
        return self.translator, self.n

    @property
    def size(self) -> int:
        return (self.n or 1) * sum(map(len, self.items))


class WorkQueue:
    """Its methods raise `queue.Full` when too many requests wait."""

    def __init__(self) -> None:
        self._waiting: list[_Request] = []
        self._changed = threading.Condition()
        threading.Thread(target=self._work, daemon=True).start()

    def translate(
        self, translator: DiverseTranslator, sources: Sequence[str], n: int
    ) -> Future[list[Translation]]:
        return self._put(_Request(translator, n, sources))

    def correct(self, translator: DiverseTranslator, pair: Pair) -> Future[list[bool]]:
        """Its result tells whether the pair is now the stored translation."""
        return self._put(_Request(translator, None, [pair]))

    def _put(self, request: _Request) -> Future:
        with self._changed:
            if len(self._waiting) >= MOST_WAITING:
                raise queue.Full
            self._waiting.append(request)
            self._changed.notify()
        return request.future

    def _next_batch(self) -> list[_Request]:
        """The oldest request, and later ones of its kind. None is answered yet, so any order is right."""
        with self._changed:
            self._changed.wait_for(lambda: self._waiting)
            batch, rest, size = [], [], 0
            for each in self._waiting:
                fits = not size or size + each.size <= _MOST_CHARACTERS_IN_A_BATCH
                if each.kind == self._waiting[0].kind and fits:
                    batch.append(each)
                    size += each.size
                else:
                    rest.append(each)
            self._waiting = rest
        return [each for each in batch if each.future.set_running_or_notify_cancel()]

    def _work(self) -> None:
        while True:
            self._answer(self._next_batch())

    def _answer(self, batch: list[_Request]) -> None:
        if not batch:
            return
        translator, n, items = (
            batch[0].translator,
            batch[0].n,
            [item for each in batch for item in each.items],
        )
        try:
            results = iter(translator(items, n=n, keep_going=True) if n else _corrected(translator, items))
        except Exception as error:
            if len(batch) == 1:
                batch[0].future.set_exception(error)
            for each in batch if len(batch) > 1 else ():  # so that only the one at fault fails
                self._answer([each])
        else:
            for each in batch:
                each.future.set_result(list(islice(results, len(each.items))))


def _corrected(translator: DiverseTranslator, pairs: list[Pair]) -> list[bool]:
    """Of several corrections of one source, the last counts."""
    store, latest = translator.require_store(), dict(pairs)
    store.add(list(latest.items()), True, translator.model, translator.tokenizer)
    return [latest[source] in store.targets_of(source) for source, _ in pairs]
