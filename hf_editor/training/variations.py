"""New sources, each a small edit of one of the corpus's. They teach new words, and how to repair a match."""

import random
import re
from collections import defaultdict
from collections.abc import Sequence

from hf_knn_diverse.checks.negations import negations_in
from hf_knn_diverse.text.languages import primary_language

LONGEST = 30  # words
TRIES = 4  # for each variation, since a small corpus soon repeats itself
_NUMBER = re.compile(r"(?<![\w%$.{])\d+\b")

Words = list[str]


def variations(
    sources: Sequence[str], new_words: Sequence[str], lang: str, count: int, rng: random.Random
) -> list[str]:
    """Up to `count`, all different, and none a source."""
    sentences = [words for words in map(str.split, sources) if len(words) <= LONGEST]
    edits, found, known = (
        _Edits(sentences, new_words, primary_language(lang), rng),
        dict[str, None](),
        set(sources),
    )
    shares = {
        edits.swap: 4,
        edits.new_word: 5,
        edits.splice: 5,
        edits.drop: 1,
        edits.negate: 4,
        edits.renumber: 8,
    }
    for edit in rng.choices(list(shares), list(shares.values()), k=TRIES * count * bool(sentences)):
        words = rng.choice(sentences)
        if (text := " ".join(edit(words, rng.randrange(len(words))))) and text not in known:
            found[text] = None
            if len(found) == count:
                break
    return list(found)


class _Edits:
    """Each takes a sentence and a place in it. One that does not apply there returns no words."""

    def __init__(
        self, sentences: list[Words], new_words: Sequence[str], lang: str, rng: random.Random
    ) -> None:
        self.lang, self.rng = lang, rng
        self.endings = defaultdict[str, list[Words]](list)  # by the word before them
        for words in sentences:
            for place, before in enumerate(["", *words[:-1]]):
                self.endings[before].append(words[place:])
        self.new_words = {
            case: [word for word in new_words if word.istitle() == case] for case in (False, True)
        }
        self.negations = {
            before: found
            for before, endings in self.endings.items()
            if before and (found := [words[0] for words in endings if self._negates(words[0])])
        }

    def swap(self, words: Words, place: int) -> Words:
        """For a word that follows the same word elsewhere."""
        return [*words[:place], self._ending(words, place)[0], *words[place + 1 :]]

    def new_word(self, words: Words, place: int) -> Words:
        choices = self.new_words[words[place].istitle()]
        is_content = words[place].isalpha() and len(words[place]) > 3
        return (
            [*words[:place], self.rng.choice(choices), *words[place + 1 :]] if is_content and choices else []
        )

    def splice(self, words: Words, place: int) -> Words:
        return [*words[:place], *self._ending(words, place)][:LONGEST]

    def drop(self, words: Words, place: int) -> Words:
        return [*words[:place], *words[place + 1 :]]

    def negate(self, words: Words, _: int) -> Words:
        """Take a negation out, or put one after a word that has it elsewhere."""
        if places := [place for place, word in enumerate(words) if self._negates(word)]:
            return self.drop(words, self.rng.choice(places))
        if not (places := [place for place, word in enumerate(words) if word in self.negations]):
            return []
        place = max(
            places, key=lambda each: len(self.negations[words[each]]) / len(self.endings[words[each]])
        )
        return [*words[: place + 1], self.rng.choice(self.negations[words[place]]), *words[place + 1 :]]

    def renumber(self, words: Words, _: int) -> Words:
        return [
            _NUMBER.sub(lambda found: str(self.rng.randrange(10 ** len(found[0]))), word) for word in words
        ]

    def _ending(self, words: Words, place: int) -> Words:
        return self.rng.choice(self.endings[words[place - 1] if place else ""])

    def _negates(self, word: str) -> bool:
        return word.islower() and word.isalpha() and bool(negations_in(word, self.lang))
