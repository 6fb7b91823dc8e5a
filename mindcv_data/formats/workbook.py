"""Excel workbooks. Sheets that are named for splits are those splits."""

import itertools
import re
import warnings
from collections.abc import Iterator
from typing import Any

from ..base.errors import ConfigError, listing
from ..base.split_names import split_in_name
from .column_names import NAMES_IMAGE, PATH_NAMES, bare
from .records import Format
from .request import Request
from .tables import HEAD_ROWS, ListedTable, Row, find_header, trimmed

_MOST_CELLS = 2**25


class Sheet(ListedTable):
    """The rows of one sheet, or of several that have the same columns."""

    row_name = "row"


def _read_sheets(path: str, request: Request) -> dict[str, list[Row]]:
    import openpyxl  # slow to import

    with request.disk.open(path) as file, warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="openpyxl")  # of styles and other features that it does not read
        try:
            book = openpyxl.load_workbook(file, read_only=True, data_only=True)
            return {sheet.title: list(_rows_of(sheet, path)) for sheet in book.worksheets}
        except ConfigError:
            raise
        except Exception as error:  # a damaged file can raise anything
            raise ConfigError(f"{path} is no workbook that can be read ({error}). Save it again as .xlsx.") from None


def _rows_of(sheet: Any, path: str) -> Iterator[Row]:
    sheet.reset_dimensions()  # some writers state too few rows
    cells = 0
    for number, row in enumerate(sheet.iter_rows(values_only=True), 1):
        cells += len(row) + 1
        if cells > _MOST_CELLS:
            raise ConfigError(f"{path} is over the limit of {_MOST_CELLS:,} cells in a sheet. Save it as CSV.")
        if trimmed(row):
            yield number, row


def _as_table(rows: list[Row], request: Request) -> tuple[list[str] | None, list[Row]]:
    """The header, if there is one, and the rows below it, all equally long."""
    head = [trimmed(cells) for _, cells in rows[:HEAD_ROWS]]
    header = find_header(head, request.options)
    width = max(map(len, head)) if header is None else len(head[header])
    body = rows if header is None else rows[header + 1 :]
    padded: list[Row] = [(number, [*cells, *[None] * width][:width]) for number, cells in body]
    return None if header is None else head[header], padded


def _names_images(rows: list[Row]) -> bool:
    cells = itertools.chain.from_iterable(trimmed(cells) for _, cells in rows[:30])
    return any(NAMES_IMAGE.search(cell) or bare(cell) in PATH_NAMES for cell in cells)


def _open(path: str, request: Request) -> Sheet:
    sheets = {title: rows for title, rows in _read_sheets(path, request).items() if rows}
    sheets = {title: rows for title, rows in sheets.items() if _names_images(rows)} or sheets
    if not sheets:
        raise ConfigError(f"{path} is empty. Give a table with a row for each image.")
    tables = {title: _as_table(rows, request) for title, rows in sheets.items()}
    header, rows = next(iter(tables.values()))
    names = header or [str(number + 1) for number in range(len(rows[0][1]))]
    if len(tables) > 1:
        if not all(map(split_in_name, tables)) or any(other != header for other, _ in tables.values()):
            raise ConfigError(
                f"{path} has images in the sheets {listing(map(repr, tables))}. Keep one, or name them for their "
                "splits and give them the same columns."
            )
        names = [*names, "split"]
        rows = [(number, [*cells, title]) for title, (_, body) in tables.items() for number, cells in body]
    sheet = Sheet(path, names, rows)
    sheet.has_header = header is not None
    return sheet


FORMAT = Format("xlsx", re.compile(r"\.xls[xm]$", re.IGNORECASE), open_table=_open)
