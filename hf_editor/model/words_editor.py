"""Subwords grouped into words, and each word's gloss."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from tokenizers import Tokenizer

from .sequences_editor import FIRST_BYTE, FIRST_WORD, Origin

# Thai, Lao, Burmese, Khmer, Chinese and Japanese have no spaces, so each subword counts as a word.
_UNSPACED = (("\u0e00", "\u109f"), ("\u1780", "\u17ff"), ("\u2e80", "\u9fff"))
_AFTER_A_NAME = ("_", "(", "=")  # a word that runs into one of these is code


class Word(NamedTuple):
    text: str  # with the space in front of it
    ids: list[int]

    @property
    def as_gloss(self) -> list[tuple[int, Origin]]:
        return [
            (token, Origin.LEXICON_TAIL if place else Origin.LEXICON) for place, token in enumerate(self.ids)
        ]


def words_of(ids: Iterable[int], subwords: Tokenizer) -> list[Word]:
    """A word is a run of letters and digits, or any other subword. Special tokens are dropped."""
    words: list[Word] = []
    for token in ids:
        if token < FIRST_BYTE:
            continue
        text = str(subwords.id_to_token(token)) if token >= FIRST_WORD else "\ufffd"
        if words and _continues(words[-1].text, text):
            words[-1] = Word(words[-1].text + text, [*words[-1].ids, token])
        else:
            words.append(Word(text, [token]))
    return words


def looked_up(words: list[Word], dictionary: Mapping[str, str], subwords: Tokenizer) -> list[Word]:
    """Each word's entry. Whatever has none is copied: names, numbers, punctuation and code."""
    glosses, texts = [], ["", *(word.text for word in words), ""]
    for word, before, after in zip(words, texts, texts[2:], strict=False):
        key = word.text.removeprefix(" ")
        space = word.text.removesuffix(key)
        entry = dictionary.get(key)
        if entry is None and key.istitle() and (entry := dictionary.get(key.lower())):
            entry = entry[0].upper() + entry[1:]
        if entry is None or not (space or before == " (") or after.startswith(_AFTER_A_NAME):
            glosses.append(word)
        else:
            text = entry and space + entry
            glosses.append(Word(text, [token.id for token in subwords.model.tokenize(text)]))
    return glosses


def _continues(word: str, subword: str) -> bool:
    letter = subword[0]
    if word == " ":
        return not letter.isspace()
    return (
        word[-1].isalnum() and letter.isalnum() and not any(low <= letter <= high for low, high in _UNSPACED)
    )
