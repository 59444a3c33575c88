"""Words and their stems, roughly, in any language."""

import functools
import re
from collections.abc import Iterable

from hf_knn_diverse.corpus.placeholders import PLACEHOLDER

_WORD = re.compile(r"[\u3040-\u9fff]|[^\W_]+")  # Chinese and Japanese have no spaces
_STEM = 4  # letters


@functools.lru_cache(maxsize=16)  # several checks read one text in a row
def words_in(text: str) -> tuple[str, ...]:
    """In lower case, and without placeholders or tags."""
    return tuple(_WORD.findall(PLACEHOLDER.sub(" ", text).casefold()))


def stems_of(words: Iterable[str]) -> set[str]:
    return {word[:_STEM] for word in words}
