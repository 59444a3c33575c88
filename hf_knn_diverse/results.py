"""What a translator returns."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from hf_knn_diverse.text import Pair

NEAR_MATCH = 0.7  # the similarity from which translators' tools usually offer a match


class Match(NamedTuple):
    """The stored pair whose source is closest to a segment."""

    source: str
    target: str
    similarity: float  # 1 - edit distance / the longer length


@dataclass(frozen=True)
class Candidate:
    text: str
    score: float
    truncated: bool = False  # cut off by a length limit
    flags: Sequence[str] = ()  # signs of a changed meaning, such as "number"
    stored: bool = False  # the store's translation of the whole source, which no model made
    confidence: float | None = None  # from 0 to 1: the chrF that it is expected to reach

    @property
    def faults(self) -> tuple[bool, int]:
        """What ranks before the score. A truncated candidate's score lacks the cost of its ending."""
        return self.truncated, len(self.flags)


@dataclass(frozen=True)
class Translation:
    source: str
    candidates: Sequence[Candidate]  # best first
    unknown_characters: Sequence[str] = ()  # in the source, but not in the model's vocabulary
    error: str | None = None  # why the source could not be translated; its one candidate is then blank
    match: Match | None = None
    # Stored pairs that the search drew on, until the match is chosen.
    related: Sequence[Pair] = field(default=(), repr=False, compare=False)

    @classmethod
    def failed(cls, source: str, error: str) -> Translation:
        return cls(source, [Candidate("", -math.inf)], error=error)

    @property
    def texts(self) -> list[str]:
        return [candidate.text for candidate in self.candidates]

    @property
    def kind(self) -> str:
        """For a reviewer: `exact`, `near` or `new`."""
        if self.candidates and self.candidates[0].stored:
            return "exact"
        return "near" if self.match and self.match.similarity >= NEAR_MATCH else "new"

    def mapped(self, change: Callable[[str], str]) -> Translation:
        """With each candidate's text changed. A failed one stays blank."""
        changed = [replace(each, text=change(each.text)) for each in self.candidates]
        return self if self.error else replace(self, candidates=changed)

    def _repr_html_(self) -> str:
        from hf_knn_diverse.page.rendering import Explanation, segment_of

        return Explanation([segment_of(self)])._repr_html_()
