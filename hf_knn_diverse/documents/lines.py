"""The input of `translate`: one segment a line, as text or as JSON Lines."""

from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

from hf_knn_diverse.errors import UserError
from hf_knn_diverse.files.limits import check_segment
from hf_knn_diverse.files.reading import (
    ENCODING,
    JSON_LINES_SUFFIXES,
    StrPath,
    check_has_lines,
    format_suffix,
    input_name,
    is_json_with,
    parse_json,
    read_lines,
)


def read_segments(path: StrPath | None, encoding: str = ENCODING) -> Iterator[str]:
    """One segment for each line of a file or of stdin, blank lines included."""
    return (record["source"] for record in read_line_records(path, encoding))


def read_line_records(path: StrPath | None, encoding: str = ENCODING) -> Iterator[dict[str, Any]]:
    """An object with a "source" text for each line.

    The input is JSON Lines if its name says so, or if it starts with such an object.
    """
    check_has_lines(path)
    name = input_name(path)
    first, lines = peek_past_blanks(read_lines(path, encoding))
    is_json = format_suffix(path) in JSON_LINES_SUFFIXES or is_json_with("source", first)
    for number, line in enumerate(lines, 1):
        record = parse_json(line, name, number) if is_json and line.strip() else {"source": line}
        if not isinstance(record, dict) or not isinstance(record.get("source"), str):
            raise UserError(f'{name}: line {number:,} has no "source" text. Write it as {{"source": "..."}}.')
        check_segment(record["source"], name, number)
        yield record


def peek_past_blanks(lines: Iterator[str]) -> tuple[str, Iterable[str]]:
    """The first line that is not blank, and all the lines."""
    seen = []
    for line in lines:
        seen.append(line)
        if line.strip():
            return line, chain(seen, lines)
    return "", seen
