"""Lines of a table that describe nobody: a repeated header, a total, a note under the table."""

import math
import re
from collections.abc import Sequence

import polars as pl

from fedlda.tables.options import fold
from fedlda.tables.text import all_digits

_TOTAL = (
    r"(?i)^\s*((.* )?(grand ?|sub-? ?)?(totals?( \pL+)?|totale|totaal"
    r"|sum|summe|gesamt|average|итого)"
    r"|[总總合小]\s*[计計]|.*汇总)\s*[:：]?\s*$"
)
_NOTE_ROWS = 10
_LEAST_SUMMED = 10  # in fewer rows, a cell may equal the sum by chance


def non_rows(cells: pl.DataFrame, titles: Sequence[str], ids: pl.Series) -> dict[str, list[int]]:
    """The rows of each kind that has any. `ids` is the first column of `cells`, as text."""
    filled = ids.is_not_null().arg_true()
    if len(filled) < 2:
        return {}
    last = filled[-1]
    found = {"total": [last] if _is_sum(cells, ids, last) else []}
    if not all_digits(ids):
        # Where the IDs are names, a customer may be called Total.
        if 2 * ids.str.contains("[0-9]").sum() > len(filled):
            found["total"] = sorted({*found["total"], *ids.str.contains(_TOTAL).arg_true()})
        notes = _notes(cells, ids, filled)
        found["note"] = [row for row in notes if row not in found["total"]]
        found["repeated header"] = _headers(cells, titles, ids)
    return {kind: rows for kind, rows in found.items() if rows}


def _headers(cells: pl.DataFrame, titles: Sequence[str], ids: pl.Series) -> list[int]:
    def is_title(cell: object, title: str) -> bool:
        return fold(str(cell or "")).strip('\ufeff"') == fold(title)

    # Each of the files that were joined end to end may start with a byte order mark.
    named = ids.str.contains(f'(?i)^[\ufeff" ]*{pl.escape_regex(titles[0].strip())}[" ]*$')
    return [
        row
        for row in named.arg_true()
        if 2 * sum(map(is_title, cells.row(row), titles, strict=False)) > len(titles)
    ]


def _is_sum(cells: pl.DataFrame, ids: pl.Series, last: int) -> bool:
    """Is the last row unlike the others, and does it hold the sum of a column above it?"""
    unlike = not re.search("[0-9]", ids[last]) and ids.head(last).str.contains("[0-9]").all()
    titled = any(
        column.slice(last, 1).str.contains(_TOTAL).any() and (column == column[last]).sum() == 1
        for column in cells.select(pl.selectors.string())
    )
    if last < _LEAST_SUMMED or not (unlike or titled):
        return False
    for column in cells[:, 1:]:
        if column.dtype == pl.String or column.dtype.is_numeric():
            numbers = column.cast(pl.Float64, strict=False)
            above, total = numbers.head(last).fill_nan(None), numbers[last]
            if total and (above != 0).sum() > 2 and math.isclose(above.sum(), total, rel_tol=1e-4):
                return True
    return False


def _notes(cells: pl.DataFrame, ids: pl.Series, filled: pl.Series) -> list[int]:
    """Sentences at the end, with nothing beside them, in a column whose IDs have no spaces."""
    spaced = ids.str.contains(r"\S \S").arg_true()
    at_the_end = len(spaced) <= _NOTE_ROWS and spaced.equals(filled.tail(len(spaced)))
    if not at_the_end or len(spaced) == len(filled) or cells.width == 1:
        return []
    return [row for row in spaced if all(column[row] is None for column in cells[:, 1:])]
