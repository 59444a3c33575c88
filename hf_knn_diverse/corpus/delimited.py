"""CSV and TSV. Every cell is text, and a quote that encloses no whole cell is part of it."""

import csv
import logging
import re
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

from hf_knn_diverse.corpus.columns import looks_like_header, missing_columns
from hf_knn_diverse.corpus.entries import Entry, Request
from hf_knn_diverse.corpus.tables import HEAD_ROWS, Row, Table
from hf_knn_diverse.errors import UserError
from hf_knn_diverse.files.kinds import format_suffix
from hf_knn_diverse.files.reading import read_lines

logger = logging.getLogger(__name__)

_DELIMITERS = "\t;,|"
_QUOTED_CELL = re.compile(r' *"((?:[^"]|"")*+)" *')
# What makes a writer quote a TSV cell: necessity, a comma too (Excel), or any text at all.
_QUOTING_STYLES = [re.compile(pattern, re.DOTALL) for pattern in ('["\t\n]', '["\t\n,]', ".")]


def read_delimited(path: Path, request: Request) -> Iterator[Entry]:
    encoding = request.options.encoding
    delimiter = _find_delimiter(path, request)
    quoted = delimiter != "\t" or _is_written_with_quotes(read_lines(path, encoding))
    table = Table(_rows(read_lines(path, encoding), delimiter, quoted), request, path)
    is_bare = table.columns is None
    if table.columns is None:
        if delimiter != "\t" or request.options.columns or not _is_bare_pairs(table, request):
            raise missing_columns(table.widest_row, request, path)
        logger.info("%s has no header: reading its columns as %s and %s.", path, *request.languages)
        table.columns = 0, 1
    # A header says how many cells a row has, and otherwise most rows do.
    width = len(table.header) or (2 if is_bare else max(_usual_width(table.head)[1], max(table.columns) + 1))
    for number, cells in table.rows():
        if any(map(str.strip, cells[width:])):
            raise UserError(
                f"{path}: line {number:,} has {len(cells)} cells where {width} are expected. "
                f"Put double quotes around a text that holds {delimiter!r}."
            )
        yield table.pair(cells)


def _find_delimiter(path: Path, request: Request) -> str:
    """The delimiter that reveals a header, or else the one that gives the most rows of one width."""
    lines = list(islice(filter(str.strip, read_lines(path, request.options.encoding)), HEAD_ROWS))
    rows = {delimiter: list(_rows(lines, delimiter, quoted=True)) for delimiter in _DELIMITERS}
    for delimiter in _DELIMITERS:
        if Table(rows[delimiter], request, path).header:
            return delimiter
    if format_suffix(path) != ".csv" and any("\t" in line for line in lines):
        return "\t"
    return max(_DELIMITERS, key=lambda delimiter: _usual_width(rows[delimiter])[0])


def _usual_width(rows: list[Row]) -> tuple[int, int]:
    """How many rows have the most common width above one cell, and that width."""
    widths = Counter(len(cells) for _, cells in rows if len(cells) > 1)
    return next(((count, width) for width, count in widths.most_common(1)), (0, 0))


def _is_bare_pairs(table: Table, request: Request) -> bool:
    """Source, tab, target and no header is a convention of its own."""
    rows = [(number, cells[:2] if not "".join(cells[2:]).strip() else cells) for number, cells in table.head]
    first = rows[0][1] if rows else []
    return len(first) == 2 == _usual_width(rows)[1] and not looks_like_header(first, request)


def _rows(lines: Iterable[str], delimiter: str, quoted: bool) -> Iterator[Row]:
    if not quoted:
        return ((number, line.split(delimiter)) for number, line in enumerate(lines, 1))
    return (
        (number, [_unquote(cell) for cell in _raw_cells(record, delimiter)])
        for number, record in _records(lines, delimiter)
    )


def _records(lines: Iterable[str], delimiter: str) -> Iterator[tuple[int, str]]:
    """Join the lines that a quoted cell spans. After a quote that never closes properly, join nothing."""
    numbered = enumerate(lines, 1)
    unread: deque[tuple[int, str]] = deque()
    taken: list[tuple[int, str]] = []

    def feed() -> Iterator[str]:
        while line := unread.popleft() if unread else next(numbered, None):
            taken.append(line)
            yield line[1]

    while True:
        try:
            cells = next(csv.reader(feed(), delimiter=delimiter, skipinitialspace=True, strict=True))
        except StopIteration:
            return
        except csv.Error:
            cells = []
        if len(cells) < 2:  # malformed, or whole rows between two stray quotes
            unread.extendleft(reversed(taken[1:]))
            del taken[1:]
        yield taken[0][0], "\n".join(line for _, line in taken)
        taken.clear()


def _raw_cells(record: str, delimiter: str) -> list[str]:
    """A record's cells with their quotes. `csv` would drop those of `"Yes," he said`."""
    if '"' not in record:
        return record.split(delimiter)
    end = re.escape(delimiter)
    return re.findall(f'( *"(?:[^"]|"")*+" *|[^{end}]*){end}', record + delimiter)


def _unquote(cell: str) -> str:
    quoted = _QUOTED_CELL.fullmatch(cell)
    return quoted[1].replace('""', '"') if quoted else cell


def _is_written_with_quotes(lines: Iterable[str]) -> bool:
    """Whether one style of quoting explains a whole TSV file. In the TSV of MT corpora, quotes are text."""
    styles = _QUOTING_STYLES
    for _, record in _records(lines, "\t"):
        for cell in _raw_cells(record, "\t"):
            text = _unquote(cell)
            if "\t" in text and "\n" in text:  # two stray quotes, with whole rows between them
                return False
            if text.strip("0123456789."):
                styles = [style for style in styles if bool(style.search(text)) == (text != cell)]
        if not styles:
            return False
    return True
