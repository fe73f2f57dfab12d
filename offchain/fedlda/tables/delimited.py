"""Text files whose cells are separated by a character."""

import csv
import io
import math
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import polars as pl

from fedlda.errors import InputError
from fedlda.tables.options import Options
from fedlda.tables.selection import select
from fedlda.tables.sheet import HEADER_SEARCH_ROWS, Sheet, is_header, likeliest_header, width_of
from fedlda.tables.text import restore

_SEPARATORS = ",;\t|\x01"
_ENCODINGS = ["utf_8", "utf_16", "gb18030", "cp1252"]
_HEAD_BYTES = 1 << 20
_SAMPLE_ROWS = 200
_BATCH_ROWS = 10_000
_POINT = re.compile(r"^[+-]?(\d+\.(\d\d?|\d{4,})|0\.\d+)$", re.MULTILINE)  # cannot be thousands
_FLOAT = re.compile(r"([+-]?[0-9]+\.?[0-9]*([eE][+-]?[0-9]+)?)?")
_QUOTING = 'Put such a cell in quotation marks, and double each mark inside it: "24"" TV".'

csv.field_size_limit(2**31 - 1)  # Polars takes a cell of any length, so this parser must too


@dataclass(frozen=True)
class _Layout:
    separator: str
    header: list[str]
    skipped: int  # the lines of the header and of all above it

    @property
    def named(self) -> int:
        """The cells that a row must have. Blank titles at the end are trailing separators."""
        return max((i for i, title in enumerate(self.header, 1) if title.strip()), default=1)

    def schema(self, spare: int = 0) -> dict[str, Any]:
        """A spare column is for rows that end in a separator."""
        return {str(place): pl.String for place in range(len(self.header) + spare)}


def read_delimited(data: bytes, options: Options) -> Sheet:
    data, notices = _as_utf8(data, options.encoding)
    if b"\n" not in data[:_HEAD_BYTES]:
        data = data.replace(b"\r", b"\n")
    layout = _find_header(data[:_HEAD_BYTES], options)
    header = restore(pl.Series(layout.header, dtype=pl.String)).to_list()
    chosen = select(header, options)

    sample = _first_rows(data[:_HEAD_BYTES], layout)
    seen = "\n".join(cell for row in sample for cell in row)
    open_marks = "" if layout.separator in ",\x01" else ","
    if layout.separator == ";" and not _POINT.search(seen):
        open_marks += "."  # semicolons go with decimal commas, and then a point marks thousands
    commas = (
        options.commas
        or options.decimal == "comma"
        or re.search(r"\d,\d", seen)
        or any(column.notation.reading == "comma" for column in options.trained or ())
    )
    plain = not commas and "." not in open_marks
    # Parsing numbers as such saves a quarter of the time and memory. A later cell may spoil that.
    numeric = set(chosen.features) - chosen.categorical if plain else set()
    numeric -= {i for row in sample for i, cell in enumerate(row) if not _FLOAT.fullmatch(cell)}
    cells = _parse(data, layout, numeric)
    if cells is None:
        cells = _parse_line_by_line(data, layout)
    sheet = Sheet(
        header,
        cells.lazy(),
        layout.skipped + 1,
        "line",
        plain_numbers=plain,
        open_marks=open_marks,
        notices=notices,
    )
    return _with_line_breaks(sheet, cells, layout) if b'"' in data else sheet


def _as_utf8(data: bytes, encoding: str | None) -> tuple[bytes, tuple[str, ...]]:
    if encoding:
        try:
            return data.decode(encoding).removeprefix("\ufeff").encode(), ()
        except LookupError, ValueError:
            raise InputError(f"It cannot be read as {encoding!r}.", "Check `encoding`.") from None
    if data.isascii():
        return data, ()
    from charset_normalizer import from_bytes

    # Valid UTF-8 is UTF-8, however much like prose another reading looks.
    matches = from_bytes(data, cp_isolation=_ENCODINGS, threshold=math.inf)
    match = min(matches, key=lambda one: one.encoding != "utf_8", default=None)
    if match is None:
        raise InputError(
            "It is not Parquet, a workbook, or text in an encoding that we know.",
            "If it is text, name the encoding with `encoding`.",
        )
    if match.encoding.startswith("utf"):
        return str(match).encode(), ()
    return str(match).encode(), (f"Read as {match.encoding}; `encoding` names another.",)


def _lines(data: bytes) -> Iterator[str]:
    return io.TextIOWrapper(io.BytesIO(data), "utf-8", "replace", newline="\n")


def _rows(lines: Iterator[str], separator: str) -> Any:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _find_header(head: bytes, options: Options) -> _Layout:
    """The separator is the one under which a row near the top names the IDs."""
    candidates = []
    for separator in options.separator or _SEPARATORS:
        reader = _rows(_lines(head), separator)
        with suppress(csv.Error):
            for row in islice(reader, HEADER_SEARCH_ROWS):
                candidates.append(_Layout(separator, row, reader.line_num))
    if headers := [one for one in candidates if is_header(one.header, options)]:
        # A title line may name the ID too, but has fewer cells than the header.
        return max(headers, key=lambda one: width_of(one.header))
    if guess := likeliest_header([one.header for one in candidates]):
        return next(one for one in candidates if one.header == guess)
    raise InputError("It is empty.")


