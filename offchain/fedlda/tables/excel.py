"""Excel and OpenDocument workbooks."""

from pathlib import Path
from types import NoneType
from typing import Any

import polars as pl
from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum

from fedlda.errors import InputError
from fedlda.tables.options import Options, fold
from fedlda.tables.sheet import HEADER_SEARCH_ROWS, Sheet, is_header, likeliest_header

_EXACT = 1e15  # a spreadsheet keeps 15 digits


def read_excel(path: Path, options: Options) -> Sheet:
    try:
        with CalamineWorkbook.from_path(path) as book:
            names = [s.name for s in book.sheets_metadata if s.typ == SheetTypeEnum.WorkSheet]
            wanted = [name for name in names if fold(name) == fold(options.sheet or name)]
            sheets = {
                n: book.get_sheet_by_name(n, load_merged_cells=False).to_python(
                    skip_empty_area=False
                )
                for n in wanted
            }
    except CalamineError as error:
        raise InputError(f"It is not a workbook that can be read: {error}.") from None
    if not sheets:
        raise InputError(f"It has no sheet {options.sheet!r}.", f"Its sheets are {names}.")

    heads = {
        name: [[_typed(cell) for cell in row] for row in rows[:HEADER_SEARCH_ROWS]]
        for name, rows in sheets.items()
    }
    tables = [name for name in heads if any(is_header(row, options) for row in heads[name])]
    if len(tables) > 1:
        raise InputError(f"The sheets {tables} all have the ID column.", "Choose one with `sheet`.")
    head = heads[(tables or wanted)[0]]
    header = likeliest_header([row for row in head if is_header(row, options)] or head)
    if not header:
        raise InputError("It is empty.")
    skipped = head.index(header) + 1
    rows = sheets[(tables or wanted)[0]][skipped:]
    columns = zip(*rows, strict=True) if rows else [()] * len(header)
    cells = pl.DataFrame({str(i): _column(column) for i, column in enumerate(columns)})
    return Sheet(header, cells.lazy(), skipped + 1)


def _column(cells: tuple[Any, ...]) -> pl.Series:
    filled = [None if cell == "" else cell for cell in cells]
    if set(map(type, filled)) <= {float, int, NoneType}:
        return pl.Series(filled, dtype=pl.Float64, strict=False)
    return pl.Series(list(map(_typed, cells)), dtype=pl.String)


def _typed(cell: object) -> str:
    """A cell of a mixed column as text that reads back as the same value."""
    if isinstance(cell, bool) or not isinstance(cell, int | float):
        return str(cell)
    if abs(cell) >= _EXACT:
        return f"{cell:.14E}"
    # A fourth decimal keeps 1.234 from looking like a thousand and more.
    return str(int(cell)) if cell == int(cell) else repr(cell) + "0" * (repr(cell)[-4:-3] == ".")
