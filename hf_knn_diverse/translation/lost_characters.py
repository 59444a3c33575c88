"""Recovering a character that the model wrote as its unknown token, as the Ö of T5's `<unk>sterreich`."""

import functools
import itertools
import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np

from hf_knn_diverse.text import Pair
from hf_knn_diverse.text.alphabets import alphabet_of
from hf_knn_diverse.text.languages import primary_language
from hf_knn_diverse.text.lengths import WIDE_LETTER
from hf_knn_diverse.text.placeholders import PLACEHOLDER
from hf_knn_diverse.tokenization.characters import LOST, transliterated
from hf_knn_diverse.tokenization.codec import Codec

_LETTERS = rf"(?:(?!{WIDE_LETTER.pattern})[^\W\d_]|{LOST})"
_WORD = re.compile(rf"(?<!{_LETTERS})(?=[^\W\d_]*{LOST}){_LETTERS}*{LOST}{_LETTERS}*")
_WEIGHT_OF_ASCII = 0.5
_NATS_PER_KNOWN_LETTER = 3.0
_SURE_MARGIN = 1.5  # nats, of the best spelling over the next
_MOST_SPELLINGS = 24


class LostCharacters:
    """Looks for the word in the store's targets and the source, and else lets the model choose."""

    def __init__(
        self,
        codec: Codec,
        stored_targets: Callable[[], Iterable[str]],
        log_likelihoods: Callable[[Sequence[Pair]], Sequence[float]],
    ) -> None:
        self._codec, self._stored_targets, self._log_likelihoods = codec, stored_targets, log_likelihoods

    def recovered(self, source: str, texts: Iterable[str]) -> Iterator[tuple[str, bool]]:
        """Each translation of the source with its characters, and whether all of them are sure."""
        chosen: dict[str, tuple[str, bool]] = {}
        for text in texts:
            is_sure = True
            if LOST in text and LOST not in source:
                text = re.sub(f"{LOST}+", LOST, text)
                for word in reversed(list(_WORD.finditer(text))):
                    if (key := _key(word)) not in chosen:
                        chosen[key] = self._known(word, source) or self._likeliest(word, source)
                    text = text[: word.start()] + chosen[key][0] + text[word.end() :]
                    is_sure &= chosen[key][1]
            yield text, is_sure

    def _known(self, word: re.Match[str], source: str) -> tuple[str, bool] | None:
        """A character that stands alone between spaces could be any other, and so is never sure."""
        for spellings in (self._stored_words, self._words_of([source])):
            if counts := spellings.get(_key(word)):
                return counts.most_common(1)[0][0], _key(word).strip() != LOST
        return None

    def _likeliest(self, word: re.Match[str], source: str) -> tuple[str, bool]:
        """The model scores the sentence with each character in forms that it can write, as `ö` for Ö."""
        before, after = word.string[: word.start()], word.string[word.end() :]
        parts = word[0].split(LOST)
        options = [self._fitting(before + parts[i], parts[i + 1] + after) for i in range(len(parts) - 1)]
        fillings = list(itertools.islice(itertools.product(*options), _MOST_SPELLINGS))
        if not fillings:
            return word[0], False
        usual = [_filled(parts, map(self._characters.__getitem__, filling)) for filling in fillings]
        in_ascii = [_filled(parts, map(transliterated, filling)) for filling in fillings]
        texts = [(before + each + after).replace(LOST, "") for each in usual + in_ascii]
        first, second = np.reshape(self._log_likelihoods([(source, text) for text in texts]), (2, -1))
        known = np.array([self._known_letters(each[len(parts[0]) :]) for each in usual])
        scores = first + _WEIGHT_OF_ASCII * second + _NATS_PER_KNOWN_LETTER * known
        ranked = sorted(zip(scores.tolist(), fillings, strict=True), reverse=True)
        margin = ranked[0][0] - ranked[1][0] if len(ranked) > 1 else math.inf
        return _filled(parts, ranked[0][1]), margin >= _SURE_MARGIN

    def _fitting(self, before: str, after: str) -> list[str]:
        """The characters that could stand between two texts. Of those written alike, only the first."""
        left, right = before[-1:].strip(), after[:1].strip()

        def fits(character: str) -> bool:
            if not character.isalpha():  # a quote, at the edge of a word
                return bool(left or right) and not (left.isalpha() and right.isalpha())
            if not (left.isalpha() or right.isalpha()):  # a word by itself, as À
                return not right and len(self._codec.target_pieces([self._characters[character]])[0]) == 1
            if character.isupper():
                return not left.islower() and not (after[:1].isupper() and after[1:2].islower())
            return not right.isupper() and (left.isalpha() or bool(before.strip()))

        by_spelling = {self._characters[each]: each for each in reversed(self._characters) if fits(each)}
        return list(by_spelling.values())

    def _known_letters(self, text: str) -> int:
        """How much of a word's start lies within one token, as all of `änderung` does in `Veränderung`."""
        return sum(text[:count].lower() in self._vocabulary for count in range(1, len(text) + 1))

    @functools.cached_property
    def _vocabulary(self) -> str:
        return "\n".join(self._codec.tokenizer.get_vocab()).lower()

    @functools.cached_property
    def _characters(self) -> dict[str, str]:
        """The target language's characters that the tokenizer lacks, each with a form that it can write."""
        lacking = self._codec.cannot_write
        stored = Counter(each for counts in self._stored_words.values() for word in counts for each in word)
        found = [
            *(each for each, _ in stored.most_common()),
            *alphabet_of(primary_language(self._codec.task.target_lang)),
        ]
        forms = {each: (each.lower(), transliterated(each)) for each in filter(lacking, found)}
        written = {
            each: next((form for form in its if form and not lacking(form)), None)
            for each, its in forms.items()
        }
        return {each: form for each, form in written.items() if form}

    @functools.cached_property
    def _stored_words(self) -> dict[str, Counter[str]]:
        return self._words_of(self._stored_targets())

    def _words_of(self, texts: Iterable[str]) -> dict[str, Counter[str]]:
        """The words with characters that the tokenizer lacks, by how the model would write them."""
        words: defaultdict[str, Counter[str]] = defaultdict(Counter)
        for text in (PLACEHOLDER.sub(" ", each) for each in texts):
            lacking = {ord(each): LOST for each in set(text) if self._codec.cannot_write(each)}
            for word in _WORD.finditer(text.translate(lacking)):
                words[_key(word)][text[slice(*word.span())]] += 1
        return dict(words)


def _key(word: re.Match[str]) -> str:
    """A word, or a lone character with its neighbours, as in a script without spaces."""
    text, start = f" {word.string} ", word.start()
    key = word[0] if word[0].strip(LOST) else text[start : word.end() + 2]
    return re.sub(f"{LOST}+", LOST, key)


def _filled(parts: Sequence[str], characters: Iterable[str]) -> str:
    return "".join(itertools.chain(*zip(parts, [*characters, ""], strict=True)))
