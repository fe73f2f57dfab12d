"""A table's cells as centred features, a few rows at a time."""

from collections.abc import Sequence

import numpy as np

from fedlda.encoding.columns import Column
from fedlda.encoding.features import Feature
from fedlda.maths.arrays import Floats, Indices
from fedlda.maths.cells import Rule, Rules


class Encoder:
    def __init__(self, columns: Sequence[Column], features: Sequence[Feature]) -> None:
        places = {column.name: place for place, column in enumerate(columns)}
        self._rules = Rules([_rule(i, places[f.column], f) for i, f in enumerate(features)])
        marks: dict[int, dict[str, int]] = {}
        for i, feature in enumerate(features):
            for category in feature.categories:
                marks.setdefault(places[feature.column], {})[category] = i
        # A column's table gives each category's feature. Its last entry is for unseen ones.
        self._lookups = {
            place: np.array([*(marked.get(it, np.nan) for it in columns[place].categories), np.nan])
            for place, marked in marks.items()
        }

    def __call__(self, cells: Floats, rows: Indices | None = None) -> Floats:
        """(rows, features), with each feature in one place. By default, of all the rows."""
        rows = np.arange(len(cells)) if rows is None else rows
        if self._lookups:
            cells, rows = cells.take(rows, axis=0), np.arange(len(rows))
        for place, lookup in self._lookups.items():
            cells[:, place] = lookup[np.nan_to_num(cells[:, place], nan=-1).astype(np.intp)]
        return self._rules.apply(cells, rows).T


def _rule(number: int, place: int, feature: Feature) -> Rule:
    centred = Rule(place, mean=feature.mean, residual=feature.residual)
    if feature.kind == "category":
        return centred._replace(low=0, high=0, level=number)
    if feature.marks_blanks:
        return centred._replace(low=0, high=0, blank=1 - feature.mean)
    low, high = feature.span or (-np.inf, np.inf)
    return centred._replace(low=low, high=high)
