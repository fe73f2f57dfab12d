"""The second look at a piece: its text and dates as numbers."""

import numpy as np
import polars as pl

from fedlda.limits import MAX_CATEGORIES
from fedlda.maths.arrays import Floats
from fedlda.protocol.features import Column
from fedlda.tables import dates, text
from fedlda.tables.scanning import Scanned
from fedlda.tables.survey import Verdict


def _category_text(piece: Scanned, place: int) -> pl.Series:
    texts = piece.texts.get(place)
    if texts is None:  # another piece showed that these numbers are codes
        texts = text.as_text(pl.Series(piece.cells[:, place]))
    return texts.str.strip_chars().fill_null("")


def spellings_of(places: list[int], piece: Scanned) -> list[tuple[list[str], int, int]]:
    """For each text column: its values, up to the limit; how many differ; how many are filled."""
    found = []
    for place in places:
        texts = _category_text(piece, place)
        distinct = texts.unique(maintain_order=True)
        filled = int((texts != "").sum())
        found.append(
            (distinct.head(MAX_CATEGORIES + 1).to_list(), int((distinct != "").sum()), filled)
        )
    return found


def settle(plan: dict[int, tuple[Column, Verdict]], piece: Scanned) -> Floats:
    """Fill in the text columns, now that the whole table has shown what they are."""
    cells = piece.cells
    if list(plan) != list(range(cells.shape[1])) or any(
        place in piece.texts or column.kind != "number" for place, (column, _) in plan.items()
    ):
        cells = cells.take(list(plan), axis=1)
    for i, (place, (column, verdict)) in enumerate(plan.items()):
        readings = piece.readings.get(place, {})
        if column.kind == "category":
            texts = _category_text(piece, place)
            distinct = texts.unique()
            known = text.canonical(pl.Series(column.categories, dtype=pl.String))
            codes = text.canonical(distinct).replace_strict(
                known, pl.Series(range(len(known)), dtype=pl.Float64), default=None
            )
            cells[:, i] = texts.replace_strict(distinct, codes, return_dtype=pl.Float64).to_numpy()
        elif column.kind == "date":
            numbers = readings.get("point", cells[:, i])
            days = readings.get(verdict.reading or "dmy", cells[:, i])
            cells[:, i] = np.where(numbers > 1e7, dates.from_compact(numbers), days)
        elif verdict.reading in readings:
            cells[:, i] = readings[verdict.reading]
    return cells
