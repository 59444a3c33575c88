"""Lines, words and stems, roughly, in any language."""

import functools
import re
from collections.abc import Iterable

from hf_knn_diverse.text.placeholders import PLACEHOLDER

LINE_BREAK = re.compile("\r\n|[\n\r\v\f\x1c-\x1e\x85\u2028\u2029]")  # all that `str.splitlines` splits at
WORD = re.compile(r"[\u3040-\u9fff]|[^\W_]+")  # Chinese and Japanese have no spaces
_STEM = 4  # letters


@functools.lru_cache(maxsize=16)  # several checks read one text in a row
def words_in(text: str) -> tuple[str, ...]:
    """In lower case, and without placeholders or tags."""
    return tuple(WORD.findall(PLACEHOLDER.sub(" ", text).casefold()))


def one_line(text: str) -> str:
    return LINE_BREAK.sub(" ", text)


def stems_of(words: Iterable[str]) -> set[str]:
    return {word[:_STEM] for word in words}
