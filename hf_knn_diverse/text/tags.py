"""Keeping tags properly nested."""

import re
from collections.abc import Sequence

from hf_knn_diverse.text.placeholders import PLACEHOLDER, VERBATIM

_TAG = re.compile(r"<(/?)([\w:.-]+)(?:\s.*?)?(/?)>", re.DOTALL)
_VOID = {"area", "br", "hr", "img", "input", "wbr"}  # HTML needs no slash in these


def are_nested(tags: Sequence[str]) -> bool:
    """Whether each closing tag closes the last one that is open."""
    awaited: list[str] = []
    for closes, name, is_empty in (found.groups() for found in map(_TAG.fullmatch, tags) if found):
        if closes and awaited[-1:] != [name]:
            return False
        if closes:
            awaited.pop()
        elif not is_empty and name not in _VOID:
            awaited.append(name)
    return True


def nested_like(source: str, text: str) -> str:
    """The text, with its tags in the source's order if the model has crossed or reversed a pair."""
    if "</" not in source:
        return text
    wanted, found = ([each for each in PLACEHOLDER.findall(one) if _is_tag(each)] for one in (source, text))
    if are_nested(found) or not are_nested(wanted) or sorted(found) != sorted(wanted):
        return text
    return PLACEHOLDER.sub(lambda each: wanted.pop(0) if _is_tag(each[0]) else each[0], text)


def _is_tag(placeholder: str) -> bool:
    return bool(_TAG.fullmatch(placeholder)) and not VERBATIM.fullmatch(placeholder)
