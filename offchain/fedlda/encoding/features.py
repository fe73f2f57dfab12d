"""From a table's columns to the centred numbers that LDA works on.

`cells` is (rows, columns): numbers, days, or a category's place in its column's list. NaN is a
blank number or an unseen category; either counts as the training mean.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import msgspec
import numpy as np

from fedlda.encoding.columns import Column, Kind, Notation
from fedlda.encoding.curves import SAMPLE_ROWS, choose_knots
from fedlda.encoding.sampling import Sample, sorted_values, take_sample
from fedlda.errors import counted
from fedlda.maths.arrays import Floats, Indices
from fedlda.maths.cells import chunks

FEW_ROWS = 5  # the weight of a column that marks fewer people tells their labels
PROFILE_ROWS = 8192  # the sample that describes a column, for telling drift later


class Feature(msgspec.Struct, frozen=True, omit_defaults=True):
    """A numeric column, one piece of its curve, or a 0/1 mark of its blanks or of categories."""

    column: str
    kind: Kind
    mean: float
    categories: tuple[str, ...] = ()
    notation: Notation = Notation()
    residual: float = 0.0  # what the mean lacks, where one float cannot hold it
    scale: float = 1.0  # the standard deviation
    weights: tuple[float, ...] = ()  # per unit of the column, for each component
    span: tuple[float, float] | None = None  # a curve's piece is the column, clipped to this
    marks_blanks: bool = False

    def __post_init__(self) -> None:
        if self.span and not self.span[0] < self.span[1]:
            raise ValueError("a span must run from low to high")

    @property
    def name(self) -> str:
        if self.marks_blanks:
            return f"{self.column} = (blank)"
        if self.span:
            return f"{self.column} from {' to '.join(_spelled(self.span, self.kind))}"
        if self.kind != "category":
            return self.column
        more = f" and {len(self.categories) - 1} more" if self.categories[1:] else ""
        return f"{self.column} = {self.categories[0] or '(blank)'}{more}"


def _spelled(span: tuple[float, float], kind: Kind) -> list[str]:
    """Both ends, as briefly as tells them apart."""
    if kind == "date":
        moments = (np.array(span) * 86_400).round().astype("datetime64[s]")
        return list(
            map(str, np.datetime_as_string(moments, "D" if span[1] - span[0] >= 1 else "s"))
        )
    decimals = max(0, 2 - int(np.floor(np.log10(span[1] - span[0]))))
    return [f"{round(end, decimals) + 0:.15g}" for end in span]


@dataclass(frozen=True, repr=False)
class Tally:
    sums: Floats
    present: Indices
    counts: list[Counter[float] | None]  # of each value; None once a numeric column has many
    sample: Sample


def tally(
    columns: Sequence[Column], cells: Floats, rows: Indices, curves: bool = False, total: int = 0
) -> Tally:
    """Of one piece. Given the `total` rows of all pieces, it keeps only its share of the sample."""
    sums, present = np.zeros(len(columns)), np.full(len(columns), len(rows))
    for _, few_rows in chunks(rows):
        block, ones = cells.take(few_rows, axis=0).T, np.ones(len(few_rows))
        added = block @ ones
        if np.isnan(added).any():
            blank = np.isnan(block)
            present -= np.count_nonzero(blank, axis=1)
            added = np.where(blank, 0, block) @ ones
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
    sample = take_sample(cells, rows, SAMPLE_ROWS if curves else PROFILE_ROWS, total)
    return Tally(sums, present, counts, sample)


def choose_features(
    columns: Sequence[Column],
    tallies: Iterable[Tally],
    rows: int,
    guarded: bool,
    curves: bool = False,
) -> tuple[list[Feature], list[str]]:
    """The features that the aligned rows call for, and a notice of each thing done to the input."""
    pieces, least = list(tallies), FEW_ROWS if guarded else 1
    features: list[Feature] = []
    notices: list[str] = []
    for place, column in enumerate(columns):
        chosen, said = _straight(column, place, pieces, rows, least)
        if curves and column.kind != "category":
            chosen = _curve(column, place, pieces) or chosen
            blanks = rows - present_in(pieces, place)
            if min(blanks, rows - blanks) >= least:
                chosen.append(_feature(column, blanks / rows, marks_blanks=True))
                said = f"has {counted(blanks, 'blank')}, given a weight of their own"
        features += chosen
        if said:
            notices.append(f"Column {column.name!r} {said}.")
    return features, notices


def counts_in(pieces: Sequence[Tally], place: int) -> Counter[float] | None:
    each = [piece.counts[place] for piece in pieces]
    return None if None in each else sum(filter(None, each), Counter[float]())


def present_in(pieces: Sequence[Tally], place: int) -> int:
    return int(sum(piece.present[place] for piece in pieces))


def _feature(column: Column, mean: float, **more: Any) -> Feature:
    return Feature(column.name, column.kind, mean, notation=column.notation, **more)


def _straight(
    column: Column, place: int, pieces: Sequence[Tally], rows: int, least: int
) -> tuple[list[Feature], str]:
    """A column's features without a curve, and what was done to it."""
    counts, present = counts_in(pieces, place), present_in(pieces, place)
    if counts is not None and len(counts) < 2:
        return [], "is left out: it is " + ("constant" if counts else "blank")
    if counts is not None and column.kind == "category":
        groups, said = _pool(counts, least)
        return [
            _feature(
                column,
                sum(counts[code] for code in codes) / rows,
                categories=tuple(column.categories[int(code)] for code in codes),
            )
            for codes in groups
        ], said
    if counts is not None and present - max(counts.values()) < least:
        return [], f"is left out: fewer than {least} rows differ, which would single them out"
    mean = float(sum(piece.sums[place] for piece in pieces)) / present
    said = f"has {counted(rows - present, 'blank')}, filled with its mean" if present < rows else ""
    return [_feature(column, mean)], said


def _curve(column: Column, place: int, pieces: Sequence[Tally]) -> list[Feature]:
    """A piece's mean is that of the sample. `residual` makes up the difference."""
    values = sorted_values([piece.sample for piece in pieces], place, SAMPLE_ROWS)
    knots = choose_knots(values, present_in(pieces, place), FEW_ROWS)
    return [_feature(column, float(values.clip(*s).mean()), span=s) for s in pairwise(knots)]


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
