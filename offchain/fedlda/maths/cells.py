"""Chosen rows of a table's cells: gathered from its pieces, or encoded as a block of features."""

from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from fedlda.maths import kernels
from fedlda.maths.arrays import Floats, Indices, address, plain

_CHUNK_ROWS = 2000  # with a power of two, a block's columns would push each other out of the cache


class Rule(NamedTuple):
    """A feature is the cell at `place`, clipped to `low` and `high`, less `mean` and `residual`."""

    place: int
    low: float = -np.inf
    high: float = np.inf
    level: float = np.nan  # a cell that equals this counts as 1
    mean: float = 0.0
    blank: float = 0.0  # for a cell that is NaN, in place of its value less `mean`
    residual: float = 0.0


class Rules:
    def __init__(self, rules: Sequence[Rule]) -> None:
        self._table = np.array(list(rules), "i8," + "f8," * (len(Rule._fields) - 1))
        self._last_place = max((rule.place for rule in rules), default=-1)

    def apply(self, cells: Floats, rows: Indices) -> Floats:
        """A block, which is (features, rows)."""
        cells = plain(cells, np.float64)
        if self._last_place >= cells.shape[1]:
            raise IndexError("a rule names a column that the cells lack")
        padding = np.zeros(-len(rows) % kernels.RUN, rows.dtype)
        starts = _starts([cells], np.concatenate([rows, padding]))
        out = np.empty((len(self._table), len(starts)), np.float64)
        given = address(starts), len(starts), cells.shape[1], address(self._table), len(out)
        kernels.encode(*given, address(out))
        return out[:, : len(rows)]


def by_rows(columns: Sequence[Floats], rows: int) -> Floats:
    """As `np.column_stack`. Rows are gathered in a random order later, so each is in one place."""
    columns = [plain(column, np.float64) for column in columns]
    if any(column.shape != (rows,) for column in columns):
        raise ValueError("columns differ in rows")
    starts, out = np.array(list(map(address, columns)), np.int64), np.empty((rows, len(columns)))
    kernels.interleave(address(starts), len(columns), rows, address(out))
    return out


def gather(pieces: Sequence[Floats], rows: Indices) -> Floats:
    """As `np.vstack(pieces)[rows]`, but it copies only those rows."""
    pieces = [plain(piece, np.float64) for piece in pieces]
    starts, out = _starts(pieces, rows), np.empty((len(rows), pieces[0].shape[1]))
    kernels.copy_rows(address(starts), *out.shape, address(out))
    return out


def _starts(pieces: Sequence[Floats], rows: Indices) -> Indices:
    """The address of each of these rows of the stacked pieces."""
    (width,) = {piece.shape[1] for piece in pieces}
    firsts = np.cumsum([0, *map(len, pieces)])
    if len(rows) and not 0 <= rows.min() <= rows.max() < firsts[-1]:
        raise IndexError("a row lies outside the table")
    origins = np.array([address(piece) for piece in pieces], np.int64) - 8 * width * firsts[:-1]
    owners = np.searchsorted(firsts[1:-1], rows, "right") if pieces[1:] else 0
    starts: Indices = origins[owners] + 8 * width * rows.astype(np.int64, copy=False)
    return starts


def columns_of(cells: Floats, rows: Indices) -> Floats:
    """As `cells[rows].T`, with each column in one place."""
    return _unchanged(cells.shape[1]).apply(cells, rows)


@cache
def _unchanged(width: int) -> Rules:
    return Rules([Rule(place, blank=np.nan) for place in range(width)])


def chunks(rows: Indices) -> Iterator[tuple[slice, Indices]]:
    """Few enough rows at a time for their block to stay in the cache; and their places."""
    for start in range(0, len(rows), _CHUNK_ROWS):
        chunk = slice(start, start + _CHUNK_ROWS)
        yield chunk, rows[chunk]
