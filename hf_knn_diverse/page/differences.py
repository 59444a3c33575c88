"""Which tokens of a candidate differ from the first."""

import re
from collections.abc import Sequence
from difflib import SequenceMatcher

# Scripts without spaces are compared by character.
_WORD = re.compile(
    r"[\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff]|[^\W\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff]+|\S"
)


def words(text: str) -> list[str]:
    """Words with the space before them, so that they join to the text."""
    ends = [match.end() for match in _WORD.finditer(text)][:-1]
    return [text[start:end] for start, end in zip([0, *ends], [*ends, len(text)], strict=True)]


def differences(first: str, pieces: Sequence[str]) -> list[tuple[bool, bool]]:
    """For each piece of a text: whether its word differs, and whether words are missing after it."""
    mine = list(_WORD.finditer("".join(pieces)))
    matcher = SequenceMatcher(None, _WORD.findall(first), [word[0] for word in mine], autojunk=False)
    changed: set[int] = set()
    gaps = set()
    for kind, _, _, start, end in matcher.get_opcodes():
        if kind == "delete":
            gaps.add(mine[start - 1].end() - 1 if start else 0)
        elif kind != "equal":
            changed.update(range(mine[start].start(), mine[end - 1].end()))
    marks, position = [], 0
    for piece in pieces:
        span = range(position, position + len(piece))
        marks.append((not changed.isdisjoint(span), not gaps.isdisjoint(span)))
        position = span.stop
    return marks
