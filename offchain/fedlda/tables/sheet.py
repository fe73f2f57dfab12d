"""What every kind of file is read into."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import polars as pl

from fedlda.tables.options import Options, fold

HEADER_SEARCH_ROWS = 50


@dataclass(frozen=True)
class Sheet:
    header: list[str]
    cells: pl.LazyFrame  # one column for each title, in order
    first_line: int
    unit: str = "row"  # what the user's editor calls one
    typed: bool = False  # the file declares its types, and holds no spreadsheet's escapes
    # In this kind of file, 1,234 or 1.234 with no other evidence could be either number.
    open_marks: str = ""
    notices: tuple[str, ...] = ()


def is_header(row: Sequence[str], options: Options) -> bool:
    """The header is the first row that names the IDs. Whatever stands above it is a title."""
    titles = {fold(title).lstrip("'") for title in row}
    return all(fold(name).lstrip("'") in titles for name in options.ids)


def likeliest_header(rows: Iterable[Sequence[str]]) -> list[str]:
    """For the message, when no row names the IDs."""
    return list(max(rows, key=lambda row: sum(map(bool, row)), default=[]))
