"""A surveyed piece's cells as numbers, once `inference` has decided what each column holds."""

from typing import Any

import numpy as np
import polars as pl

from fedlda.encoding.columns import Column
from fedlda.maths.arrays import Floats
from fedlda.tables import categories, dates
from fedlda.tables.numbers import read_numbers
from fedlda.tables.survey import COMPACT_DATES, Surveyed


def convert(plan: dict[int, Column], piece: Surveyed) -> Floats:
    """Dates become days, and categories become codes."""
    cells = piece.cells
    plain = all(c.kind == "number" and not c.notation.missing for c in plan.values())
    if plain and len(plan) == cells.shape[1] and not piece.texts:
        return cells
    cells = cells.take(np.array(list(plan), np.intp), axis=1)
    for i, (place, column) in enumerate(plan.items()):
        readings, reading = piece.readings.get(place, {}), column.notation.reading
        if column.kind == "category":
            cells[:, i] = categories.encode(column, piece.text(place))
            continue
        if column.kind == "date":
            numbers = readings.get("point", cells[:, i])
            days = readings.get(reading or "dmy", cells[:, i])
            compact = numbers >= COMPACT_DATES[0]  # such as 20240131, and far too large for days
            cells[:, i] = np.where(compact, dates.from_compact(numbers), days)
        elif readings:
            cells[:, i] = readings[reading or "point"]
        if column.notation.missing:
            cells[_is_declared(column, cells[:, i]), i] = np.nan
    return cells


def _is_declared(column: Column, values: Floats) -> Any:
    """Which values are declared missing, however the file spells them."""
    declared, reading = pl.Series(column.notation.missing), column.notation.reading
    numbers = read_numbers(declared)
    if column.kind == "date":
        written = dates.read_dates(declared)[reading or "dmy"].to_numpy()
        days = np.r_[written, dates.from_compact(numbers["point"].to_numpy())]
        return np.isin(np.floor(values), np.floor(days))
    own = numbers[reading or "point"].fill_null(numbers["point"])
    return np.isin(values, own.to_numpy())
