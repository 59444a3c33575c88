"""Carrying placeholders through a tokenizer that lacks their characters: `<b>` travels as `[b]`."""

import itertools
import re
from collections.abc import Callable

from hf_knn_diverse.corpus import PLACEHOLDER

PROTECTED = re.compile(PLACEHOLDER.pattern + r"| \r?\n", PLACEHOLDER.flags)
_LONGEST_NAME = 12


class StandIns:
    """A reversible replacement for each placeholder and line break of `texts` that would not survive."""

    def __init__(self, texts: list[str], survives: Callable[[str], bool]) -> None:
        self._stand_in_for: dict[str, str] = {}
        for placeholder in dict.fromkeys(found for text in texts for found in PROTECTED.findall(text)):
            if "\n" in placeholder or not survives(placeholder):
                stand_in = self._unused_stand_in(placeholder, texts)
                if survives(stand_in):
                    self._stand_in_for[placeholder] = stand_in

    def hide(self, text: str) -> str:
        if not self._stand_in_for:
            return text
        return PROTECTED.sub(lambda match: self._stand_in_for.get(match[0], match[0]), text)

    def restore(self, text: str) -> str:
        if not self._stand_in_for:
            return text
        original = {stand_in: placeholder for placeholder, stand_in in self._stand_in_for.items()}
        return re.sub(r"\[[/\w]+\]", lambda match: original.get(match[0], match[0]), text)

    def _unused_stand_in(self, placeholder: str, texts: list[str]) -> str:
        name = "br" if "\n" in placeholder else re.sub(r"[^/A-Za-z0-9]", "", placeholder)[:_LONGEST_NAME]
        choices = (f"[{name or 'x'}{suffix}]" for suffix in itertools.chain([""], itertools.count(2)))
        taken = [*texts, *self._stand_in_for.values()]
        return next(choice for choice in choices if not any(choice in text for text in taken))
