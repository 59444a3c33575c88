"""A text that carries what its file says about it. To any other code, it is a plain `str`."""

import unicodedata
from typing import NamedTuple, Self


class Facts(NamedTuple):
    context: str = ""  # a PO entry's msgctxt, or an XLIFF unit's resource name
    form: int | None = None  # of a plural
    margins: tuple[str, str] = ("", "")  # the space that was around the entry
    may_number_arguments: bool = True  # as in `%2$s ... %1$s`, which Python's formats lack
    accelerator_mark: str = ""  # the one that its file's strings use
    error: str | None = None  # why the line could not be read


class SourceText(str):
    facts: Facts

    def __new__(cls, text: str, facts: Facts = Facts()) -> Self:  # noqa: B008
        made = super().__new__(cls, text)
        made.facts = facts
        return made


def entry_text(
    text: str, context: str, form: int | None = None, may_number_arguments: bool = True
) -> SourceText:
    """A document's entry, without the space around it."""
    return SourceText(text.strip(), Facts(context, form, margins_of(text), may_number_arguments))


def facts_of(text: object) -> Facts:
    return text.facts if isinstance(text, SourceText) else Facts()


def normalized(text: str) -> str:
    """In Unicode's composed form (NFC), which all text gets where it enters."""
    return unicodedata.normalize("NFC", text)


def margins_of(text: str) -> tuple[str, str]:
    """The space before and after a text. All of a blank one counts as before."""
    rest = text.lstrip()
    before, after = facts_of(text).margins
    return before + text[: len(text) - len(rest)], rest[len(rest.rstrip()) :] + after


def with_margins_of(source: str, text: str) -> str:
    return text.strip().join(margins_of(source))
