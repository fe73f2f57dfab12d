"""What every kind of file is read into, and how a message points at a cell of it."""

from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from fedlda.tables.options import Options, fold

HEADER_SEARCH_ROWS = 50


@dataclass(frozen=True)
class Sheet:
    header: list[str]
    cells: pl.LazyFrame  # one column for each title, named by its place
    first_line: int
    unit: str = "row"  # what the user's editor calls one
    extra_lines: pl.Series | None = None  # the line breaks inside each row's cells
    typed: bool = False  # the file declares its types, and holds no spreadsheet's escapes
    plain_numbers: bool = False  # nothing suggests that a point marks thousands
    # In this kind of file, 1,234 or 1.234 with no other evidence could be either number.
    open_marks: str = ""
    notices: tuple[str, ...] = ()

    def line_numbers(self, rows: int) -> pl.Series:
        numbers = pl.int_range(rows, dtype=pl.UInt32, eager=True) + self.first_line
        if self.extra_lines is None:
            return numbers
        return numbers + self.extra_lines.cum_sum() - self.extra_lines


@dataclass(frozen=True)
class Cell:
    origin: str
    place: str
    text: str

    def __str__(self) -> str:
        # Enough to find the cell, and too little to be a row.
        return repr(self.text[:24]) + (self.place and f" on {self.place}")


@dataclass(frozen=True)
class Lines:
    origin: str
    unit: str
    numbers: pl.Series

    def place(self, row: int) -> str:
        return f"{self.unit} {self.numbers[row]}"

    def cell(self, cells: pl.Series, row: int) -> Cell:
        return Cell(self.origin, self.place(row), str(cells[row]))

    def filter(self, keep: pl.Series) -> Lines:
        return Lines(self.origin, self.unit, self.numbers.filter(keep))


def is_header(row: Sequence[str], options: Options) -> bool:
    """The header is the first row that names the IDs. Whatever stands above it is a title."""
    titles = {fold(title).lstrip("'") for title in row}
    return any(titles) and all(fold(name).lstrip("'") in titles for name in options.ids)


def width_of(row: Sequence[str]) -> int:
    """The filled cells. The first always counts, since pandas and R leave its title blank."""
    return 1 + sum(map(bool, row[1:])) if any(row) else 0


def likeliest_header(rows: Sequence[Sequence[str]]) -> list[str]:
    """For the message, when no row names the IDs: the first row that is wide enough."""
    widest = max(map(width_of, rows), default=0)
    return list(next((row for row in rows if 3 * width_of(row) > 2 * widest), []))
