"""Finding the parts of a source that hold characters which a tokenizer lacks."""

import re
import unicodedata
from collections.abc import Container

LOST = "\ufffd"  # in a translation, where the model wrote its unknown token
_PLAIN_BY_NAME = {
    "^SINGLE .*QUOTATION MARK|^(LEFT|RIGHT) SINGLE QUOTATION|APOSTROPHE|^PRIME|^ACUTE ACCENT": "'",
    "^(?!HEAVY).*QUOTATION MARK|CORNER BRACKET|DOUBLE PRIME": '"',
    "^SOFT HYPHEN|^INVERTED (QUESTION|EXCLAMATION) MARK|^WORD JOINER": "",
    "HYPHEN|^MINUS SIGN|^(EN|EM|FIGURE) DASH|^HORIZONTAL BAR": "-",
    "^HORIZONTAL ELLIPSIS": "...",
}
_LATIN = re.compile(r"LATIN (SMALL|CAPITAL) (?:LETTER|LIGATURE) (?:DOTLESS )?([A-Z]{1,2})\b")
# Matches a text's shape, in which each character is replaced by its `_kind`.
_SPAN = re.compile(
    r"""
    (?: (?<!a) a: )? (?: b+ [aLFm]* )+                      # a command or a path
  | (?P<foreign> (?<![aLF]) [aLm]*+ F [aLFm]* (?: [ ] [aLm]*+ F [aLFm]* )* )
  | (?<![aL]) a*+ [Lm] [aLm]*                              # a Latin word
  | S [Sm]*
    """,
    re.VERBOSE,
)
_ESCAPE_BEFORE_WORD = re.compile(r"\\[nt](?=[A-Z][a-z])")  # as in a resource file's "Done.\nNext"
_MOST_FOREIGN_SHARE = 0.75  # of a source's letters


def plain_equivalent(character: str) -> str | None:
    """The ASCII for a quote, a dash or a space, and nothing for what cannot be seen."""
    if character.isspace():
        return " "
    if unicodedata.category(character) == "Cc":
        return ""
    name = unicodedata.name(character, "")
    return next((plain for names, plain in _PLAIN_BY_NAME.items() if re.search(names, name)), None)


def respelled(word: str, lacking: Container[str]) -> str:
    """`Łódź` as `Lodz`."""
    letters = unicodedata.normalize("NFC", word)
    return "".join(_base_letter(each) or each if each in lacking else each for each in letters)


def transliterated(character: str) -> str:
    """As people type it without its key: `Oe` for Ö, `oe` for œ, `A` for À, and `'` for a quote."""
    return plain_equivalent(character) or respelled(character, character) + "e" * (character in "ÄÖÜäöü")


def spans_with(lacking: Container[str], text: str) -> list[str]:
    """Commands, words and runs of symbols. A text that is mostly in a lacking script has none."""
    text = _ESCAPE_BEFORE_WORD.sub(r"\g<0>\n", text)
    shape = "".join(_kind(character, character in lacking) for character in text)
    spans = [(text[slice(*found.span())], found["foreign"]) for found in _SPAN.finditer(shape)]
    foreign = "".join(span for span, is_foreign in spans if is_foreign)
    if sum(map(str.isalpha, foreign)) > _MOST_FOREIGN_SHARE * sum(map(str.isalpha, text)):
        return []
    return [span for span, _ in spans]


def _kind(character: str, is_lacking: bool) -> str:
    """Lacking are L, a Latin letter; F, a foreign one; b, a backslash; and S, a symbol.

    Known are a, a part of a word; a colon; a space; and p, the rest. A mark or a joiner is m.
    """
    category = unicodedata.category(character)
    if category in ("Mn", "Mc", "Me", "Cf"):
        return "m"
    if is_lacking and character.isalpha():
        return "L" if _base_letter(character) else "F"
    if is_lacking:
        return "b" if character == "\\" else "S"
    if character == "_" or (character.isalnum() and category != "Lo"):  # Lo may run on without spaces
        return "a"
    return character if character in ": " else "p"


def _base_letter(character: str) -> str | None:
    found = _LATIN.match(unicodedata.name(character, ""))
    return found and (found[2].lower() if found[1] == "SMALL" else found[2].capitalize())
