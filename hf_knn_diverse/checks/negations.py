"""Counting negations, in the languages that write them as words."""

import functools
import math
import re

_SCANDINAVIAN = r"ikke|ikkje|ingen\w*|intet|aldri\w?|uden|uten|hverken|verken"
_WORDS = {
    "da": _SCANDINAVIAN,
    "de": r"nichts?|kein\w*|nein|nie|niemals|niemand\w*|nirgend\w+|ohne|weder",
    "en": r"not|no|cannot|\w+n['’]t|never|none|nothing|nobody|nowhere|neither|without",
    "es": r"no|nunca|jamás|sin|tampoco|ningun\w+|ningún|nadie|nada",
    "fr": r"pas|non|jamais|aucune?s?|rien|sans|nulle?|n(?:e |['’])(?:\w+ ){0,2}plus|ni",
    "it": r"non|no|mai|senza|nessun\w*|niente|nulla",
    "nb": _SCANDINAVIAN,
    "nl": r"niets?|geen|nee|nooit|niemand|nergens|zonder|noch",
    "no": _SCANDINAVIAN,
    "pl": r"nie|bez|brak",
    "pt": r"não|nunca|jamais|sem|nenhum\w*|ninguém|nada",
    "ro": r"nu|n-\w+|fără|nici\w*",
    "ru": r"не|нет|нельзя|без",
    "sv": r"inte|ej|ingen\w*|inget|inga|aldrig|utan|varken",
    "uk": r"не|ні|немає|без",
}
# Words that a translation may turn into a negation, as "failed to" into "could not".
_IMPLIED = {
    "de": r"fehl\w+|un(?!d\b|ter|s)\w{3,}|\w+los\w*|nur|erst|verweiger\w+|verbot\w+",
    "en": r"fail\w*|(?:un|in|im|il|ir|dis|mis|non)(?!der|to|dex|put|cl|ser|st|te|fo|age|port|k|pl)\w{3,}|non"
    r"|\w+less|only|den[iy]\w*|lack\w*|out of|nor|until|yet|longer|prohibit\w*|forbid\w*|prevent\w*",
}


def implied_negations_in(text: str, lang: str) -> float:
    """How many more a translation may have. Any number, in a language that is not listed."""
    return len(_pattern(_IMPLIED[lang]).findall(text)) if lang in _IMPLIED else math.inf


def negations_in(text: str, lang: str) -> int | None:
    """None for a language that is not listed. `lang` is a primary language, such as `de`."""
    return len(_pattern(_WORDS[lang]).findall(text)) if lang in _WORDS else None


@functools.cache
def _pattern(words: str) -> re.Pattern[str]:
    return re.compile(rf"(?<![\w-])(?:{words})\b", re.IGNORECASE)  # not the option --no-sync
