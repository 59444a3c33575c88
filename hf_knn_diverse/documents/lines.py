"""The input of `translate`: one segment a line, as text or as JSON Lines."""

from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

from hf_knn_diverse.files.kinds import JSON_LINES_SUFFIXES, StrPath, format_suffix
from hf_knn_diverse.files.limits import with_length_checked
from hf_knn_diverse.files.reading import (
    ENCODING,
    check_has_lines,
    fault_of,
    is_json_with,
    json_or_fault,
    read_raw_lines,
)
from hf_knn_diverse.text.source_text import Facts, SourceText


def read_segments(path: StrPath | None, encoding: str = ENCODING) -> Iterator[str]:
    """One segment for each line of a file or of stdin, blank lines included."""
    return (record["source"] for record in read_line_records(path, encoding))


def read_line_records(path: StrPath | None, encoding: str = ENCODING) -> Iterator[dict[str, Any]]:
    """An object with a "source" text for each line. That of a bad line is a `SourceText` with an error.

    The input is JSON Lines if its name says so, or if it starts with such an object.
    """
    check_has_lines(path)
    first, lines = peek_past_blanks(read_raw_lines(path, encoding))
    is_json = format_suffix(path) in JSON_LINES_SUFFIXES or is_json_with("source", first)
    for line in lines:
        record, fault = {"source": line}, fault_of(line, encoding)
        if is_json and line.strip() and not fault:
            record, fault = json_or_fault(line)
        if not fault and not (isinstance(record, dict) and isinstance(record.get("source"), str)):
            fault = 'has no "source" text. Write it as {"source": "..."}.'
        if fault:
            yield {"source": SourceText(line.encode(errors="replace").decode(), Facts(error=fault))}
        else:
            yield record | {"source": with_length_checked(record["source"])}


def peek_past_blanks(lines: Iterator[str]) -> tuple[str, Iterable[str]]:
    """The first line that is not blank, and all the lines."""
    seen = []
    for line in lines:
        seen.append(line)
        if line.strip():
            return line, chain(seen, lines)
    return "", seen
