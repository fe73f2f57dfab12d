"""From a table's columns to the centred numbers that LDA works on.

`cells` is (rows, columns): numbers, days, or a category's place in its column's list. NaN is a
blank number or an unseen category; either counts as the training mean.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import msgspec
import numpy as np

from fedlda.encoding.columns import Column, Kind, Notation
from fedlda.errors import counted
from fedlda.maths.arrays import Floats, Indices

FEW_ROWS = 5  # the weight of a column that marks fewer people tells their labels
_CHUNK_ROWS = 2048


class Feature(msgspec.Struct, frozen=True, omit_defaults=True):
    """A numeric column, or the 0/1 mark of one or more categories of a text column."""

    column: str
    kind: Kind
    mean: float
    categories: tuple[str, ...] = ()
    notation: Notation = Notation()
    residual: float = 0.0  # what the mean lacks, where one float cannot hold it
    scale: float = 1.0  # the standard deviation
    weights: tuple[float, ...] = ()  # per unit of the column, for each component
    weights_alone: tuple[float, ...] = ()  # the initiator's, in LDA on its own columns

    @property
    def name(self) -> str:
        if self.kind != "category":
            return self.column
        more = f" and {len(self.categories) - 1} more" if self.categories[1:] else ""
        return f"{self.column} = {self.categories[0] or '(blank)'}{more}"


class Encoder:
    def __init__(self, columns: Sequence[Column], features: Sequence[Feature]) -> None:
        places = {column.name: place for place, column in enumerate(columns)}
        numeric = [i for i, feature in enumerate(features) if feature.kind != "category"]
        self._targets = np.array(numeric, np.intp)
        self._sources = np.array([places[features[i].column] for i in numeric], np.intp)
        self._plain = len(numeric) == len(features) == len(columns) and np.array_equal(
            self._sources, self._targets
        )
        self._means = np.array([feature.mean for feature in features])
        self._residuals = np.array([feature.residual for feature in features])
        marks: dict[int, dict[str, int]] = {}
        for i, feature in enumerate(features):
            for category in feature.categories:
                marks.setdefault(places[feature.column], {})[category] = i
        # A column's table gives each category's feature. Its last entry, -1, is for unseen ones.
        self._lookups = {
            place: np.array([*(marked.get(name, -1) for name in columns[place].categories), -1])
            for place, marked in marks.items()
        }

    def __call__(self, cells: Floats) -> Floats:
        if self._plain:
            centred: Floats = cells - self._means
        else:
            centred = np.zeros((len(cells), len(self._means)))
            centred[:, self._targets] = cells[:, self._sources]
            for place, lookup in self._lookups.items():
                marked = lookup[np.nan_to_num(cells[:, place], nan=-1).astype(np.intp)]
                seen = marked >= 0
                centred[seen, marked[seen]] = 1
                if not seen.all():
                    centred[np.ix_(~seen, lookup[lookup >= 0])] = np.nan
            centred -= self._means
        if (blank := np.isnan(centred)).any():
            centred[blank] = 0
        if self._residuals.any():
            centred -= self._residuals
        return centred


def chunks(cells: Floats, rows: Indices) -> Iterator[tuple[slice, Floats]]:
    for start in range(0, len(rows), _CHUNK_ROWS):
        chunk = slice(start, start + _CHUNK_ROWS)
        yield chunk, cells.take(rows[chunk], axis=0)


@dataclass(frozen=True, repr=False)
class Tally:
    sums: Floats
    present: Indices
    counts: list[Counter[float] | None]  # of each value; None once a numeric column has many


def tally(columns: Sequence[Column], cells: Floats, rows: Indices) -> Tally:
    sums, present = np.zeros(len(columns)), np.full(len(columns), len(rows))
    for _, chunk in chunks(cells, rows):
        added = np.ones(len(chunk)) @ chunk
        if np.isnan(added).any():
            blank = np.isnan(chunk)
            present -= blank.sum(axis=0)
            added = np.ones(len(chunk)) @ np.where(blank, 0, chunk)
        sums += added
    # Most numeric columns show that they are varied within a few rows.
    head = np.sort(cells[rows[:256]], axis=0)
    varied = np.sum(head[1:] > head[:-1], axis=0) >= FEW_ROWS
    counts: list[Counter[float] | None] = []
    for place, column in enumerate(columns):
        few = None
        if column.kind == "category" or not varied[place]:
            values = cells[:, place].take(rows)
            distinct, times = np.unique(values[~np.isnan(values)], return_counts=True)
            if column.kind == "category" or len(distinct) <= FEW_ROWS:
                few = Counter(dict(zip(distinct.tolist(), times.tolist(), strict=True)))
        counts.append(few)
    return Tally(sums, present, counts)


def choose_features(
    columns: Sequence[Column], tallies: Iterable[Tally], rows: int, guarded: bool
) -> tuple[list[Feature], list[str]]:
    """The features that the aligned rows call for, and a notice of each thing done to the input."""
    pieces = list(tallies)
    features: list[Feature] = []
    notices: list[str] = []
    for place, column in enumerate(columns):
        each = [piece.counts[place] for piece in pieces]
        counts = None if None in each else sum(filter(None, each), Counter[float]())
        present = int(sum(piece.present[place] for piece in pieces))
        if counts is not None and len(counts) < 2:
            said = "is left out: it is " + ("constant" if counts else "blank")
        elif counts is not None and column.kind == "category":
            groups, said = _pool(counts, FEW_ROWS if guarded else 1)
            for codes in groups:
                names = tuple(column.categories[int(code)] for code in codes)
                share = sum(counts[code] for code in codes) / rows
                features.append(Feature(column.name, column.kind, share, names))
        elif counts is not None and guarded and present - max(counts.values()) < FEW_ROWS:
            said = f"is left out: fewer than {FEW_ROWS} rows differ, which would single them out"
        else:
            mean = float(sum(piece.sums[place] for piece in pieces)) / present
            features.append(Feature(column.name, column.kind, mean, notation=column.notation))
            said = (
                f"has {counted(rows - present, 'blank')}, filled with its mean"
                if present < rows
                else ""
            )
        if said:
            notices.append(f"Column {column.name!r} {said}.")
    return features, notices


def _pool(counts: Counter[float], least: int) -> tuple[list[list[float]], str]:
    groups = [[code] for code in sorted(counts) if counts[code] >= least]
    rare = [code for code in sorted(counts) if counts[code] < least]
    said = f"has {counted(len(rare), 'category')} with fewer than {least} rows, "
    if not rare:
        return groups, ""
    if groups and sum(counts[code] for code in rare) < least:
        max(groups, key=lambda group: counts[group[0]]).extend(rare)
        said += "joined to its commonest"
    else:
        groups.append(rare)
        said += "pooled into one"
    return (groups, said) if len(groups) > 1 else ([], "is left out: its categories are too rare")
