"""How a source differs from its closest stored one, and whether a translation shows that."""

from collections.abc import Iterable

from rapidfuzz import fuzz

from hf_knn_diverse.corpus import Pair
from hf_knn_diverse.text.words import stems_of, words_in

_ARTICLES = {"a", "an", "the"}
_LEAST_SIMILARITY = 60


class Edit:
    """From a stored pair to the source at hand."""

    def __init__(self, source: str, match: Pair) -> None:
        self.match = match
        self._has_new_words = not set(_content(match[0])).issuperset(_content(source))
        self._old_words = words_in(match[1])
        self._stems: set[str] | None = None

    @classmethod
    def closest(cls, source: str, pairs: Iterable[Pair]) -> "Edit | None":
        """None if no pair is close, or if only case, punctuation, articles or placeholders differ."""
        similarity, match = max(
            ((fuzz.ratio(source, pair[0]), pair) for pair in pairs), default=(0, ("", ""))
        )
        if similarity < _LEAST_SIMILARITY or "".join(_content(source)) == "".join(_content(match[0])):
            return None
        return cls(source, match)

    def expect(self, before: str, after: str) -> None:
        """Learn what the edit changes, from one translator's versions of the old source and the new."""
        gained = set(words_in(after)).difference(words_in(before))
        self._stems = stems_of(gained) - stems_of(self._old_words)

    def is_ignored_by(self, text: str) -> bool:
        words = words_in(text)
        if self._stems is not None:
            new_words = set(words).difference(self._old_words)
            shown = sum(any(stem in word for word in new_words) for stem in self._stems)
            return 2 * shown < len(self._stems)
        return set(self._old_words).issuperset(words) if self._has_new_words else words == self._old_words


def _content(source: str) -> list[str]:
    return [word for word in words_in(source) if word not in _ARTICLES]
