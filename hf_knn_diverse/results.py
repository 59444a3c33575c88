"""What a translator returns."""

import math
from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Candidate:
    text: str
    score: float
    truncated: bool = False  # cut off by a length limit
    flags: Sequence[str] = ()  # signs of a changed meaning, such as "number"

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

    @classmethod
    def failed(cls, source: str, error: str) -> "Translation":
        return cls(source, [Candidate("", -math.inf)], error=error)

    @property
    def texts(self) -> list[str]:
        return [candidate.text for candidate in self.candidates]

    def _repr_html_(self) -> str:
        from hf_knn_diverse.page.rendering import Explanation, segment_of

        return Explanation([segment_of(self.source, self.candidates)])._repr_html_()
