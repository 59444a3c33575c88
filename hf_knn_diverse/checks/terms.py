"""A store's terms: target words that it uses for one source word, and for no other.

A translation that holds such a word while its source lacks the cause has taken it from another sentence.
"""

import functools
import zlib
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from hf_knn_diverse.text import Pair
from hf_knn_diverse.text.words import stems_of, words_in

_FEWEST_PAIRS = 2
_LEAST_SHARE_OF_CAUSE = 0.25  # of the pairs with a source stem, those that have the target word
_SHORTEST_TERM = 4


@dataclass(frozen=True)
class Terms:
    """Words are kept as checksums, so that a store's manifest holds none of its text."""

    causes: Mapping[str, Sequence[str]]  # for a target word, the source stems that always come with it

    @classmethod
    def of(cls, pairs: Iterable[Pair]) -> Terms:
        common: dict[str, set[str]] = {}
        word_counts: Counter[str] = Counter()
        stem_counts: Counter[str] = Counter()
        for source, target in pairs:
            stems, words = stems_of(words_in(source)), _long_words(target)
            word_counts.update(words)
            stem_counts.update(stems)
            for word in words:
                common[word] = common.get(word, stems) & stems
        causes = {
            _checksum(word): sorted(
                _checksum(stem) for stem in common[word] if count >= _LEAST_SHARE_OF_CAUSE * stem_counts[stem]
            )
            for word, count in sorted(word_counts.items())
            if count >= _FEWEST_PAIRS
        }
        return cls({word: stems for word, stems in causes.items() if stems})

    def extended(self, pairs: Iterable[Pair]) -> Terms:
        """Without the terms that these pairs use for something else."""
        refuted = {_checksum(word) for pair in pairs for word in self.stray(*pair)}
        return Terms({word: stems for word, stems in self.causes.items() if word not in refuted})

    def stray(self, source: str, text: str, witness: str = "") -> list[str]:
        """The words of a translation that stand for something which the source does not say.

        Those of the source itself, and of a trusted translation, do not count.
        """
        words = _long_words(text) - _long_words(witness)
        terms = [(word, causes) for word in words if (causes := self.causes.get(_checksum(word)))]
        if not terms:
            return []
        of_source = words_in(source)
        stems = set(map(_checksum, stems_of(of_source)))
        return [word for word, causes in terms if stems.isdisjoint(causes) and word not in of_source]


def _long_words(text: str) -> set[str]:
    return {word for word in words_in(text) if len(word) >= _SHORTEST_TERM}


@functools.lru_cache(maxsize=65_536)
def _checksum(word: str) -> str:
    return f"{zlib.crc32(word.encode(errors='surrogatepass')):08x}"
