"""The marks of keyboard accelerators, as in `E&xit` and `Pre_ferences`."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from hf_knn_diverse.text import Pair
from hf_knn_diverse.text.lengths import WIDE_LETTER
from hf_knn_diverse.text.placeholders import masked
from hf_knn_diverse.text.source_text import facts_of

_LONGEST_LABEL = 100
_FEWEST_MARKED = 3  # strings of one file
_LEAST_MARKED_SHARE = 0.02
# Not "R&D" or "Drag&Drop", nor a name such as `pg_dump` or `_RETURN`.
_SURE = {
    "&": re.compile(r"(?<![^\s(\[\"'/-])&(?=[^\W_])|(?<=[^\W\d_])&(?=[a-zß-ÿ])"),
    "_": re.compile(r"(?<!\S)_(?=[A-Z][a-z]*\b(?!_))|(?<![\w./-])[A-Z][a-z]*_(?=[a-z]+\b(?![.(=]\w))"),
}
_IN_BRACKETS = r" ?\({}\w\)"  # as Chinese and Japanese have it
_ENDING = re.compile(r"(?:\.\.\.|[…:：])?\s*$")


class Accelerator(NamedTuple):
    mark: str
    key: str


def accelerator_of(text: str) -> Accelerator | None:
    """A lone mark before a letter. In a file that is known to use a mark, any such one counts."""
    if len(text) > _LONGEST_LABEL or not ("&" in text or "_" in text):
        return None
    known, prose = facts_of(text).accelerator_mark, masked(text)
    for mark, sure in _SURE.items():
        places = [found.start() for found in _lone(mark).finditer(prose)]
        if len(places) == 1 and (mark == known or sure.search(prose)):
            return Accelerator(mark, text[places[0] + 1])
    return None


def mark_used_in(texts: Sequence[str]) -> str:
    """The mark that a file's strings use, if they use one."""
    counts = Counter(found.mark for found in map(accelerator_of, texts) if found)
    least = max(_FEWEST_MARKED, _LEAST_MARKED_SHARE * len(texts))
    return next((mark for mark, count in counts.most_common(1) if count >= least), "")


def unmarked(text: str, mark: str) -> str:
    """As it shows on the screen, where a doubled mark is a single one."""
    found = re.finditer(f"{_IN_BRACKETS.format(mark)}|{mark}(?={mark})|{_lone(mark).pattern}", masked(text))
    for each in reversed(list(found)):
        text = text[: each.start()] + text[each.end() :]
    return text


def without_accelerator(pair: Pair) -> Pair:
    found = accelerator_of(pair[0])
    return (unmarked(pair[0], found.mark), unmarked(pair[1], found.mark)) if found else pair


def marked(text: str, accelerator: Accelerator) -> str:
    """On the same key if the text has it, at a word's start by preference, and else on its first letter."""
    mark, key = accelerator
    for found in reversed(list(re.finditer(mark, masked(text := unmarked(text, mark))))):
        text = text[: found.start()] + mark + text[found.start() :]
    prose, same = masked(text), re.escape(key)
    for pattern in () if WIDE_LETTER.search(prose) else (rf"\b{same}", same, "(?a:[a-z])", r"[^\W_]"):
        if letter := re.search(f"(?<!{mark}){pattern}", prose, re.IGNORECASE):
            return text[: letter.start()] + mark + text[letter.start() :]
    return _ENDING.sub(lambda ending: f"({mark}{key.upper()}){ending[0]}", text, count=1)


def _lone(mark: str) -> re.Pattern[str]:
    return re.compile(rf"(?<!{mark}){mark}(?=[^\W_])")
