"""Signs that a translation does not say what its source says."""

import enum
import re
from collections import Counter
from collections.abc import Iterable

from rapidfuzz import fuzz

from hf_knn_diverse.checks.edits import Edit
from hf_knn_diverse.checks.negations import implied_negations_in, negations_in
from hf_knn_diverse.checks.numbers import numbers_in
from hf_knn_diverse.checks.terms import Terms
from hf_knn_diverse.text import Pair
from hf_knn_diverse.text.lengths import least_length, length_of
from hf_knn_diverse.text.placeholders import PLACEHOLDER

_PROSE_WORD = re.compile(r"(?<!\S)[^\W\d_A-Z]{2,}(?=[,.;:!?]?(?:\s|$))")
_STUTTER = re.compile(r"([^\W\d_].{1,11}?)\1{3}")
_LOOP_WORDS = 3
_COPIED_RUN = 6  # words in lower case, which no name has
_FEWEST_PROSE_WORDS = 3  # with fewer, a source may be code or a name, and stay as it is
# Similarities, from 0 to 100.
_COPY = 90
_NEAR_MATCH = 60
_CLOSE_MATCH = 80


class Flag(enum.StrEnum):
    NUMBER = "number"
    NEGATION = "negation"
    STALE = "stale"
    STRAY = "stray"
    OMISSION = "omission"
    LOOP = "loop"
    COPY = "copy"
    CHARACTER = "character"  # raised where the text is decoded
    TERM = "term"  # raised where the glossary is applied


CHANGED_FACTS = frozenset({Flag.NUMBER, Flag.NEGATION, Flag.STALE})


class SourceCheck:
    """Checks translations of one source. The languages are primary ones, such as `de`.

    The closest of the stored `matches` shows what a translation must change, and what it may leave out.
    """

    def __init__(
        self,
        source: str,
        source_lang: str,
        target_lang: str,
        matches: Iterable[Pair] = (),
        terms: Terms | None = None,
        as_read: str | None = None,
    ) -> None:
        self._as_read = as_read or source  # by the model, with a glossary's terms in it
        self._source, self._source_lang, self._target_lang = source, source_lang, target_lang
        self._terms = terms
        similarity, match = max(((fuzz.ratio(source, each[0]), each) for each in matches), default=(0, None))
        self.edit = Edit.of(source, match) if match and similarity >= _NEAR_MATCH else None
        self._close_match = match if similarity >= _CLOSE_MATCH else None
        self._numbers = numbers_in(source)
        self._negations = negations_in(source, source_lang)
        self._least_length = least_length(source, source_lang, target_lang)
        words = source.split()
        self._repeats = _repeats(words)
        self._runs = set(_runs(words, _COPIED_RUN))

    def flags(self, text: str, witness: str | None = None) -> tuple[str, ...]:
        """A `witness` is a trusted translation, which shows what the target language adds or leaves out.

        Japanese writes May as 5, for example, and German needs no negation for "no matter".
        """
        words = text.split()
        found = {
            Flag.NUMBER: self._changes_number(text, witness),
            Flag.NEGATION: self._changes_negation(text, witness),
            Flag.STALE: self.edit and self.edit.is_ignored_by(text),
            Flag.STRAY: witness and self._terms and self._terms.stray(self._source, text, witness),
            Flag.OMISSION: length_of(text) < self._least_length,
            Flag.LOOP: _repeats(words) > self._repeats + 1 or self._stutters(text),
            Flag.COPY: self._copies(text, words),
        }
        return tuple(flag.value for flag, is_raised in found.items() if is_raised)

    def _changes_number(self, text: str, witness: str | None) -> bool:
        numbers = numbers_in(text)
        added, lost = numbers - self._numbers, self._numbers - numbers
        if lost and self._close_match:  # its translator may have spelled one out
            lost -= numbers_in(self._close_match[0]) - numbers_in(self._close_match[1])
        return bool(lost or (added and added - numbers_in(witness or "")))

    def _changes_negation(self, text: str, witness: str | None) -> bool:
        count, wanted = negations_in(text, self._target_lang), self._negations
        if count is None or wanted is None or count == wanted:
            return False
        languages = self._source_lang, self._target_lang
        if self._close_match and list(map(negations_in, self._close_match, languages, strict=True)) == [
            wanted,
            count,
        ]:
            return False
        # A keyword such as NOT NULL stays in the source's language.
        if count < wanted and negations_in(" ".join(filter(str.isupper, text.split())), self._source_lang):
            return False
        if witness is None:
            return not 0 < count - wanted <= implied_negations_in(self._source, self._source_lang)
        least, most = sorted([wanted, negations_in(witness, self._target_lang) or 0])
        return not least <= count <= most

    def _stutters(self, text: str) -> bool:
        return bool(_STUTTER.search(text)) and not _STUTTER.search(self._source)

    def _copies(self, text: str, words: list[str]) -> bool:
        if fuzz.ratio(self._as_read, text, score_cutoff=_COPY):
            return len(_PROSE_WORD.findall(PLACEHOLDER.sub("_", self._source))) >= _FEWEST_PROSE_WORDS
        copied = self._runs.intersection(_runs(words, _COPIED_RUN))
        return any(all(map(_PROSE_WORD.match, run)) for run in copied)


def _runs(words: list[str], length: int) -> list[tuple[str, ...]]:
    return list(zip(*(words[start:] for start in range(length)), strict=False))


def _repeats(words: list[str]) -> int:
    """How often the most frequent run of words occurs."""
    runs = _runs(words, _LOOP_WORDS)
    return 1 if len(set(runs)) == len(runs) else max(Counter(runs).values())
