"""Reading files and standard input."""

import gzip
import io
import json
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, BinaryIO, cast

from hf_knn_diverse.errors import UserError
from hf_knn_diverse.files.limits import MAX_LINE_CHARACTERS, check_expansion

StrPath = str | PathLike[str]
ENCODING = "utf-8"  # unless the user or the file names another
JSON_LINES_SUFFIXES = (".jsonl", ".ndjson")
PO_SUFFIXES = (".po", ".pot")
XLIFF_SUFFIXES = (".xlf", ".xliff", ".sdlxliff", ".mqxliff", ".mxliff")
_NOT_LINES = (*PO_SUFFIXES, *XLIFF_SUFFIXES, ".tmx", ".xlsx", ".xlsm", ".parquet")


def format_suffix(path: StrPath | None) -> str:
    """`.tmx` for `Memory.TMX.gz`."""
    return Path(str(path).lower().removesuffix(".gz")).suffix


def input_name(path: StrPath | None) -> str:
    return "standard input" if path is None or str(path) == "-" else str(path)


@contextmanager
def open_bytes(path: StrPath | None) -> Iterator[BinaryIO]:
    """A file, unpacked if its name ends in `.gz`. None and `-` are stdin."""
    if path is None or str(path) == "-":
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
    """The lines of a file or of stdin, blank ones too. A lone CR ends a line only in a file with no LF."""
    name = input_name(path)
    with open_bytes(path) as file:
        try:
            text = io.TextIOWrapper(file, encoding, newline="\n")
        except LookupError as error:
            raise UserError(f"Unknown --encoding {encoding!r}. Try utf-8, utf-16 or cp1252.") from error
        try:
            for number, line in enumerate(iter(partial(text.readline, MAX_LINE_CHARACTERS + 1), ""), 1):
                _check_line(line, number, name)
                content = line.removeprefix("\ufeff").rstrip("\r\n")
                has_no_lf = number == 1 and not line.endswith("\n")
                yield from content.split("\r") if has_no_lf else [content]
        except UnicodeError as error:
            raise UserError(
                f"{name} is not {encoding} text. Save it as UTF-8, or name its encoding, "
                "such as --encoding cp1252 or --encoding utf-16."
            ) from error
        finally:
            if not file.closed:
                text.detach()  # or it would close stdin


def check_has_lines(path: StrPath | None) -> None:
    """Refuse a corpus whose markup would be taken for segments."""
    if format_suffix(path) in _NOT_LINES:
        raise UserError(
            f"{path} is a corpus, and this takes one segment a line. Save the texts in a plain file."
        )


def _check_line(line: str, number: int, name: str) -> None:
    if "\0" in line:
        raise UserError(
            f"{name}: line {number:,} holds a NUL. Remove it, or pass --encoding utf-16 for a UTF-16 file."
        )
    if len(line) > MAX_LINE_CHARACTERS:
        raise UserError(
            f"{name}: line {number:,} is over the limit of {MAX_LINE_CHARACTERS:,} characters. "
            "Put one segment on each line."
        )


def parse_json(line: str, name: str, number: int) -> Any:
    try:
        value = json.loads(line)
        if "\\ud" in line.lower():
            json.dumps(value, ensure_ascii=False).encode()  # JSON lets half an emoji through
        return value
    except (ValueError, RecursionError) as error:
        raise UserError(
            f"{name}: line {number:,} is not JSON ({getattr(error, 'msg', error)}). "
            "Each line must hold one whole object."
        ) from error


def is_json_with(key: str, line: str) -> bool:
    """Whether a line is a JSON object with this key, which tells JSON Lines from text on stdin."""
    try:
        return line.lstrip().startswith("{") and key in json.loads(line)
    except (ValueError, RecursionError):
        return False
