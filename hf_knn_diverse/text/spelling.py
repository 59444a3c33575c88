"""Sources that differ only in spelling: in capitals, hyphens, spaces or a final full stop."""

import re
import unicodedata

from hf_knn_diverse.text.lengths import length_of
from hf_knn_diverse.text.lines import line_spans, unwrapped

_FULL_STOP = re.compile(r"(?<![.。])[.。]$")
_INNER_HYPHEN = re.compile(r"(?<=[^\W\d_]{2})-(?=[^\W\d_]{2})")
_PLAIN_WORD = re.compile(r"[^\W\d_]+(?:-[^\W\d_]+)*[,;:.!?]?")
_KANA_OR_HANZI_END = re.compile("[\u3040-\u9fff]$")
_LONGEST_ABBREVIATION = 8  # "No." is not "No"


def search_key(source: str) -> str:
    """The same for all spellings of a source. Stores hold its hash, so it is part of their format."""
    return _INNER_HYPHEN.sub("", " ".join(_words(source))).casefold()


def translation_by_spelling(source: str, stored_source: str, stored_target: str) -> str | None:
    """The stored target, with the source's full stop, if the two sources cannot differ in meaning."""
    if search_key(source) != search_key(stored_source) or length_of(source) <= _LONGEST_ABBREVIATION:
        return None
    if "\n" not in source and len(line_spans(stored_source)) == 1:  # the stored one may be wrapped by hand
        stored_source, stored_target = unwrapped(stored_source), unwrapped(stored_target)
    if source[0] != stored_source[0] or any(
        source.count(each) != stored_source.count(each) for each in "\n\t"
    ):
        return None
    pairs = zip(_words(source), _words(stored_source), strict=True)
    if not all(_is_plain(one) and _is_plain(other) for one, other in pairs if one != other):
        return None
    stops, stopped = (bool(_FULL_STOP.search(each)) for each in (source, stored_source))
    if stopped and not stops:
        return _FULL_STOP.sub("", stored_target)
    if stops and not stopped and not stored_target.endswith(tuple(".。!?…")):
        return stored_target + ("。" if _KANA_OR_HANZI_END.search(stored_target) else ".")
    return stored_target


def _words(source: str) -> list[str]:
    return _FULL_STOP.sub("", unicodedata.normalize("NFC", source)).split()


def _is_plain(word: str) -> bool:
    """In code, a placeholder or an acronym, case matters."""
    return bool(_PLAIN_WORD.fullmatch(word)) and word[1:].islower()
