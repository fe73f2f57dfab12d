"""Codes such as -9999 that stand for "unknown" among amounts, and would drown their signal."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import partial

import numpy as np

from fedlda.compute.executor import Executor, Held
from fedlda.encoding.columns import Column
from fedlda.maths.arrays import Floats

_SAMPLE_ROWS = 1024
_AT_EACH_END = 4  # different codes
_ABREAST = 64
_REPEATS = 3
_FEW_VALUES = 5
_FAR, _FAR_FROM_FEW = 5, 20  # the gap, in ranges of the other values
_FAR_BY_SIZE = 0.01  # and in their size, or 201812 would be far from 201901
_USUAL_CODE = re.compile(r"-?9{3,}(\.9+)?|-99|1900-01-01|1899-12-3[01]|1970-01-01|9999-\d\d-\d\d")


def find_placeholders(
    columns: Sequence[Column], cells: list[Held], executor: Executor
) -> list[str]:
    """A notice for each column where a value repeats far away from all the others."""
    step = -(-_SAMPLE_ROWS // len(cells))
    sample = np.vstack(list(executor.map(partial(_sample, step), cells)))
    # The sample holds each piece's extremes, so only a column that is odd in it can be odd at all.
    suspects = [
        place
        for place, column in enumerate(columns)
        if column.kind != "category" and _far_off(column, _distinct(sample[:, place])[0])
    ]
    counted = list(executor.map(partial(_count_ends, suspects), cells)) if suspects else []
    notices = []
    for at, place in enumerate(suspects):
        column, counts = columns[place], sum((piece[at] for piece in counted), Counter[float]())
        far = _far_off(column, np.array(sorted(counts)))
        if codes := {_spelled(column, v): counts[v] for v in far if counts[v] >= _REPEATS}:
            listed = " and ".join(f"{code} on {count:,} rows" for code, count in codes.items())
            options = " ".join(f"`missing` {f'{column.name}={code}'!r}" for code in codes)
            notices.append(
                f"Column {column.name!r} has {listed}, far from its other values. A code for "
                f'"unknown" that is taken as an amount hides what the column says. If so, pass '
                f"{options}."
            )
    return notices


def _sample(rows: int, cells: Floats) -> Floats:
    if len(cells) <= rows:
        return cells
    spread = cells[:: len(cells) // rows]
    # NumPy reduces long rows much faster than short ones, so many are laid side by side.
    whole, width = len(cells) - len(cells) % _ABREAST, cells.shape[1]
    wide = cells[:whole].reshape(whole // _ABREAST, _ABREAST * width)
    ends = [end.reduce(wide, initial=np.nan).reshape(_ABREAST, width) for end in (np.fmin, np.fmax)]
    rest = np.vstack([*ends, cells[whole:]])
    return np.vstack([spread, np.fmin.reduce(rest), np.fmax.reduce(rest)])


def _distinct(values: Floats) -> tuple[Floats, Floats]:
    return np.unique(values[~np.isnan(values)], return_counts=True)  # type: ignore[return-value]


def _count_ends(places: list[int], cells: Floats) -> list[Counter[float]]:
    """The rows that hold each of a column's few lowest and highest values."""
    found, keep = [], 2 * _AT_EACH_END + _FEW_VALUES
    for place in places:
        values, counts = _distinct(cells[:, place])
        ends = np.r_[:keep, -keep:0] if len(values) > 2 * keep else slice(None)
        found.append(Counter(dict(zip(values[ends].tolist(), counts[ends].tolist(), strict=True))))
    return found


def _far_off(column: Column, ascending: Floats) -> list[float]:
    """Of these different values, those at the ends that stand apart from the rest."""
    values: list[float] = ascending.tolist()
    far: set[float] = set()
    for low in range(_AT_EACH_END + 1):
        for high in range(min(_AT_EACH_END + 1, len(values) - low - 1)):
            first, last = low, len(values) - 1 - high
            factor = _FAR_FROM_FEW if last - first < _FEW_VALUES else _FAR
            gap = max(factor * (values[last] - values[first]), _FAR_BY_SIZE * abs(values[first]))
            below = not low or values[first] - values[first - 1] > gap
            above = not high or values[last + 1] - values[last] > gap
            if below and above and last - first >= low + high - 1:
                far.update(values[:first], values[last + 1 :])
    # What looks like a code need only stand a little apart: a usual one, or the few below zero.
    negative = [value for value in values[: _AT_EACH_END + 1] if value < 0]
    whole = len(negative) <= _AT_EACH_END and all(value.is_integer() for value in negative)
    for inward, codes in ((values, whole * len(negative)), (values[::-1], 0)):
        codes = codes or any(_USUAL_CODE.fullmatch(_spelled(column, it)) for it in inward[:1])
        steps = np.abs(np.diff(inward[codes - 1 : codes + _FEW_VALUES]))
        if codes and len(steps) == _FEW_VALUES and steps[0] > 2 * np.median(steps[1:]):
            far.update(inward[:codes])
    return sorted(far)


def _spelled(column: Column, value: float) -> str:
    """As `missing` takes it."""
    if column.kind == "date":
        return str(np.datetime64(int(np.floor(value)), "D"))
    return f"{value:.15g}"
