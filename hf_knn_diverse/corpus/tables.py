"""Pairs from the rows of a table, wherever its header is."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice

from hf_knn_diverse.corpus.columns import find_columns, looks_like_header, numbered_columns
from hf_knn_diverse.corpus.entries import Request
from hf_knn_diverse.text import Pair

Row = tuple[int, list[str]]  # its number in the file, and its cells

HEAD_ROWS = 30  # titles and notes may stand above the header


class Table:
    """Rows whose header has been looked for. `columns` is None if the two columns were not found."""

    def __init__(self, rows: Iterable[Row], request: Request, where: object) -> None:
        self._rest = (row for row in rows if any(map(str.strip, row[1])))
        self.head = list(islice(self._rest, HEAD_ROWS))
        self.header: list[str] = []
        self.columns = numbered_columns(request)
        if self.columns:
            self._drop_header(self.columns, request)
        else:
            self._find_header(request, where)

    @property
    def widest_row(self) -> Sequence[str]:
        return max((cells for _, cells in self.head), key=len, default=[])

    def rows(self) -> Iterator[Row]:
        """The rows below the header, which tables that were joined together repeat."""
        return (row for row in chain(self.head, self._rest) if row[1] != self.header)

    def pair(self, cells: list[str]) -> Pair:
        assert self.columns
        source, target = (cells[column] if column < len(cells) else "" for column in self.columns)
        return source, target

    def _find_header(self, request: Request, where: object) -> None:
        for index, (_, cells) in enumerate(self.head):
            if columns := find_columns(cells, request, where):
                self.columns, self.header, self.head = columns, cells, self.head[index + 1 :]
                return

    def _drop_header(self, columns: tuple[int, int], request: Request) -> None:
        """Columns chosen by number may still have a header, which is then their first full row."""
        if len(self.widest_row) <= max(columns):
            self.columns = None
            return
        for index, (_, cells) in enumerate(self.head):
            if all(names := self.pair(cells)):
                if looks_like_header(names, request):
                    self.header, self.head = cells, self.head[index + 1 :]
                return
