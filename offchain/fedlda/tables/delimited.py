"""CSV and TSV files."""

import csv
import io
import math
import re
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

import polars as pl

from fedlda.errors import InputError
from fedlda.tables.options import Options, select
from fedlda.tables.sheet import HEADER_SEARCH_ROWS, Sheet, is_header, likeliest_header
from fedlda.tables.text import restore

_SEPARATORS = ",;\t|"
_ENCODINGS = ["utf_8", "utf_16", "gb18030", "cp1252"]
_HEAD_BYTES = 1 << 20
_SAMPLE_ROWS = 200
_POINT = re.compile(r"^[+-]?(\d+\.(\d\d?|\d{4,})|0\.\d+)$", re.MULTILINE)  # cannot be thousands
_FLOAT = re.compile(r"([+-]?[0-9]+\.?[0-9]*([eE][+-]?[0-9]+)?)?")


def read_delimited(path: Path, options: Options) -> Sheet:
    data, notices = _as_utf8(path.read_bytes(), options.encoding)
    if b"\n" not in data[:_HEAD_BYTES]:
        data = data.replace(b"\r", b"\n")
    separator, header, skipped = _find_header(data[:_HEAD_BYTES], options)
    header = restore(pl.Series(header, dtype=pl.String)).to_list()
    selection = select(header, options)

    sample = list(islice(_rows(data[:_HEAD_BYTES], separator, skipped), _SAMPLE_ROWS))
    seen = "\n".join(cell for row in sample for cell in row)
    # Semicolons go with decimal commas, and then a point may mark thousands.
    open_marks = "," * (separator != ",") + "." * (separator == ";" and not _POINT.search(seen))
    commas = options.decimal == "comma" or bool(re.search(r"\d,\d", seen))
    commas = commas or any(column.notation.reading == "comma" for column in options.trained or ())
    # Columns that begin as plain numbers are parsed as such, which is several times quicker.
    plain = (
        set() if commas or "." in open_marks else set(selection.features) - selection.categorical
    )
    plain -= {i for row in sample for i, cell in enumerate(row) if not _FLOAT.fullmatch(cell)}

    def parse(data: bytes, numeric: set[int]) -> pl.DataFrame | None:
        # One column more than the header, for rows that end in a separator.
        schema = {str(i): pl.Float64 if i in numeric else pl.String for i in range(len(header) + 1)}
        with suppress(pl.exceptions.PolarsError):
            return pl.read_csv(
                data,
                has_header=False,
                separator=separator,
                skip_lines=skipped,
                schema=schema,
                missing_columns="insert",
                truncate_ragged_lines=False,
                raise_if_empty=False,
            )
        return None

    def parse_quickly(data: bytes) -> pl.DataFrame | None:
        cells = parse(data, plain)
        return parse(data, set()) if cells is None and plain else cells

    named = max(i for i, title in enumerate(header, 1) if title.strip())
    checked = _checked_rows(data, separator, skipped, named, len(header))
    loose = b'"' in data and f'{separator} "'.encode() in data
    cells = None if loose else parse_quickly(data)
    if cells is None:  # the slow parser takes loose quoting, and can say which line is wrong
        tidy = io.StringIO()
        csv.writer(tidy, delimiter=separator, lineterminator="\n").writerows(checked)
        cells = parse_quickly(b"\n" * skipped + tidy.getvalue().encode())
    elif _may_be_ragged(cells, named, data, separator):
        deque(checked, maxlen=0)
    if cells is None:
        raise InputError("It cannot be read as a table.")
    body = cells[:, : len(header)].lazy()
    return Sheet(header, body, skipped + 1, "line", open_marks=open_marks, notices=notices)


def _as_utf8(data: bytes, encoding: str | None) -> tuple[bytes, tuple[str, ...]]:
    if encoding:
        try:
            return data.decode(encoding).removeprefix("\ufeff").encode(), ()
        except (LookupError, UnicodeError):
            raise InputError(f"It cannot be read as {encoding!r}.", "Check `encoding`.") from None
    if data.isascii():
        return data, ()
    from charset_normalizer import from_bytes

    # Valid UTF-8 is UTF-8, however much like prose another reading looks.
    matches = from_bytes(data, cp_isolation=_ENCODINGS, threshold=math.inf)
    match = min(matches, key=lambda one: one.encoding != "utf_8", default=None)
    if match is None:
        raise InputError(
            "It is not text in an encoding that we know, nor Parquet or Excel by its name.",
            "Name the encoding with `encoding`.",
        )
    guessed = not match.encoding.startswith("utf")
    return str(match).encode(), (f"Read as {match.encoding}; `encoding` names another.",) * guessed


def _rows(data: bytes, separator: str, skipped: int = 0) -> Any:
    lines = io.TextIOWrapper(io.BytesIO(data), "utf-8", "replace", newline="\n")
    return csv.reader(islice(lines, skipped, None), delimiter=separator, skipinitialspace=True)


def _find_header(head: bytes, options: Options) -> tuple[str, list[str], int]:
    """The separator, the titles, and how many lines they and all above them take."""
    found, seen = [], []
    for separator in _SEPARATORS:
        reader = _rows(head, separator)
        with suppress(csv.Error):
            for row in islice(reader, HEADER_SEARCH_ROWS):
                seen.append(row)
                if is_header(row, options):
                    found.append((separator, row, reader.line_num))
    if not (guess := likeliest_header(seen)):
        raise InputError("It is empty.")
    # A title line may name the ID too, but has fewer cells than the header.
    return max(found, key=lambda it: sum(map(bool, it[1])), default=(",", guess, 0))


def _may_be_ragged(cells: pl.DataFrame, named: int, data: bytes, separator: str) -> bool:
    """The parser pads a short row with blanks, which would shift its cells unnoticed."""
    if cells[:, -1].str.strip_chars().str.len_bytes().sum():
        return True
    if not cells[:, named - 1].has_nulls():
        return False
    even = data.count(separator.encode()) == (len(cells) + 1) * (cells.width - 2)
    return not even


def _checked_rows(
    data: bytes, separator: str, skipped: int, named: int, titles: int
) -> Iterator[list[str]]:
    line = skipped
    try:
        # The added blank line comes out as a row only if every quotation was closed.
        for line, row in enumerate(_rows(data + b"\n\n", separator, skipped), skipped + 1):
            if (1 < len(row) < named and any(row)) or any(cell.strip() for cell in row[titles:]):
                raise InputError(
                    f"Line {line} has {len(row)} cells, and the header has {titles}.",
                    "Is a cell missing, or does one hold the separator without quotation marks?",
                )
            yield row[:titles]
        if not row:
            return
    except csv.Error:
        line += 1
    raise InputError(
        f"Line {line} opens a quotation that is not closed, or has a stray line break."
    )
