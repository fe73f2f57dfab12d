"""Excel and OpenDocument workbooks."""

import io
import re
import zipfile
import zlib
from types import NoneType
from typing import Any
from xml.etree import ElementTree

import polars as pl
from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum

from fedlda.errors import InputError
from fedlda.tables.options import Options, fold
from fedlda.tables.sheet import HEADER_SEARCH_ROWS, Sheet, is_header, likeliest_header, width_of
from fedlda.tables.text import EXACT

_SMALL_AREA = 5_000_000  # cells
_DIMENSION = re.compile(rb'<(?:\w+:)?dimension ref="[A-Z]+\d+:([A-Z]+)(\d+)"')
_FILLED_CELL = re.compile(rb'<(?:\w+:)?c\b[^>]*? r="([A-Z]+)(\d+)"[^>/]*><(?!/)')
_DAMAGE = (CalamineError, KeyError, SyntaxError, EOFError, RuntimeError, ValueError)


def read_excel(data: bytes, options: Options) -> Sheet:
    try:
        sheets = _sheets(data, options.sheet)
    except (*_DAMAGE, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(
            f"It is not a workbook that can be read: {error}.",
            "If it has a password, save it without one.",
        ) from None
    heads = {
        name: [[_typed(cell) for cell in row] for row in rows[:HEADER_SEARCH_ROWS]]
        for name, rows in sheets.items()
    }
    headers = {name: [row for row in heads[name] if is_header(row, options)] for name in heads}
    tables = [name for name in heads if headers[name]]
    if len(tables) > 1:
        raise InputError(f"The sheets {tables} all have the ID column.", "Choose one with `sheet`.")
    name = (tables or list(heads))[0]
    widest = max(headers[name], key=width_of, default=None)
    if not (header := widest or likeliest_header(heads[name])):
        raise InputError("It is empty.")
    skipped = heads[name].index(header) + 1
    rows = sheets[name][skipped:]
    columns = zip(*rows, strict=True) if rows else [()] * len(header)
    # Margins, and the gap before a note far to the right, are not columns.
    used = [
        (title, cells)
        for title, cells in zip(header, columns, strict=True)
        if title or cells.count("") < len(cells)
    ]
    cells = pl.DataFrame({str(i): _column(cells) for i, (_, cells) in enumerate(used)})
    return Sheet([title for title, _ in used], cells.lazy(), skipped + 1)


def _sheets(data: bytes, chosen: str | None) -> dict[str, list[list[Any]]]:
    with CalamineWorkbook.from_filelike(io.BytesIO(data)) as book:
        names = [s.name for s in book.sheets_metadata if s.typ == SheetTypeEnum.WorkSheet]
        wanted = [name for name in names if fold(name) == fold(chosen or name)]
        if not wanted:
            raise InputError(f"It has no sheet {chosen!r}.", f"Its sheets are {names}.")
        for name, member in _xlsx_members(data).items():
            if name in wanted:
                _refuse_stray_cell(name, zipfile.ZipFile(io.BytesIO(data)).read(member))
        loaded = {name: book.get_sheet_by_name(name, load_merged_cells=False) for name in wanted}
        return {name: sheet.to_python(skip_empty_area=False) for name, sheet in loaded.items()}


def _xlsx_members(data: bytes) -> dict[str, str]:
    """Where in the archive each sheet is. Empty for the other kinds of workbook."""
    if not data.startswith(b"PK"):
        return {}
    archive = zipfile.ZipFile(io.BytesIO(data))
    if "xl/workbook.xml" not in archive.namelist():
        return {}
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    targets = {link.get("Id"): link.get("Target", "") for link in links}
    return {
        sheet.attrib["name"]: "xl/" + targets[link].removeprefix("/").removeprefix("xl/")
        for sheet in ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet")
        for key, link in sheet.items()
        if key.endswith("}id")
    }


def _refuse_stray_cell(name: str, xml: bytes) -> None:
    """Calamine takes memory for every cell up to the farthest one, filled or not."""

    def width(letters: bytes) -> int:
        return sum(26**power * (letter - 64) for power, letter in enumerate(reversed(letters)))

    def is_modest(letters: bytes, row: bytes) -> bool:
        return width(letters) * int(row) <= max(_SMALL_AREA, len(xml))

    if (declared := _DIMENSION.search(xml)) and is_modest(*declared.groups()):
        return
    # The declared size may be absent, or count cells that are only formatted.
    if cells := _FILLED_CELL.findall(xml):
        right, bottom = max(cells, key=lambda cell: (len(cell[0]), cell[0])), cells[-1]
        if not is_modest(right[0], bottom[1]):
            far = " and ".join(dict.fromkeys(b"".join(cell).decode() for cell in (right, bottom)))
            raise InputError(
                f"Sheet {name!r} is nearly empty, but has a cell as far out as {far}.",
                "Delete what lies outside the table, or choose another sheet with `sheet`.",
            )


def _column(cells: tuple[Any, ...]) -> pl.Series:
    filled = [None if cell == "" else cell for cell in cells]
    if set(map(type, filled)) <= {float, int, NoneType}:
        return pl.Series(filled, dtype=pl.Float64, strict=False)
    return pl.Series(list(map(_typed, cells)), dtype=pl.String)


def _typed(cell: object) -> str:
    """A cell of a mixed column as text that reads back as the same value."""
    if isinstance(cell, bool) or not isinstance(cell, int | float):
        return str(cell)
    if abs(cell) >= EXACT:
        return f"{cell:.14E}"
    # A fourth decimal keeps 1.234 from looking like a thousand and more.
    return str(int(cell)) if cell == int(cell) else repr(cell) + "0" * (repr(cell)[-4:-3] == ".")
