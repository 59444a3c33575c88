"""The glossary terms that a hypothesis has yet to write, and how much of one it has just written."""

import functools
from dataclasses import dataclass

import regex

from hf_knn_diverse.tokenization.sentence import RequiredTerm

_JOINERS = " -\"'„“«»(["  # a token may have these before a term


@dataclass(frozen=True)
class PendingTerms:
    terms: tuple[RequiredTerm, ...] = ()
    partial: str = ""  # the last characters, if they begin one of them
    is_after_space: bool = False  # the last token was a space alone, with which a term's spelling may begin

    @functools.cached_property
    def under_way(self) -> RequiredTerm | None:
        return next((term for term in self.terms if self.partial and _match(term, self.partial)), None)

    @property
    def rest(self) -> str | None:
        """What completes the term under way, if it has been spelled as in the glossary."""
        term = self.under_way
        is_plain = term and term.text.lower().startswith(self.partial.lower())
        return term.text[len(self.partial) :] if term and is_plain else None

    @property
    def characters_left(self) -> int:
        written = min(len(self.partial), len(self.under_way.text) - 1) if self.under_way else 0
        return sum(len(term.text) for term in self.terms) - written

    def after(self, token: str) -> PendingTerms:
        """A term may begin with any token, and so inside a compound."""
        going_on = [self.partial + token] if self.partial else []
        for text in filter(None, (*going_on, token.lstrip(_JOINERS))):
            matches = [_match(term, text) for term in self.terms]
            complete = [
                (found.end(), place) for place, found in enumerate(matches) if found and not found.partial
            ]
            if complete:
                _, place = max(complete)
                return PendingTerms(self.terms[:place] + self.terms[place + 1 :])
            if any(matches):
                return PendingTerms(self.terms, text)
        return PendingTerms(self.terms, is_after_space=not token.strip() and bool(self.terms))


def initial_of(text: str) -> int:
    """One of 63 bits, for the letter that a token or a term begins with."""
    return 1 << ord(text.lstrip(_JOINERS)[:1].lower()[:1] or " ") % 63


@functools.lru_cache(maxsize=4_096)
def _compiled(pattern: str) -> regex.Pattern[str]:
    return regex.compile(pattern)


def _match(term: RequiredTerm, text: str) -> regex.Match[str] | None:
    return _compiled(term.pattern).match(text, partial=True)
