"""Opening files and the standard streams."""

import gzip
import io
import json
import shutil
import sys
import uuid
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, BinaryIO, TextIO, cast

from hf_knn_diverse.corpus.entries import DEFAULT_OPTIONS
from hf_knn_diverse.corpus.limits import MAX_LINE_CHARACTERS, check_expansion
from hf_knn_diverse.errors import UserError

StrPath = str | PathLike[str]
JSON_LINES_SUFFIXES = (".jsonl", ".ndjson")
PO_SUFFIXES = (".po", ".pot")
XLIFF_SUFFIXES = (".xlf", ".xliff", ".sdlxliff", ".mqxliff", ".mxliff")
_NOT_LINES = (*PO_SUFFIXES, *XLIFF_SUFFIXES, ".tmx", ".xlsx", ".xlsm", ".parquet")
_STDOUT = ("-", "/dev/stdout")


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


def read_lines(path: StrPath | None, encoding: str = DEFAULT_OPTIONS.encoding) -> Iterator[str]:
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


@contextmanager
def open_output(path: StrPath | None, overwrite: bool = False) -> Iterator[TextIO]:
    """UTF-8 output: stdout for None and `-`, or else a file that appears only once it is complete."""
    with open_output_bytes(path, overwrite) as file:
        text = io.TextIOWrapper(file, "utf-8", newline="\n", line_buffering=True)
        try:
            yield text
        finally:
            text.detach()


@contextmanager
def open_output_bytes(path: StrPath | None, overwrite: bool = False) -> Iterator[BinaryIO]:
    """`open_output` for a format that has its own encoding."""
    check_output(path, overwrite)
    if path is None or str(path) in _STDOUT:
        sys.stdout.flush()
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
    elif _is_stream(Path(path)):
        with Path(path).open("wb") as file:
            yield file
    else:
        with _replace_when_complete(Path(path), overwrite) as file:
            yield file


@contextmanager
def _replace_when_complete(path: Path, overwrite: bool) -> Iterator[BinaryIO]:
    destination = path.resolve()
    destination.parent.mkdir(parents=True, exist_ok=True)
    unfinished = destination.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with unfinished.open("xb") as file:
            if destination.exists():
                shutil.copymode(destination, unfinished)
            if path.suffix.lower() == ".gz":
                with gzip.GzipFile(path.name, "wb", fileobj=file) as packed:
                    yield cast(BinaryIO, packed)
            else:
                yield file
        check_output(path, overwrite)  # the work may have taken hours
        unfinished.replace(destination)
    finally:
        unfinished.unlink(missing_ok=True)


def _is_stream(path: Path) -> bool:
    """Such as /dev/null, which is never to be replaced."""
    return path.is_char_device() or path.is_fifo()


def check_output(path: StrPath | None, overwrite: bool) -> None:
    if path is None or str(path) in _STDOUT or _is_stream(Path(path)):
        return
    if Path(path).is_dir():
        raise UserError(f"{path} is a folder. Give the output a file name.")
    if Path(path).exists() and not overwrite:
        raise UserError(f"{path} already exists. Choose another name, or pass --overwrite.")
