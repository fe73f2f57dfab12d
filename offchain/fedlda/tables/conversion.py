"""A surveyed piece's cells as numbers, once `inference` has decided what each column holds."""

import numpy as np
import polars as pl

from fedlda.encoding.columns import Column
from fedlda.maths.arrays import Floats
from fedlda.tables import categories, dates
from fedlda.tables.numbers import read_numbers
from fedlda.tables.survey import COMPACT_DATES, Readings, Surveyed


def convert(plan: dict[int, Column], piece: Surveyed) -> Floats:
    """Dates become days, and categories become codes."""
    cells = piece.cells
    plain = all(c.kind == "number" and not c.notation.missing for c in plan.values())
    if plain and len(plan) == cells.shape[1] and not piece.texts:
        return cells
    cells = cells.take(np.array(list(plan), np.intp), axis=1)
    for i, (place, column) in enumerate(plan.items()):
        if column.kind == "category":
            cells[:, i] = categories.encode(column, piece.text(place))
        else:
            cells[:, i] = amounts(column, cells[:, i], piece.readings.get(place, {}))
    return cells


def amounts(column: Column, typed: Floats, readings: Readings) -> Floats:
    """A column of numbers or dates, from its typed values or the readings of its text."""
    reading = column.notation.reading
    if column.kind == "date":
        numbers = readings.get("point", typed)
        compact = numbers >= COMPACT_DATES[0]  # such as 20240131, and far too large for days
        values = readings.get(reading or "dmy", typed)
        if compact.any():
            values = np.where(compact, dates.from_compact(numbers), values)
    else:
        values = readings.get(reading or "point", typed)
    if not column.notation.missing:
        return values
    rounded = np.floor(values) if column.kind == "date" else values
    return np.where(np.isin(rounded, declared_blank(column)), np.nan, values)


def declared_blank(column: Column) -> Floats:
    """The numbers or whole days that `missing` stands for, however the file spells them."""
    declared, reading = pl.Series(column.notation.missing, dtype=pl.String), column.notation.reading
    numbers = read_numbers(declared)
    if column.kind == "date":
        written = dates.read_dates(declared)[reading or "dmy"].to_numpy()
        days: Floats = np.floor(np.r_[written, dates.from_compact(numbers["point"].to_numpy())])
        return days
    return numbers[reading or "point"].fill_null(numbers["point"]).to_numpy()
