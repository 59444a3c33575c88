"""What each format makes of a file: its texts, and a way to write it with other ones."""

import codecs
import re
from bisect import bisect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from hf_knn_diverse.errors import UserError
from hf_knn_diverse.text import Span

_MARKS = {codecs.BOM_UTF8: "utf-8", codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}


class Text(NamedTuple):
    key: str  # the same in a translation of the file
    text: str
    line: int


class Resource(NamedTuple):
    texts: list[Text]
    write: Callable[[Sequence[str | None]], bytes]  # given a translation of each text, or None to keep it
    is_keyed: bool = True  # or else texts are told apart only by their place in the structure
    accepts: Callable[[str, str], bool] = lambda source, translation: True


@dataclass(frozen=True)
class TextFile:
    """A file's text with LF line ends, and how it was saved."""

    text: str
    mark: bytes
    encoding: str
    newline: str

    @classmethod
    def of(cls, content: bytes, path: Path, legacy_encoding: str) -> TextFile:
        """`legacy_encoding` serves for a file that is not Unicode."""
        mark = next((mark for mark in _MARKS if content.startswith(mark)), b"")
        line = 1
        for encoding in [_MARKS[mark]] if mark else ["utf-8", legacy_encoding]:
            try:
                text = content.removeprefix(mark).decode(encoding)
            except UnicodeDecodeError as error:
                line = content.count(b"\n", 0, error.start) + 1
                continue
            except LookupError as error:
                raise UserError(f"Unknown --encoding {encoding!r}. Try utf-8 or cp1252.") from error
            if "\0" not in text:
                newline = next((each for each in ("\r\n", "\n", "\r") if each in text), "\n")
                return cls(re.sub("\r\n?", "\n", text), mark, encoding, newline)
        raise UserError(
            f"{path}: line {line:,} is not {encoding} text. Save the file as UTF-8, or name its encoding, "
            "such as --encoding cp1252."
        )

    def line_finder(self) -> Callable[[int], int]:
        starts = [0, *(found.end() for found in re.finditer("\n", self.text))]
        return lambda place: bisect(starts, place)

    def saved(self, text: str) -> bytes:
        """As this file was, but in UTF-8 if its encoding cannot hold the text."""
        text = text.replace("\n", self.newline)
        fits = text.encode(self.encoding, "replace").decode(self.encoding) == text
        return self.mark + text.encode(self.encoding if fits else "utf-8")

    def spliced(self, spans: Sequence[Span], texts: Sequence[str | None]) -> bytes:
        """Saved with the texts in place of the spans, which are in order."""
        pieces: list[str] = []
        done = 0
        for (start, end), text in zip(spans, texts, strict=True):
            if text is not None:
                pieces += self.text[done:start], text
                done = end
        return self.saved("".join([*pieces, self.text[done:]]))
