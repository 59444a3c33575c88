"""How a source differs from a stored one, and whether a translation shows that."""

from collections import Counter

from hf_knn_diverse.text import Pair
from hf_knn_diverse.text.words import stems_of, words_in

_ARTICLES = {"a", "an", "the"}


class Edit:
    """From a stored pair to the source at hand."""

    def __init__(self, source: str, match: Pair) -> None:
        self.match = match
        self._has_new_words = bool(Counter(_content(source)) - Counter(_content(match[0])))
        self._old_words = words_in(match[1])
        self._expected_stems: set[str] | None = None

    @classmethod
    def of(cls, source: str, match: Pair) -> Edit | None:
        """None if only case, punctuation, articles, placeholders or a word's final s differ."""
        is_slight = "".join(_content(source)) == "".join(_content(match[0]))
        return None if is_slight else cls(source, match)

    def expect(self, before: str, after: str) -> None:
        """Learn what the edit changes, from one translator's versions of the old source and the new."""
        gained = set(words_in(after)).difference(words_in(before))
        self._expected_stems = stems_of(gained) - stems_of(self._old_words)

    def is_ignored_by(self, text: str) -> bool:
        """Whether it lacks most of what is expected or, while that is unknown, has nothing new."""
        words = words_in(text)
        new_words = Counter(words) - Counter(self._old_words)
        if self._expected_stems is None:
            return not new_words if self._has_new_words else words == self._old_words
        shown = sum(any(stem in word for word in new_words) for stem in self._expected_stems)
        return 2 * shown < len(self._expected_stems)


def _content(source: str) -> list[str]:
    return [word.removesuffix("s") for word in words_in(source) if word not in _ARTICLES]
