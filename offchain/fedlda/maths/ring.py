"""Exact arithmetic mod 2^64 on blocks of shape (columns, rows)."""

from collections.abc import Iterable
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from fedlda.maths import kernels
from fedlda.maths.arrays import Floats, Number, Ring, address, plain
from fedlda.maths.kernels import RUN, TILE

Key = TypeVar("Key")


def cross(a: Ring, b: Ring) -> Ring:
    """The inner product of each column of `a` with each column of `b`."""
    whole: Ring = cross_by_runs(a, b, [0, a.shape[1]])[0]
    return whole


def cross_by_runs(a: Ring, b: Ring, bounds: list[int]) -> Ring:
    """`cross` over each run of rows from one of the `bounds` up to the next."""
    square, rows, runs = a is b, a.shape[1], len(bounds) - 1
    if b.shape[1] != rows or [0, *bounds, rows] != sorted([0, *bounds, rows]):
        raise ValueError("blocks differ in rows, or a run lies outside them")
    a, b, ends = plain(a, np.uint64), plain(b, np.uint64), np.array(bounds, np.int64)
    out = np.zeros((runs, len(a) + -len(a) % TILE, len(b) + -len(b) % TILE), np.uint64)
    blocks = address(a), len(a), address(b), len(b), rows
    kernels.cross(*blocks, address(ends), runs, square, address(out))
    return out[:, : len(a), : len(b)]


def combine(weights: NDArray[Number], block: NDArray[Number]) -> NDArray[Number]:
    """weights @ block, with the same bits on every machine."""
    if weights.shape[1] != len(block):
        raise ValueError("weights and block differ in columns")
    kind, rows = block.dtype.type, block.shape[1]
    if rows % RUN:
        return combine(weights, np.pad(block, ((0, 0), (0, -rows % RUN))))[:, :rows]
    weights, block, out = (
        plain(weights, kind),
        plain(block, kind),
        np.empty((len(weights), rows), kind),
    )
    kernel = {np.uint64: kernels.combine_words, np.float64: kernels.combine_floats}[kind]
    kernel(address(weights), len(weights), address(block), *block.shape, address(out))
    return out


def from_floats(values: Floats, out: Ring | None = None) -> Ring:
    """Round to the nearest integer; negative numbers wrap."""
    out = np.empty(values.shape, np.uint64) if out is None else out
    np.rint(values, out=out.view(np.int64), casting="unsafe")
    return out


def to_floats(values: Ring) -> Floats:
    return values.view(np.int64).astype(np.float64)


def add_up(terms: Iterable[dict[Key, Ring]]) -> dict[Key, Ring]:
    """The sum of the matrices under each key."""
    total: dict[Key, Ring] = {}
    for term in terms:
        for key, product in term.items():
            total[key] = total[key] + product if key in total else product
    return total
