"""Excel workbooks: every sheet that has the two columns."""

import datetime
import logging
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import openpyxl
from openpyxl.utils.escape import unescape

from hf_knn_diverse.corpus.columns import missing_columns
from hf_knn_diverse.corpus.entries import Entry, Request
from hf_knn_diverse.corpus.tables import Table
from hf_knn_diverse.errors import UserError
from hf_knn_diverse.files.limits import check_expansion
from hf_knn_diverse.files.reading import open_bytes

logger = logging.getLogger(__name__)


def read_xlsx(path: Path, request: Request) -> Iterator[Entry]:
    try:
        with open_bytes(path) as file:
            parts = zipfile.ZipFile(file).infolist()
            check_expansion(path.stat().st_size, sum(part.file_size for part in parts), path)
            with closing(openpyxl.load_workbook(file, read_only=True, data_only=True)) as workbook:
                yield from _read_sheets(workbook.worksheets, path, request)
    except (zipfile.BadZipFile, zlib.error, KeyError, SyntaxError) as error:
        raise UserError(
            f"{path} is not a readable workbook ({error}). Save it again as .xlsx, without a password."
        ) from error


def _read_sheets(sheets: list[Any], path: Path, request: Request) -> Iterator[Entry]:
    tables = {}
    for sheet in sheets:
        sheet.reset_dimensions()  # some writers declare a sheet smaller than it is
        rows = ([_text(cell) for cell in row] for row in sheet.iter_rows())
        tables[sheet.title] = Table(enumerate(rows, 1), request, f"{path}, sheet {sheet.title!r}")
    if not any(table.columns for table in tables.values()):
        raise missing_columns(max((table.widest_row for table in tables.values()), key=len), request, path)
    for title, table in tables.items():
        if table.columns:
            yield from (table.pair(cells) for _, cells in table.rows())
        elif table.head:
            logger.warning("%s: skipped the sheet %r, which lacks the two columns.", path, title)


def _text(cell: Any) -> str:
    """A cell as text, close to how Excel shows it."""
    match cell.value:
        case value if value is None or cell.data_type == "e":  # an error, such as #N/A
            return ""
        case str(text):
            return str(unescape(text)).replace("\r\n", "\n")
        case bool(value):
            return str(value).upper()
        case int() | float() as number if cell.number_format.endswith("%"):
            return f"{100 * number:g}%"
        case int(number) if re.fullmatch("0+", cell.number_format):
            return str(number).zfill(len(cell.number_format))
        case datetime.datetime() as moment:
            return str(moment).removesuffix(" 00:00:00")
    return str(cell.value)
