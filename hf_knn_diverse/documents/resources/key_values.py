"""Java's properties and Apple's strings. Only the values change, so the layout and the comments stay."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path

from translate.storage.properties import DialectJava, DialectStrings

from hf_knn_diverse.documents.drafts import Filling
from hf_knn_diverse.documents.resources.resource import Resource, Text, TextFile
from hf_knn_diverse.errors import UserError

_PROPERTY = re.compile(
    r"^[ \t\f]*+(?:[#!].*|(?P<key>(?:\\.|[^\s\\=:])++)"
    r"[ \t\f]*+[=:]?[ \t\f]*+(?P<value>(?:\\[\s\S]|[^\\\n])*+))",
    re.MULTILINE,
)
_CONTINUATION = re.compile(r"\\\n[ \t\f]*|(\\.)")
_MESSAGE_FORMAT = re.compile(r"\{\d+[,}]")  # in such a value, an apostrophe is doubled
_QUOTED = r'(?:[^"\\]++|\\.)*+'
_STRINGS_ENTRY = re.compile(
    rf'\s+|/\*.*?\*/|//[^\n]*|(?P<key>"{_QUOTED}"|[\w.$-]+)\s*(?:=\s*"(?P<value>{_QUOTED})"\s*)?;|(?P<other>.)',
    re.DOTALL,
)


def parse_properties(content: bytes, filling: Filling) -> Resource:
    """As in Java, a file that is not UTF-8 is Latin-1. One without UTF-8 text gets escapes."""
    is_named = filling.encoding != Filling.encoding
    file = TextFile.of(content, filling.path, filling.encoding if is_named else "latin-1")
    is_unicode = file.encoding.startswith("utf") and not file.text.isascii()

    def decode(value: str) -> str:
        text = _unescaped(_CONTINUATION.sub(lambda found: found[1] or "", value))
        return text.replace("''", "'") if _MESSAGE_FORMAT.search(text) else text

    def encode(text: str) -> str:
        text = text.replace("'", "''") if _MESSAGE_FORMAT.search(text) else text
        return DialectJava.encode(text, "utf-8" if is_unicode else "ascii")

    return _resource(file, filling.path, _PROPERTY, decode, encode)


def parse_strings(content: bytes, filling: Filling) -> Resource:
    def encode(text: str) -> str:
        return DialectStrings.encode(text).replace('"', '\\"')

    file = TextFile.of(content, filling.path, filling.encoding)
    return _resource(file, filling.path, _STRINGS_ENTRY, _unescaped, encode)


def _resource(
    file: TextFile,
    path: Path,
    entry: re.Pattern[str],
    decode: Callable[[str], str],
    encode: Callable[[str], str],
) -> Resource:
    texts, spans, line_of = [], [], file.line_finder()
    for found in entry.finditer(file.text):
        line = line_of(found.start())
        if found.lastgroup == "other":
            raise UserError(f'{path}: line {line:,} is not an entry. Write it as "key" = "value";')
        if found["value"]:
            try:
                texts.append(Text(found["key"].strip('"'), decode(found["value"]), line))
            except ValueError as error:
                raise UserError(f"{path}: line {line:,} has a broken \\u escape. Correct it.") from error
            spans.append(found.span("value"))

    def write(translations: Sequence[str | None]) -> bytes:
        return file.spliced(spans, [text and encode(text) for text in translations])

    return Resource(texts, write)


def _unescaped(value: str) -> str:
    value = re.sub(r"\\(U(?=[0-9A-Fa-f]{4})|.)", lambda found: "\\u" if found[1] == "U" else found[0], value)
    return DialectJava.decode(value).encode("utf-16", "surrogatepass").decode("utf-16")
