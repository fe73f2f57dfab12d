"""Chosen rows of a table's cells, which lie row by row in pieces."""

from collections.abc import Iterator, Sequence
from itertools import pairwise, starmap

import numpy as np

from fedlda.maths.arrays import Floats, Indices

_CHUNK_ROWS = 2000  # with a power of two, a block's columns would push each other out of the cache
_TURNED_ROWS = 200  # that become columns at a time, within the first-level cache


def by_rows(columns: Sequence[Floats], rows: int) -> Floats:
    """As `np.column_stack`. Rows are gathered in a random order later, so each is in one place."""
    out = np.empty((rows, len(columns)))
    for start in range(0, rows if columns else 0, _CHUNK_ROWS):
        chunk = slice(start, start + _CHUNK_ROWS)
        out[chunk] = np.array([column[chunk] for column in columns]).T
    return out


def gather(pieces: Sequence[Floats], rows: Indices) -> Floats:
    """As `np.vstack(pieces)[rows]`, but it copies only those rows."""
    order, firsts = np.argsort(rows), np.cumsum([0, *map(len, pieces)])
    ascending = rows[order].astype(np.intp)
    ends = np.searchsorted(ascending, firsts)
    if ends[-1] - ends[0] < len(rows):
        raise IndexError("a row lies outside the table")
    out = np.empty((len(rows), pieces[0].shape[1]))
    for piece, first, own in zip(pieces, firsts, starmap(slice, pairwise(ends)), strict=False):
        out[order[own]] = piece.take(ascending[own] - first, axis=0)
    return out


def columns_of(cells: Floats, rows: Indices) -> Floats:
    """As `cells[rows].T`, with each column in one place."""
    out = np.empty((cells.shape[1], len(rows)))
    for start in range(0, len(rows), _TURNED_ROWS):
        few = slice(start, start + _TURNED_ROWS)
        out[:, few] = cells.take(rows[few], axis=0).T
    return out


def chunks(rows: Indices) -> Iterator[tuple[slice, Indices]]:
    """Few enough rows at a time for their block to stay in the cache; and their places."""
    for start in range(0, len(rows), _CHUNK_ROWS):
        chunk = slice(start, start + _CHUNK_ROWS)
        yield chunk, rows[chunk]
