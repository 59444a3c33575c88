"""Choosing one sentence's list from its candidates, by their meaning first and their score second."""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import replace

from hf_knn_diverse.checks.edits import Edit
from hf_knn_diverse.checks.flags import CHANGED_FACTS, Flag, SourceCheck
from hf_knn_diverse.results import Candidate
from hf_knn_diverse.settings import Search, Settings


def rank(candidate: Candidate) -> tuple[tuple[bool, int], float]:
    return candidate.faults, -candidate.score


class Choice:
    """`candidates` come in the search's order of preference. Without a `check`, the score alone decides."""

    def __init__(
        self,
        candidates: Iterator[Candidate],
        stored: str | None,
        check: SourceCheck | None,
        settings: Settings,
    ) -> None:
        self._candidates, self._check, self._settings = candidates, check, settings
        self.listed = [next(candidates) if stored is None else Candidate(stored, 0.0, stored=True)]
        self.doubts = check.flags(self.listed[0].text) if check and stored is None else ()

    @property
    def ignored_edit(self) -> Edit | None:
        return self._check.edit if self._check and Flag.STALE in self.doubts else None

    @property
    def missing(self) -> int:
        return self._settings.n - len(self.listed)

    def settle_doubts(self, second_opinion: Candidate | None) -> None:
        """Put the candidate with the fewest faults first. The model's own competes with the store's."""
        witness = (second_opinion or self.listed[0]).text
        seen = self._checked(itertools.chain(self.listed, self._candidates), witness, 1)
        self.listed = [first := min([*seen, *filter(None, [second_opinion])], key=rank)]
        self._candidates = itertools.chain([each for each in seen if each is not first], self._candidates)

    def add_alternatives(self, more: Iterable[Candidate] = ()) -> None:
        """An alternative may change words, but no fact that the first keeps."""
        first, *others = self.listed
        candidates: Iterator[Candidate] = itertools.chain(self._candidates, more)
        if self._settings.search == Search.SPREAD:
            texts = {each.text for each in self.listed}
            candidates = (each for each in candidates if each.text not in texts)
        wanted, changes = self._settings.n - 1, CHANGED_FACTS.difference(first.flags)
        found = self._checked(candidates, first.text, wanted - len(others))
        others += (each for each in found if changes.isdisjoint(each.flags))
        self.listed = [first, *sorted(others, key=rank)[:wanted]]

    def _checked(self, candidates: Iterator[Candidate], witness: str, count: int) -> list[Candidate]:
        """Candidates with their flags, as many as it takes to find `count` that have none."""
        seen: list[Candidate] = []
        while count and (candidate := next(candidates, None)):
            found = self._check.flags(candidate.text, witness) if self._check else ()
            flags = (*found, *(each for each in candidate.flags if each == Flag.CHARACTER))
            seen.append(candidate if flags == candidate.flags else replace(candidate, flags=flags))
            count -= not flags
        return seen