def _first_rows(head: bytes, layout: _Layout) -> list[list[str]]:
    rows: list[list[str]] = []
    with suppress(csv.Error):  # the parser will say where
        reader = _rows(islice(_lines(head), layout.skipped, None), layout.separator)
        rows.extend(islice(reader, _SAMPLE_ROWS))
    return rows


def _parse(data: bytes, layout: _Layout, numeric: set[int]) -> pl.DataFrame | None:
    """None unless the quoting is by the book and every row is as long as the header."""
    separator, quoted = layout.separator, b'"' in data
    if (
        not separator.isascii()
        or separator == " "
        or (quoted and f'{separator} "'.encode() in data)
    ):
        return None
    try:
        cells = pl.read_csv(
            data,
            has_header=False,
            separator=separator,
            skip_lines=layout.skipped,
            schema=layout.schema(spare=1) | {str(place): pl.Float64 for place in numeric},
            missing_columns="insert",
            truncate_ragged_lines=False,
            raise_if_empty=False,
        )
    except pl.exceptions.PolarsError, OSError:  # it takes text that starts "x^" for compressed
        return _parse(data, layout, set()) if numeric else None
    if cells[:, -1].str.strip_chars().str.len_bytes().sum():
        return None
    if cells[:, layout.named - 1].has_nulls():
        # Polars pads a short row with blanks, which would shift its cells unnoticed.
        above = "".join(islice(_lines(data), layout.skipped)).count(separator)
        inside = _count_in_rows(cells, separator).sum() if quoted else 0
        between = data.count(separator.encode()) - above - inside
        filled = cells.select(pl.any_horizontal(pl.all().is_not_null()).sum()).item()
        if between not in (rows * (len(layout.header) - 1) for rows in (filled, len(cells))):
            return None
    return cells[:, :-1]


def _count_in_rows(cells: pl.DataFrame, character: str) -> pl.Series:
    counts = pl.selectors.string().str.count_matches(character, literal=True)
    return cells.select(pl.sum_horizontal(counts))[:, 0]


def _parse_line_by_line(data: bytes, layout: _Layout) -> pl.DataFrame:
    """Much slower, but it says which line is wrong, and takes an inch mark as text."""
    rows, batches = _even_rows(data, layout), [pl.DataFrame(schema=layout.schema())]
    while batch := list(islice(rows, _BATCH_ROWS)):
        batches.append(pl.DataFrame(batch, layout.schema(), orient="row"))
    return pl.concat(batches, rechunk=True).head(-1)


def _even_rows(data: bytes, layout: _Layout) -> Iterator[list[str | None]]:
    titles, named = len(layout.header), layout.named
    # The added blank line comes out as a row of its own only if every quotation was closed.
    ended = data.removesuffix(b"\n") + b"\n\n"
    reader = _rows(islice(_lines(ended), layout.skipped, None), layout.separator)
    line, last = layout.skipped + 1, ended.count(b"\n")
    try:
        for row in reader:
            if layout.skipped + reader.line_num == last and row:
                raise InputError(f"Line {line} opens a quotation that is not closed.", _QUOTING)
            if (1 < len(row) < named and any(row)) or any(cell.strip() for cell in row[titles:]):
                raise InputError(
                    f"Line {line} has {len(row)} cells, and the header has {titles}.",
                    "Is a cell missing, or does one hold the separator or a stray quotation mark?",
                )
            yield [*(cell or None for cell in row[:titles]), *[None] * (titles - len(row))]
            line = layout.skipped + reader.line_num + 1
    except csv.Error:
        raise InputError(f"Line {line} has a stray line break.", _QUOTING) from None


def _with_line_breaks(sheet: Sheet, cells: pl.DataFrame, layout: _Layout) -> Sheet:
    """A quoted cell may span lines. If those lines are whole rows, a stray mark swallowed them."""
    broken = cells.select(pl.selectors.string().str.contains("\n", literal=True))
    places = [column.name for column in broken if column.any()]
    if not places:
        return sheet
    sheet = replace(sheet, extra_lines=_count_in_rows(cells.select(places), "\n"))
    for place in places:
        rows = (
            broken[place] & cells[place].str.contains(layout.separator, literal=True)
        ).arg_true()
        for row, text in zip(rows, cells[place].gather(rows), strict=True):
            if _holds_rows(text, int(place), layout):
                line = sheet.line_numbers(len(cells))[row]
                last = line + text.count("\n")
                raise InputError(
                    f"A quotation mark on line {line} makes one cell of lines {line} to {last}, "
                    "which look like rows.",
                    _QUOTING,
                )
    return sheet


def _holds_rows(text: str, place: int, layout: _Layout) -> bool:
    mark, whole = layout.separator, len(layout.header) - 1
    first, *between, last = (line.count(mark) for line in text.split("\n"))
    if between.count(whole) > max(1, len(between) / 2):
        return True
    prose = text.count(f"{mark} ") == text.count(mark)
    return not prose and (first, last) == (whole - place, place) and set(between) <= {0, whole}
