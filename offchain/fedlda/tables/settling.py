"""The second look at a piece: its text and dates as numbers."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from fedlda.encoding.columns import Column
from fedlda.limits import MAX_CATEGORIES
from fedlda.maths.arrays import Floats
from fedlda.tables import dates, text
from fedlda.tables.scanning import Scanned

_SAME_TRUTH = {"1": "true", "0": "false", "true": "1", "false": "0"}
_COMPACT = 1e7  # a number past this in a column of dates is one such as 20240131, not days


@dataclass(frozen=True, repr=False)
class Spellings:
    values: list[str]  # up to just past the limit
    different: int
    filled: int


def _category_text(piece: Scanned, place: int) -> pl.Series:
    texts = piece.texts.get(place)
    if texts is None:  # another piece showed that these numbers are codes
        texts = text.as_text(pl.Series(piece.cells[:, place]))
    return texts.str.strip_chars().fill_null("")


def spellings_of(places: list[int], piece: Scanned) -> list[Spellings]:
    found = []
    for place in places:
        texts = _category_text(piece, place)
        distinct = texts.unique(maintain_order=True)
        values = distinct.head(MAX_CATEGORIES + 1).to_list()
        found.append(Spellings(values, int((distinct != "").sum()), int((texts != "").sum())))
    return found


def codes_of(column: Column, values: pl.Series) -> pl.Series:
    """Each value's place among the column's categories, or null."""
    known = text.canonical(pl.Series(column.categories, dtype=pl.String))
    codes = {key: float(code) for code, key in enumerate(known)}
    codes = {new: codes[old] for new, old in _SAME_TRUTH.items() if old in codes} | codes
    return text.canonical(values).replace_strict(codes, default=None, return_dtype=pl.Float64)


def settle(plan: dict[int, Column], piece: Scanned) -> Floats:
    """Fill in the text columns, now that the whole table has shown what they are."""
    cells = piece.cells
    if (
        len(plan) == cells.shape[1]
        and not piece.texts
        and {c.kind for c in plan.values()} <= {"number"}
    ):
        return cells
    cells = cells.take(np.array(list(plan), np.intp), axis=1)
    for i, (place, column) in enumerate(plan.items()):
        readings, reading = piece.readings.get(place, {}), column.notation.reading
        if column.kind == "category":
            texts = _category_text(piece, place)
            distinct = texts.unique()
            codes = codes_of(column, distinct)
            cells[:, i] = texts.replace_strict(distinct, codes, return_dtype=pl.Float64).to_numpy()
        elif column.kind == "date":
            numbers = readings.get("point", cells[:, i])
            days = readings.get(reading or "dmy", cells[:, i])
            cells[:, i] = np.where(numbers > _COMPACT, dates.from_compact(numbers), days)
        elif readings:
            cells[:, i] = readings[reading or "point"]
    return cells
