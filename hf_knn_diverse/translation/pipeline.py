"""The outer stage of both packages' translators: a stream of segments in, their results out in order."""

import itertools
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

from hf_knn_diverse.errors import UserError

BATCHES_PER_WINDOW = 16
_LARGE_WINDOW = 2_048  # segments; more would sort no better, and keep results waiting


class MayFail(Protocol):
    @property
    def error(self) -> str | None: ...


@dataclass(frozen=True)
class Pipeline[Item: Hashable, Result: MayFail]:
    """Reads a *window* of several batches at a time, which `translate` may sort by length."""

    translate: Callable[[list[Item]], Sequence[Result]]  # is given no segment twice
    batch_size: int
    keep_going: bool = False  # past a segment whose result has an `error`

    def __call__(
        self, segments: Iterable[Item], map_windows: Callable[[Iterator], Iterable] | None = None
    ) -> Iterator[Result]:
        """`map_windows` replaces the mapping of `translate_window`, to spread it over processes."""
        size = min(BATCHES_PER_WINDOW * self.batch_size, max(_LARGE_WINDOW, 2 * self.batch_size))
        remaining, size = iter(segments), 1 if self.batch_size == 1 else size
        windows = iter(lambda: list(itertools.islice(remaining, size)), [])
        results = map_windows(windows) if map_windows else map(self.translate_window, windows)
        for number, result in enumerate(itertools.chain.from_iterable(results), 1):
            if result.error and not self.keep_going:
                raise UserError(f"Line {number:,} {result.error}")
            yield result

    def translate_window(self, window: list[Item]) -> list[Result]:
        keys = [(segment, getattr(segment, "facts", None)) for segment in window]  # see `SourceText`
        distinct = dict.fromkeys(keys)
        results = dict(zip(distinct, self.translate([segment for segment, _ in distinct]), strict=True))
        return [results[key] for key in keys]
