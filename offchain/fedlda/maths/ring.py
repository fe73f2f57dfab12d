"""Exact arithmetic mod a power of two, on blocks of shape (columns, rows)."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cache, reduce
from importlib import import_module
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedlda.maths.arrays import Floats, Ring, stack

WORTH_COMPILING = 3e9  # multiplications in a job, from which Numba saves more than it takes to load


@cache
def _kernels() -> Any:
    try:
        return import_module("fedlda.maths.kernels")
    except OSError:  # this process may not make code of its own
        return None


def cross(a: Ring, b: Ring) -> Ring:
    """The inner product of each column of `a` with each column of `b`."""
    products: Ring = np.einsum("ir,jr->ij", a, b)
    return products


@dataclass(frozen=True)
class Arithmetic:
    """A job's integers mod 2^`bits`. They lie in whole words, whose higher bits mean nothing.

    Products are the same whether or not they are `compiled`.
    """

    bits: int = 64
    compiled: bool = False

    @property
    def length(self) -> float:
        """Of each column of F, which leaves products 8 bits of room for the checks."""
        return float(2 ** (self.bits // 2 - 4))

    def signed(self, values: Ring) -> NDArray[np.int64]:
        spare = 64 - self.bits
        return values.view(np.int64) << spare >> spare

    def in_squares(self, folds: Ring) -> Floats:
        """Each fold's products, where a column's square is 1. Together they can be large."""
        return stack(
            (self.signed(fold)[None] / self.length**2 for fold in folds), np.empty(folds.shape)
        )

    def equal(self, a: Ring, b: Ring) -> bool:
        return not self.signed(a - b).any()

    def cross(self, a: Ring, b: Ring) -> Ring:
        whole: Ring = self.cross_by_runs(a, b, [0, a.shape[1]])[0]
        return whole

    def cross_by_runs(self, a: Ring, b: Ring, bounds: list[int]) -> Ring:
        """`cross` over each run of rows from one of the `bounds` up to the next."""
        rows = a.shape[1]
        if b.shape[1] != rows or [0, *bounds, rows] != sorted([0, *bounds, rows]):
            raise ValueError("blocks differ in rows, or a run lies outside them")
        if not (self.compiled and (kernels := _kernels())):
            return np.stack([cross(a[:, i:j], b[:, i:j]) for i, j in pairwise(bounds)])
        a, b = np.ascontiguousarray(a), np.ascontiguousarray(b)
        products: Ring = kernels.cross(a, b, np.array(bounds, np.intp), self.bits)
        return products

    def combine[Number: (np.float64, np.uint64)](
        self, weights: NDArray[Number], block: NDArray[Number]
    ) -> NDArray[Number]:
        """weights @ block. Floats are summed in column order, for the same bits on any machine."""
        (results, columns), rows = weights.shape, block.shape[1]
        if columns != len(block):
            raise ValueError("weights and block differ in columns")
        out = np.zeros((results + results % 2, rows), block.dtype)
        if self.compiled and (kernels := _kernels()):
            padded = np.zeros((len(out), columns + -columns % 4), block.dtype)
            padded[:results, :columns] = weights
            kernels.add_combination(padded, np.ascontiguousarray(block), out)
        else:
            for total, factors in zip(out, weights, strict=False):
                for term in factors[:, None] * block:
                    total += term
        return out[:results]


def from_floats(values: Floats, out: Ring | None = None) -> Ring:
    """Round to the nearest integer; negative numbers wrap."""
    out = np.empty(values.shape, np.uint64) if out is None else out
    np.rint(values, out=out.view(np.int64), casting="unsafe")
    return out


def to_floats(values: Ring) -> Floats:
    return values.view(np.int64).astype(np.float64)


def add_up[Sum](terms: Iterable[Sum]) -> Sum:
    """Matrices, or dictionaries or dataclasses of them, however nested."""
    return reduce(_add, terms)


def _add(total: Any, term: Any) -> Any:
    if isinstance(total, np.ndarray):
        return total + term
    if isinstance(total, dict):
        return total | {k: _add(total[k], it) if k in total else it for k, it in term.items()}
    return replace(total, **_add(vars(total), vars(term)))
