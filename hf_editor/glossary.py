"""A glossary, whose terms become constraints where a source has them."""

import re
from collections.abc import Iterable

from hf_knn_diverse.text.source_text import normalized

# A word of a script that puts spaces between words, or any other single character.
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u2e80-\ud7ff\uf900-\ufaff\uff66-\uff9f"
_UNIT = re.compile(rf"[^\W{_UNSPACED}]+|\S")


class Glossary:
    """Terms match whole words in any case. The longest term wins, and then the last entry for it."""

    def __init__(self, terms: Iterable[tuple[str, str]]) -> None:
        self.targets = {_units(source): target for source, target in terms}
        self.longest = max(map(len, self.targets), default=0)

    def constraints(self, source: str) -> list[str]:
        """The translation of each term in the source, from left to right."""
        units, found, start = _units(source), [], 0
        while start < len(units):
            ends = range(min(start + self.longest, len(units)), start, -1)
            end = next((end for end in ends if units[start:end] in self.targets), None)
            if end:
                found.append(self.targets[units[start:end]])
            start = end or start + 1
        return found


def _units(text: str) -> tuple[str, ...]:
    return tuple(_UNIT.findall(normalized(text).casefold()))
