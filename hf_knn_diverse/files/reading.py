"""Reading files and standard input."""

import codecs
import gzip
import io
import json
import re
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO, cast

from hf_knn_diverse.errors import UserError
from hf_knn_diverse.files.kinds import StrPath, structure_of
from hf_knn_diverse.files.limits import MAX_LINE_CHARACTERS, check_expansion

ENCODING = "utf-8"  # unless the user or the file names another
_HEAD_BYTES = 2**16
_UNDECODED = re.compile("[\udc80-\udcff]")  # how surrogateescape keeps a byte


def is_stdin(path: StrPath | None) -> bool:
    return path is None or str(path) == "-"


def input_name(path: StrPath | None) -> str:
    return "standard input" if is_stdin(path) else str(path)


@contextmanager
def open_bytes(path: StrPath | None) -> Iterator[BinaryIO]:
    """A file, unpacked if its name ends in `.gz`. None and `-` are stdin."""
    if path is None or is_stdin(path):
        yield sys.stdin.buffer
        return
    with Path(path).open("rb") as file:
        yield _unpack(file, path) if str(path).lower().endswith(".gz") else file


def _unpack(file: BinaryIO, path: StrPath) -> BinaryIO:
    """Run through the archive once, so that a damaged or oversized one is refused before it is used."""
    unpacked = gzip.GzipFile(fileobj=file)
    try:
        while unpacked.read(2**20):
            check_expansion(file.tell(), unpacked.tell(), path)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise UserError(
            f"{path} is not a complete gzip file ({error}). Copy or compress it again."
        ) from error
    unpacked.seek(0)
    return cast(BinaryIO, unpacked)


def read_lines(path: StrPath | None, encoding: str = ENCODING) -> Iterator[str]:
    """The lines of a file or of stdin, blank ones too. One that is not text is an error."""
    for number, line in enumerate(read_raw_lines(path, encoding), 1):
        if fault := fault_of(line, encoding):
            raise UserError(f"{input_name(path)}: line {number:,} {fault}")
        yield line


def read_raw_lines(path: StrPath | None, encoding: str = ENCODING) -> Iterator[str]:
    """Lines that may have a `fault_of`. A lone CR ends a line only in a file with no LF."""
    name, number = input_name(path), 0
    with open_bytes(path) as file:
        try:
            text = io.TextIOWrapper(file, _encoding_of(file, encoding), "surrogateescape", newline="\n")
        except LookupError as error:
            raise UserError(f"Unknown --encoding {encoding!r}. Try utf-8, utf-16 or cp1252.") from error
        try:
            for number, line in enumerate(iter(partial(text.readline, MAX_LINE_CHARACTERS + 1), ""), 1):
                _check_line(line, number, name)
                content = line.removeprefix("\ufeff").rstrip("\r\n")
                has_no_lf = number == 1 and not line.endswith("\n")
                yield from content.split("\r") if has_no_lf else [content]
        except UnicodeError as error:  # UTF-16 has no escape for a byte
            raise UserError(f"{name}: line {number + 1:,} or a later one {_not_in(text.encoding)}") from error
        finally:
            if not file.closed:
                text.detach()  # or it would close stdin


def fault_of(line: str, encoding: str) -> str | None:
    if "\0" in line:
        return "holds a NUL. Remove it."
    return None if line.isascii() or not _UNDECODED.search(line) else _not_in(encoding)


def check_text(path: StrPath | None, encoding: str) -> None:
    """Read through a file before the work begins, and name the first line that is not in its encoding."""
    is_file = path is not None and not is_stdin(path) and Path(path).is_file()
    for number, line in enumerate(read_raw_lines(path, encoding) if is_file else (), 1):
        if _UNDECODED.search(line):
            raise UserError(f"{path}: line {number:,} {_not_in(encoding)}")


def check_has_lines(path: StrPath | None) -> None:
    """Refuse a file whose markup would be taken for segments."""
    if kind := structure_of(path, head_of(path)):
        raise UserError(
            f"{input_name(path)} is {kind}, and this takes one segment a line. Save the texts as .txt."
        )


def head_of(path: StrPath | None) -> str:
    """The start of a file, read loosely."""
    head = b""
    if is_stdin(path) or Path(str(path)).is_file():  # a pipe with a name cannot be opened twice
        with open_bytes(path) as file:
            head = b"" if file.isatty() else _head(file)
    return head.decode("utf-16" if is_utf_16(head) else "utf-8-sig", "replace")


def is_utf_16(content: bytes) -> bool:
    return content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))


def _encoding_of(file: BinaryIO, named: str) -> str:
    """One --encoding serves all of a command's files, so those that are plainly Unicode do not take it."""
    head = _head(file)
    if is_utf_16(head) and not codecs.lookup(named).name.startswith("utf-32"):
        return "utf-16"
    if codecs.lookup(named).name == ENCODING:
        return named
    start = file.tell() if file.seekable() else None
    blocks = [head] if start is None else iter(partial(file.read, _HEAD_BYTES), b"")
    try:
        texts = map(codecs.getincrementaldecoder(ENCODING)().decode, blocks)
        return ENCODING if sum(not text.isascii() and "\0" not in text for text in texts) else named
    except UnicodeError:
        return named
    finally:
        if start is not None:
            file.seek(start)


def _head(file: Any) -> bytes:
    """The first bytes that are at hand, which stay unread."""
    if not file.seekable():
        return file.peek(_HEAD_BYTES) if hasattr(file, "peek") else b""
    start, head = file.tell(), file.read(_HEAD_BYTES)
    file.seek(start)
    return head


def _not_in(encoding: str) -> str:
    return f"is not {encoding} text. Save the file as UTF-8, or name its encoding, such as --encoding cp1252."


def _check_line(line: str, number: int, name: str) -> None:
    if number == 1 and line.count("\0") > len(line) / 4:
        raise UserError(f"{name} looks like UTF-16 without a byte-order mark. Pass --encoding utf-16-le.")
    if len(line) > MAX_LINE_CHARACTERS:
        raise UserError(
            f"{name}: line {number:,} is over the limit of {MAX_LINE_CHARACTERS:,} characters. "
            "Put one segment on each line."
        )


def parse_json(line: str, name: str, number: int) -> Any:
    value, fault = json_or_fault(line)
    if fault:
        raise UserError(f"{name}: line {number:,} {fault}")
    return value


def json_or_fault(line: str) -> tuple[Any, str | None]:
    try:
        value = json.loads(line)
        if "\\ud" in line.lower():
            json.dumps(value, ensure_ascii=False).encode()  # JSON lets half an emoji through
        return value, None
    except (ValueError, RecursionError) as error:
        return None, f"is not JSON ({getattr(error, 'msg', error)}). Each line must hold one whole object."


def is_json_with(key: str, line: str) -> bool:
    """Whether a line is a JSON object with this key, which tells JSON Lines from text on stdin."""
    try:
        return line.lstrip().startswith("{") and key in json.loads(line)
    except ValueError, RecursionError:
        return False
