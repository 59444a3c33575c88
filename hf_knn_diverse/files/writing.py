"""Writing files that appear whole or not at all, and standard output."""

import glob
import gzip
import io
import shutil
import sys
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, TextIO, cast

from hf_knn_diverse.errors import UserError
from hf_knn_diverse.files.kinds import StrPath

_STDOUT = ("-", "/dev/stdout")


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
    elif is_stream(Path(path)):
        with Path(path).open("wb") as file:
            yield file
    else:
        with _replace_when_complete(Path(path), overwrite) as file:
            yield file


@contextmanager
def _replace_when_complete(path: Path, overwrite: bool) -> Iterator[BinaryIO]:
    destination = path.resolve()
    destination.parent.mkdir(parents=True, exist_ok=True)
    unfinished = destination.with_name(f".{destination.name[:100]}.{uuid.uuid4().hex}.partial")
    for left in destination.parent.glob(f".{glob.escape(destination.name[:100])}.{'?' * 32}.partial"):
        left.unlink(missing_ok=True)  # by a run that was killed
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


def is_stream(path: Path) -> bool:
    """Whether it is stdout, or one such as /dev/null, which is never to be replaced."""
    return str(path) in _STDOUT or path.is_char_device() or path.is_fifo()


def check_output(path: StrPath | None, overwrite: bool) -> None:
    if path is None or is_stream(Path(path)):
        return
    if Path(path).is_dir():
        raise UserError(f"{path} is a folder. Give the output a file name.")
    if Path(path).exists() and not overwrite:
        raise UserError(f"{path} already exists. Choose another name, or pass --overwrite.")
