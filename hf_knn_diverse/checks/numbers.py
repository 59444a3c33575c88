"""The numbers in a text, whichever way a language spells them."""

import re
import unicodedata

from hf_knn_diverse.text.placeholders import PLACEHOLDER

_DIGIT = re.compile(r"\d")
_NUMBER = re.compile(
    r"""
    (?: (?P<grouped> [1-9]\d{0,2} (?: ,\d\d )* (?: [,.'’٬ \u00a0\u202f\u2009] \d{3} (?!\d) )+ ) | \d+ )
    (?: [.,:٫] \d+ )*
    (?P<afternoon> \s? p\.?m \b )?
    """,
    re.VERBOSE | re.IGNORECASE,
)


def numbers_in(text: str) -> frozenset[str]:
    """Each in one spelling: `1,500.5` and `1 500,5` are `1500.5`, and `3 p.m.` and `15:00` are `15`.

    The digits of a placeholder or a tag are no number.
    """
    if not _DIGIT.search(text):
        return frozenset()
    prose = PLACEHOLDER.sub("_", text)
    prose = _DIGIT.sub(lambda digit: str(unicodedata.digit(digit[0])), prose)
    return frozenset(number for found in _NUMBER.finditer(prose) for number in _spellings(found))


def _spellings(found: re.Match[str]) -> list[str]:
    grouped = found["grouped"] or ""
    whole, *rest = re.findall(r"\d+", re.sub(r"\D", "", grouped) + found[0][len(grouped) :])
    if found["afternoon"] and len(whole) <= 2 and int(whole) < 12:
        whole = str(int(whole) + 12)
    if len(rest) == 2 and len(rest[1]) == 4:  # a date, whose parts each language orders in its own way
        return [part.lstrip("0") or "0" for part in (whole, *rest)]
    if len(rest) == 1 and not rest[0].strip("0"):
        rest = []
    return [".".join([whole.lstrip("0") or "0", *rest])]
