"""A memory's match as a draft that shows how its source differs from the one at hand.

What the match's source alone says is marked as outdated, and the gloss of what it lacks stands beside that.
"""

import functools
from collections import defaultdict
from collections.abc import Callable
from difflib import SequenceMatcher

from .sequences_editor import Origin
from .words_editor import Word

MIN_LIKENESS = 0.4  # between a word or its gloss, and the word that is taken for its translation
DISTANCE_COST = 0.15  # for lying a whole sentence apart, which decides between equals
START = -1  # the place before the first word


def marked_match(
    source: list[Word],
    old_source: list[Word],
    old_target: list[Word],
    gloss: Callable[[list[Word]], list[Word]],
) -> list[tuple[int, Origin]]:
    places, glosses = _translations(old_source, gloss(old_source), old_target), gloss(source)
    unexplained = set(range(len(old_target))) - set(places.values())
    outdated, additions = set[int](), defaultdict[int, list[tuple[int, Origin]]](list)
    old, new = ([word.text.strip() for word in words] for words in (old_source, source))
    for change, first, last, new_first, new_last in SequenceMatcher(None, old, new, False).get_opcodes():
        if change == "equal":
            continue
        for number in range(first, last):
            suspects = (
                each for each in unexplained if _is_wordy(old_target[each]) == _is_wordy(old_source[number])
            )
            outdated.update([places[number]] if number in places else suspects)
        nearest = (*range(first, last), *reversed(range(first)))
        place = next((places[number] for number in nearest if number in places), START)
        for word, its_gloss in zip(source[new_first:new_last], glosses[new_first:new_last], strict=True):
            additions[place] += (word if word.text.strip().isdigit() else its_gloss).as_gloss
    draft = additions[START]
    for place, word in enumerate(old_target):
        draft += [(token, Origin.OUTDATED if place in outdated else Origin.MEMORY) for token in word.ids]
        draft += additions[place]
    return draft


def _translations(source: list[Word], glosses: list[Word], target: list[Word]) -> dict[int, int]:
    """For each source word that has one, the place of the target word that is most like it or its gloss."""
    spellings, places = [_trigrams(word.text) for word in target], {}
    for number, forms in enumerate(zip(source, glosses, strict=True)):
        scores = [
            (len(shared) / len(clue) - DISTANCE_COST * abs(number / len(source) - place / len(target)), place)
            for clue in {_trigrams(form.text) for form in forms}
            for place, spelling in enumerate(spellings)
            if (shared := clue & spelling)
        ]
        if scores and max(scores)[0] >= MIN_LIKENESS:
            places[number] = max(scores)[1]
    return places


@functools.lru_cache(maxsize=2**15)
def _trigrams(word: str) -> frozenset[str]:
    padded = f" {word.strip().casefold()} "
    return frozenset(padded[start : start + 3] for start in range(len(padded) - 2))


def _is_wordy(word: Word) -> bool:
    return word.text[-1].isalnum()
