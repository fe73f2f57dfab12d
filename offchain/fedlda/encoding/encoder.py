"""A table's cells as centred features, a few rows at a time."""

from collections.abc import Sequence

import numpy as np

from fedlda.encoding.columns import Column
from fedlda.encoding.features import Feature
from fedlda.maths.arrays import Floats, Indices
from fedlda.maths.cells import columns_of


class Encoder:
    """Each step works on all the features at once, so one row costs a few calls at any width."""

    def __init__(self, columns: Sequence[Column], features: Sequence[Feature]) -> None:
        place_of = {column.name: place for place, column in enumerate(columns)}
        places = [place_of[feature.column] for feature in features]
        as_they_are = places == list(range(len(columns)))
        self._places = slice(None) if as_they_are else np.array(places, np.intp)
        self._means = _column([feature.mean for feature in features])
        self._residuals = _column([feature.residual for feature in features])
        self._blanks = _column([1 - f.mean if f.marks_blanks else 0 for f in features])
        spans = [(0, 0) if f.marks_blanks else f.span or (-np.inf, np.inf) for f in features]
        self._lows, self._highs = np.hsplit(np.array(spans, float).reshape(-1, 2), 2)
        self._clips = bool(np.isfinite(self._lows).any())

        # One table gives the feature of each category of each column, after one for unseen ones.
        marked = {(f.column, name): i for i, f in enumerate(features) for name in f.categories}
        coded = sorted({place_of[column] for column, _ in marked})
        tables = [
            [np.nan, *(marked.get((column.name, name), np.nan) for name in column.categories)]
            for column in (columns[place] for place in coded)
        ]
        self._coded, self._marks = np.array(coded, np.intp), np.array(sorted({*marked.values()}))
        self._lookup = np.concatenate([[], *tables])
        self._unseen = _column(np.cumsum([0, *map(len, tables)])[:-1].tolist())

    def __call__(self, cells: Floats, rows: Indices | None = None) -> Floats:
        """(rows, features), with each feature in one place. By default, of all the rows."""
        block = columns_of(cells, np.arange(len(cells)) if rows is None else rows)
        if len(self._coded):
            entries = np.fmax(block[self._coded] + 1, 0) + self._unseen
            block[self._coded] = self._lookup.take(entries.astype(np.intp))
        blank = np.isnan(block)
        block = block[self._places]
        if len(self._marks):
            block[self._marks] = block[self._marks] == self._marks[:, None]
        if self._clips:
            np.minimum(np.maximum(block, self._lows, out=block), self._highs, out=block)
        block -= self._means
        if blank.any():
            np.copyto(block, self._blanks, where=blank[self._places])
        if self._residuals.any():
            block -= self._residuals
        return block.T


def _column(values: Sequence[float]) -> Floats:
    return np.array(values, float)[:, None]
