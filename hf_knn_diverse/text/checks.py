"""Signs that a translation does not say what its source says."""

import enum
import re
from collections import Counter

from rapidfuzz import fuzz

from hf_knn_diverse.corpus.placeholders import PLACEHOLDER
from hf_knn_diverse.text.edits import Edit
from hf_knn_diverse.text.lengths import least_length, length_of
from hf_knn_diverse.text.negations import implied_negations_in, negations_in
from hf_knn_diverse.text.numbers import numbers_in
from hf_knn_diverse.text.terms import Terms

_PROSE_WORD = re.compile(r"(?<!\S)[^\W\d_A-Z]{2,}(?=[,.;:!?]?(?:\s|$))")
_STUTTER = re.compile(r"([^\W\d_].{1,11}?)\1{3}")
_LOOP_WORDS = 3
_COPIED_RUN = 6  # words in lower case, which no name has
_FEWEST_PROSE_WORDS = 3  # with fewer, a source may be code or a name, and stay as it is
_COPY_SIMILARITY = 90


class Flag(enum.StrEnum):
    NUMBER = "number"
    NEGATION = "negation"
    OMISSION = "omission"
    LOOP = "loop"
    COPY = "copy"
    STALE = "stale"
    STRAY = "stray"


CHANGED_FACTS = frozenset({Flag.NUMBER, Flag.NEGATION, Flag.STALE})


class SourceCheck:
    """Checks translations of one source. The languages are primary ones, such as `de`."""

    def __init__(
        self,
        source: str,
        source_lang: str,
        target_lang: str,
        edit: Edit | None = None,
        terms: Terms | None = None,
    ) -> None:
        self._terms = terms
        self.edit = edit
        self._source, self._source_lang, self._target_lang = source, source_lang, target_lang
        self._numbers = numbers_in(source)
        self._negations = negations_in(source, source_lang)
        self._least_length = least_length(source, source_lang, target_lang)
        words = source.split()
        self._repeats = _repeats(words)
        self._prose_runs = {run for run in _runs(words, _COPIED_RUN) if all(map(_PROSE_WORD.match, run))}
        self._stutters = bool(_STUTTER.search(source))
        self._is_prose = len(_PROSE_WORD.findall(PLACEHOLDER.sub("_", source))) >= _FEWEST_PROSE_WORDS

    def flags(self, text: str, witness: str | None = None) -> tuple[str, ...]:
        """A `witness` is a trusted translation, which shows what the target language adds or leaves out.

        Japanese writes May as 5, for example, and German needs no negation for "no matter".
        """
        numbers, words = numbers_in(text), text.split()
        added = numbers - self._numbers
        found = {
            Flag.NUMBER: self._numbers - numbers or (added and added - numbers_in(witness or "")),
            Flag.NEGATION: self._changes_negation(text, witness),
            Flag.OMISSION: length_of(text) < self._least_length,
            Flag.LOOP: _repeats(words) > self._repeats + 1 or (_STUTTER.search(text) and not self._stutters),
            Flag.COPY: self._copies(text, words),
            Flag.STALE: self.edit and self.edit.is_ignored_by(text),
            Flag.STRAY: witness and self._terms and self._terms.stray(self._source, text, witness),
        }
        return tuple(flag.value for flag, is_raised in found.items() if is_raised)

    def _copies(self, text: str, words: list[str]) -> bool:
        if self._is_prose and fuzz.ratio(self._source, text, score_cutoff=_COPY_SIMILARITY):
            return True
        return bool(self._prose_runs) and not self._prose_runs.isdisjoint(_runs(words, _COPIED_RUN))

    def _negates_in_capitals(self, text: str) -> bool:
        """A keyword such as NOT NULL stays in the source's language."""
        return bool(negations_in(" ".join(filter(str.isupper, text.split())), self._source_lang))

    def _changes_negation(self, text: str, witness: str | None) -> bool:
        count = negations_in(text, self._target_lang)
        if count is None or self._negations is None or count == self._negations:
            return False
        if count < self._negations and self._negates_in_capitals(text):
            return False
        if witness is None:
            return not 0 < count - self._negations <= implied_negations_in(self._source, self._source_lang)
        least, most = sorted([self._negations, negations_in(witness, self._target_lang) or 0])
        return not least <= count <= most


def _runs(words: list[str], length: int) -> list[tuple[str, ...]]:
    return list(zip(*(words[start:] for start in range(length)), strict=False))


def _repeats(words: list[str]) -> int:
    """How often the most frequent run of words occurs."""
    runs = _runs(words, _LOOP_WORDS)
    return 1 if len(set(runs)) == len(runs) else max(Counter(runs).values())
