"""How long a translation is expected to be."""

import math
import re

WIDE_LETTER = re.compile("[\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af]")  # kana, Chinese characters and hangul
_LETTERS_PER_WIDE = 2.5
# Rough lengths of the same text, against English.
_LENGTHS = {"en": 1.0, "de": 1.15, "fr": 1.15} | dict.fromkeys(
    ["es", "it", "nl", "pl", "pt", "ro", "ru"], 1.08
)
_UNLISTED_RATIO = 0.85  # low, so that a terse language does not look incomplete
_LEAST_SHARE = 0.78
_SLACK = 4  # letters for each square root of a letter, since the ratio of short texts means little


def length_of(text: str) -> float:
    """In Latin letters, so that a text and its translation are about as long in any script."""
    return len(text) + (0 if text.isascii() else (_LETTERS_PER_WIDE - 1) * len(WIDE_LETTER.findall(text)))


def least_length(source: str, source_lang: str, target_lang: str) -> float:
    """A shorter translation has probably left something out."""
    is_listed = source_lang in _LENGTHS and target_lang in _LENGTHS
    ratio = _LENGTHS[target_lang] / _LENGTHS[source_lang] if is_listed else _UNLISTED_RATIO
    expected = ratio * length_of(source)
    return min(_LEAST_SHARE * expected, expected - _SLACK * math.sqrt(expected))
