"""The placeholders and stand-ins that a hypothesis has yet to write, and the one that it is in."""

import functools
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from hf_knn_diverse.text.placeholders import PLACEHOLDER
from hf_knn_diverse.tokenization.stand_ins import NUMBERED

OPENERS = "%{<[]$"
_POSITIONAL = re.compile(r"%(?![%m({])(?!\d+(\$|$))")  # printf fills these in order
_UNFINISHED = re.compile(r"%(?!-)[-+#'\d.*$]+")  # may yet become a placeholder; "50%-Anteil" must pass
_SUM = re.compile(r"\$\d")  # may yet become $12


@dataclass(frozen=True)
class PendingPlaceholders:
    ways: tuple[tuple[str, ...], ...]  # the placeholders, in each spelling that remains open
    openers: str  # characters that start a placeholder
    literal: str  # those that may also stand for themselves
    partial: str = ""

    @classmethod
    def of(cls, source: str, placeholders: Sequence[str], may_number: bool = True) -> PendingPlaceholders:
        prose = source
        for placeholder in sorted(set(placeholders), key=len, reverse=True):
            prose = prose.replace(placeholder, " ")
        literal = {character for character in OPENERS if character in prose}
        literal.update(found[0] for found in placeholders if found[0].isalpha())  # a respelled name
        if any(character.isdigit() for character in prose):
            literal.update("%$")  # "5 percent", "5 dollars"
        ways = [tuple(placeholders)]
        positional = [found for found in placeholders if _POSITIONAL.match(found)]
        if may_number and len(positional) > 1 and "*" not in "".join(positional):
            numbered = (f"%{number}${found[1:]}" for number, found in enumerate(positional, 1))
            ways.append((*numbered, *(found for found in placeholders if found not in positional)))
        openers = "%{<" + "".join(found[0] for found in placeholders)
        openers += "]" * ("[" in openers)  # a model that has seen stand-ins may write half of one
        return cls(tuple(ways), "".join(sorted(set(openers))), "".join(sorted(literal)))

    @property
    def remaining_texts(self) -> list[str]:
        """Texts that write all pending placeholders. The first ends the one under way."""
        for way in self.ways:
            for found in _may_come_next(way):
                if found.startswith(self.partial):
                    return [found.removeprefix(self.partial), *_without(way, found)]
        return list(self.ways[0])

    @property
    def is_inside_one(self) -> bool:
        """Whether a placeholder is under way, and not just a word that begins like a respelled name."""
        return bool(self.partial) and self.partial[0] not in self.literal

    @property
    def is_watchful(self) -> bool:
        """Whether a token without any of the `OPENERS` may change the state."""
        return bool(self.partial) or any(found[0] not in OPENERS for found in self.ways[0])

    def after(self, character: str) -> PendingPlaceholders | None:
        """The state after one more character, or None if that breaks the string."""
        if not self.partial and character not in self.openers:
            return self
        text = self.partial + character
        written = tuple(_without(way, text) for way in self.ways if text in _may_come_next(way))
        if written:
            return replace(self, ways=written, partial="")
        if any(found.startswith(text) for way in self.ways for found in _may_come_next(way)):
            return replace(self, partial=text)
        is_complete = PLACEHOLDER.match(text) and not _SUM.fullmatch(text)
        if text[0] not in self.literal or is_complete or NUMBERED.match(text):
            return None
        if NUMBERED.match(text + "]") or _UNFINISHED.fullmatch(text):
            return replace(self, partial=text)
        return replace(self, partial="").after(character) if self.partial else replace(self, partial=text)


UNCONSTRAINED = PendingPlaceholders(ways=((),), openers="", literal="")  # allows anything


@functools.lru_cache(maxsize=4_096)
def _may_come_next(remaining: tuple[str, ...]) -> list[str]:
    first = next(filter(_POSITIONAL.match, remaining), None)
    return [found for found in remaining if found == first or not _POSITIONAL.match(found)]


def _without(remaining: tuple[str, ...], found: str) -> tuple[str, ...]:
    index = remaining.index(found)
    return remaining[:index] + remaining[index + 1 :]
