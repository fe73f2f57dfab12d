"""Exact arithmetic mod 2^64 on blocks of shape (columns, rows)."""

from collections.abc import Iterable
from types import ModuleType
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from fedlda.maths.arrays import Floats, Ring

Number = TypeVar("Number", np.float64, np.uint64)
Key = TypeVar("Key")


def load_kernels() -> ModuleType:
    """Numba takes half a second to start, so only work that needs it pays."""
    from fedlda.maths import kernels

    return kernels


def _plain(array: NDArray[Any]) -> NDArray[Any]:
    return array if array.flags.carray else array.copy()


def cross(a: Ring, b: Ring, rows: slice = slice(None)) -> Ring:
    """The inner product of each column of `a` with each column of `b`, over a run of rows."""
    if a.shape[1] != b.shape[1]:
        raise ValueError("blocks differ in rows")
    kernels, (first, stop, _) = load_kernels(), rows.indices(a.shape[1])
    out = np.zeros((len(a) + -len(a) % kernels.TILE, len(b) + -len(b) % kernels.TILE), np.uint64)
    kernels.add_cross(_plain(a), _plain(b), out, a is b, first, max(first, stop))
    out = out[: len(a), : len(b)]
    return np.where(np.tri(len(a), dtype=bool), out.T, out) if a is b else out


def combine(weights: NDArray[Number], block: NDArray[Number]) -> NDArray[Number]:
    """weights @ block, with the same bits on every machine."""
    if weights.shape[1] != len(block):
        raise ValueError("weights and block differ in columns")
    kernels = load_kernels()
    padded = np.zeros((len(weights) + -len(weights) % kernels.TILE, len(block)), block.dtype)
    padded[: len(weights)] = weights
    out = np.empty((len(weights), block.shape[1]), block.dtype)
    kernels.combine(padded, _plain(block), out)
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
