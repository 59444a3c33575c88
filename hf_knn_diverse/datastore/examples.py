"""Choosing the stored pairs that a language model is shown in its prompt."""

import functools
from collections.abc import Callable, Iterable, Sequence

from hf_knn_diverse.text import Pair
from hf_knn_diverse.text.closest_matches import ClosestMatches, word_numbers
from hf_knn_diverse.text.lines import line_spans, unwrapped

_LONGEST_EXAMPLE = 500  # characters, of its source


class Examples:
    """The closest pairs, and of a source's translations the newest. Each fits on one line."""

    def __init__(self, pairs: Iterable[Pair]) -> None:
        short = (pair for pair in pairs if len(pair[0]) <= _LONGEST_EXAMPLE and len(line_spans(pair[0])) == 1)
        self._pairs = list({unwrapped(source): unwrapped(target) for source, target in short}.items())
        self._closest = ClosestMatches([word_numbers(source) for source, _ in self._pairs])

    def __call__(
        self, sources: Sequence[str], count: int, leave_out_own: bool = False, most_similarity: float = 1.0
    ) -> list[list[Pair]]:
        """The closest comes last, next to the source. `leave_out_own` hides the pairs that hold it."""
        if not count or not self._pairs:
            return [[] for _ in sources]
        chosen = []
        for source, found in zip(sources, self._closest(map(word_numbers, sources)), strict=True):
            pairs = (self._pairs[row] for row, similarity in found if similarity <= most_similarity)
            chosen.append(
                [each for each in pairs if not (leave_out_own and _holds(each[0], source))][:count][::-1]
            )
        return chosen


def own_examples(pairs: Iterable[Pair], count: int) -> Callable[[Sequence[str]], list[list[Pair]]]:
    """The examples for sources that are among `pairs`, as their keys need them."""
    return functools.partial(Examples(pairs), count=count, leave_out_own=True)


def _holds(stored: str, source: str) -> bool:
    """Whether they are the same, or `source` is a sentence of the stored paragraph."""
    return stored == source or (source in stored and not source[-1].isalnum())
