"""A glossary: finding its terms in a source, and their targets in a translation."""

import copy
import hashlib
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple, Self

import regex

from hf_knn_diverse.text import Pair, Span
from hf_knn_diverse.text.languages import primary_language
from hf_knn_diverse.text.placeholders import masked
from hf_knn_diverse.text.source_text import normalized

# A word of a script that puts spaces between words, or any other single character.
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u2e80-\ud7ff\uf900-\ufaff\uff66-\uff9f"
_UNIT = re.compile(rf"[^\W{_UNSPACED}]+|\S")
_SHORTEST_TO_INFLECT = 4  # letters
_PLURALS = (("s", ""), ("es", ""), ("ies", "y"))  # endings, and what they replace
_MORE_ENDINGS = {"de": ("e", "n", "en"), "nl": ("en",), "fr": ("x",)}
_UMLAUTS = {"a": "[aä]", "o": "[oö]", "u": "[uü]"}
_LAST_BACK_VOWEL = re.compile(r"(?<![ae])[aou](?=u?[^aeiouäöü]*(?:e[lnr])?$)")
_VOWELS = "aeiouyàáéíóúąęаеиоуыэюяійь"
_ONLY_ADD_ENDINGS = {"da", "de", "en", "fr", "nb", "nl", "sv"}  # others replace a word's last vowel


class Term(NamedTuple):
    """One occurrence in a source."""

    span: Span
    target: str
    is_inflected: bool  # in the source, as a plural is
    is_verbatim: bool  # it is not to be translated


class Glossary:
    """Terms match whole words in any case, and in the plural. The longest wins, and then its last entry.

    An entry whose two sides are the same marks a term as not to be translated.
    """

    def __init__(self, entries: Iterable[Pair], source_lang: str = "", target_lang: str = "") -> None:
        self._targets = {_units(source): None if source == target else target for source, target in entries}
        self._longest = max(map(len, self._targets), default=0)
        more = _MORE_ENDINGS.get(primary_language(source_lang), ())
        self._endings = [("", ""), *_PLURALS, *((ending, "") for ending in more)]
        self._target_lang = primary_language(target_lang)
        self.is_in_source = False

    def in_source(self) -> Self:
        """The same glossary, whose targets a model reads in place of the source's terms."""
        other = copy.copy(self)
        other.is_in_source = True
        return other

    def as_read(self, source: str) -> str:
        return _with_targets(source, self.terms_in(source)) if self.is_in_source else source

    def terms_in(self, source: str) -> list[Term]:
        """From left to right. `source` is in NFC, and its placeholders hold no terms."""
        found = list(_UNIT.finditer(masked(source)))
        units, terms, start = tuple(each[0].casefold() for each in found), [], 0
        while start < len(units):
            ends = range(min(start + self._longest, len(units)), start, -1)
            end, key = next(((end, key) for end in ends if (key := self._entry(units[start:end]))), (0, ()))
            if end:
                span, target = (found[start].start(), found[end - 1].end()), self._targets[key]
                terms.append(Term(span, target or source[slice(*span)], key != units[start:end], not target))
            start = end or start + 1
        return terms

    def pattern_of(self, term: Term) -> str:
        """The forms of a term's target. Any ending may follow, and it may be part of a compound."""
        if term.is_verbatim:
            return regex.escape(term.target)
        *others, last = term.target.lower().split()
        words = [rf"{self._stem(each, 'e[mnrs]?')}\w{{0,3}}" for each in others]
        is_verb = term.target[0].islower()
        ending = self._stem(last, "en" if is_verb else "", umlaut=term.is_inflected)
        return f"(?i:{'[ -]'.join([*words, ending])})"

    def missing(self, terms: Sequence[Term], text: str, in_compounds: bool = True) -> list[Term]:
        """The terms that a translation lacks, or has less often than its source."""
        left, missing, prose = Counter[str](), [], masked(text)
        for term in terms:
            pattern = self.pattern_of(term)
            is_word = not in_compounds or len(term.target) < _SHORTEST_TO_INFLECT
            if is_word and not re.search(f"[{_UNSPACED}]", term.target):
                pattern = rf"(?<!\w){pattern}"
            left[pattern] += 1
            if len(regex.findall(pattern, prose)) < left[pattern] and masked(term.target) == term.target:
                missing.append(term)
        return missing

    def __repr__(self) -> str:
        return f"Glossary({hashlib.sha256(repr(vars(self)).encode()).hexdigest()[:16]})"

    def _entry(self, units: tuple[str, ...]) -> tuple[str, ...]:
        *others, last = units
        for ending, replaced in self._endings:
            word = last.removesuffix(ending) + replaced
            is_long = not ending or len(word) >= _SHORTEST_TO_INFLECT - 1
            if last.endswith(ending) and is_long and (key := (*others, word)) in self._targets:
                return key
        return ()

    def _stem(self, word: str, german_ending: str, umlaut: bool = False) -> str:
        """A pattern for a word up to where its forms part."""
        if len(word) <= _SHORTEST_TO_INFLECT or not word.isalpha():
            return regex.escape(word)
        if self._target_lang == "de" and german_ending and re.search(f"{german_ending}$", word):
            return re.sub(f"{german_ending}$", "(?:en|e|t)", word)
        if self._target_lang == "de" and umlaut:
            return _LAST_BACK_VOWEL.sub(lambda vowel: _UMLAUTS[vowel[0]], word, count=1)
        if self._target_lang not in _ONLY_ADD_ENDINGS and word[-1] in _VOWELS:
            return f"{word[:-1]}[{_VOWELS}]"
        return word


def _with_targets(source: str, terms: Sequence[Term]) -> str:
    """The source with each term's target in its place. A model copies such a word to where it belongs."""
    for (start, end), target, is_inflected, is_verbatim in reversed(terms):
        if is_inflected and not is_verbatim and target[-1].isascii() and target[-1] not in "sxz":
            target += "s"  # keeps the plural, which a model then writes in the target language's way
        is_first = not start and source[0].isupper() and target.islower()
        source = source[:start] + (target[0].upper() + target[1:] if is_first else target) + source[end:]
    return source


def _units(text: str) -> tuple[str, ...]:
    return tuple(_UNIT.findall(normalized(text).casefold()))
