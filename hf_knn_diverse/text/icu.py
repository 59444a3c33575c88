"""ICU's `plural` and `select` messages, as a tree whose leaves are whole sentences.

The text around such an argument moves into each of its branches, as ICU recommends for translation.
"""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

_MOST_LEAVES = 256
_MOST_ARGUMENTS = 64
_HEAD = re.compile(r"\{\s*(\w+)\s*,\s*(plural|selectordinal|select)\s*,\s*(offset:\s*\d+\s*)?")
_KEY = re.compile(r"\s*(=?[\w.-]+)\s*\{")
_END = re.compile(r"\s*\}")
_PIECE = re.compile(r"''|'[{}#|](?:[^']|'')*'|\{[^{}]*\}|[^{}]")
_BEFORE_SYNTAX = re.compile(r"('')|('[{}#|][^\w']*')|'(?=[{}#|]|$)")


class UnusableMessage(ValueError):
    """Its text completes a sentence that begins with the segment's name."""


@dataclass(frozen=True)
class Choice:
    argument: str
    kind: str
    offset: str
    branches: Mapping[str, Message]


Message = str | Choice
_Number = tuple[str, str]  # a `#`, as the argument and the offset of its plural
_Parts = Sequence["str | _Number | tuple[re.Match[str], dict[str, _Parts]]"]


def parse(text: str) -> Choice | None:
    """None for a text without such an argument. In a leaf, `#` is written as `number_in(text)`."""
    if not (count := len(_HEAD.findall(text))):
        return None
    if count > _MOST_ARGUMENTS:
        raise UnusableMessage(f"is an ICU message with more than {_MOST_ARGUMENTS} choices.")
    parts, end = _parts(text, 0, None)
    if end < len(text):
        raise UnusableMessage("is an ICU message whose braces do not match.")
    tree = _tree(parts, None, number_in(text), [])
    return tree if isinstance(tree, Choice) else None


def number_in(text: str) -> str:
    """A placeholder that the message does not use, and that a model takes for a number."""
    return next(name for size in range(len(text) + 1) if (name := f"{{count{'_' * size}}}") not in text)


def leaves(message: Message) -> Iterator[str]:
    if isinstance(message, str):
        yield message
    else:
        for branch in message.branches.values():
            yield from leaves(branch)


def written(message: Message, translate: Callable[[str], str], number: str, categories: Sequence[str]) -> str:
    """With each leaf translated. A plural gains the `categories` that it lacks, as copies of `other`."""
    if isinstance(message, str):
        text = translate(message).replace(number, "#")
        return _BEFORE_SYNTAX.sub(lambda found: found[1] or found[2] or "''", text)  # a lone one would quote
    branches = {key: written(each, translate, number, categories) for key, each in message.branches.items()}
    if message.kind == "plural" and (other := branches.pop("other", None)) is not None:
        branches |= {key: other for key in (*categories, "other") if key not in branches}
    listed = " ".join(f"{key} {{{text}}}" for key, text in branches.items())
    return f"{{{message.argument}, {message.kind}, {message.offset}{listed}}}"


def _parts(text: str, at: int, number: _Number | None) -> tuple[_Parts, int]:
    parts: list = []
    while found := _HEAD.match(text, at) or _PIECE.match(text, at):
        at = found.end()
        if found.re is _PIECE:
            parts.append(number if number and found[0] == "#" else found[0])
            continue
        branches, own = {}, number if found[2] == "select" else (found[1], found[3] or "")
        while key := _KEY.match(text, at):
            branches[key[1]], at = _parts(text, key.end(), own)
            at += text.startswith("}", at)
        if not branches or not (end := _END.match(text, at)):
            raise UnusableMessage(f"is an ICU message whose {found[2]} is not complete.")
        parts.append((found, branches))
        at = end.end()
    return parts, at


def _tree(parts: _Parts, plural: _Number | None, number: str, made: list[str]) -> Message:
    """`plural` is the one that these parts lie directly in. Elsewhere, `#` must be spelled out."""
    for place, part in enumerate(parts):
        if isinstance(part, tuple) and not isinstance(head := part[0], str):
            own = None if head[2] == "select" else (head[1], head[3] or "")
            branches = {
                key: _tree([*parts[:place], *inner, *parts[place + 1 :]], own, number, made)
                for key, inner in dict(part[1]).items()  # type: ignore[arg-type]
            }
            return Choice(head[1], head[2], head[3] or "", branches)
    if len(made) == _MOST_LEAVES or any(isinstance(x, tuple) and x != plural and x[1] for x in parts):
        raise UnusableMessage("is an ICU message with too many branches, or with choices inside an offset.")
    spelled = (x if isinstance(x, str) else number if x == plural else f"{{{x[0]}, number}}" for x in parts)
    made.append("".join(spelled))
    return made[-1]
