"""The two products of `ring.py`, compiled by Numba. Only large jobs load this.

A block is (columns, rows), so each inner loop runs along memory. The compiler makes vectors of
them, and keeps a small tile's sums in registers. Nothing here checks a shape.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import njit, types

from fedlda.maths.arrays import Indices, Ring

_TILE = 3  # columns of each block whose products are summed together
_STRIP = 400  # rows that `add_combination` takes at a time, so that they stay in the cache

_inlined: Callable[[Any], Any] = njit(inline="always")


def _read(kind: Any, dimensions: int = 2) -> Any:
    return types.Array(kind, dimensions, "C", readonly=True)


def _compiled(*signatures: Any) -> Callable[[Any], Any]:
    def compile_it(function: Any) -> Any:
        try:
            return njit(list(signatures), nogil=True, cache=True)(function)
        except RuntimeError, OSError:  # nowhere to write the cache, as in a read-only install
            return njit(list(signatures), nogil=True)(function)

    return compile_it


@_inlined
def _tile(block: Any, first: int, rows: slice) -> Any:
    """Past the block's edge, its last column repeats."""
    last = len(block) - 1
    return block[first, rows], block[min(first + 1, last), rows], block[min(first + 2, last), rows]


@_inlined
def _added(kind: Any, sums: Any, x: Any, ys: Any, row: int) -> Any:
    return (
        kind(sums[0] + x * ys[0][row]),
        kind(sums[1] + x * ys[1][row]),
        kind(sums[2] + x * ys[2][row]),
    )


@_compiled(
    *(
        (_read(factor), _read(factor), _read(types.intp, 1), types.boolean, total[:, :, ::1])
        for factor, total in (
            (types.uint64, types.uint64),
            (types.uint32, types.uint64),
            (types.uint32, types.uint32),
            (types.uint16, types.uint16),
        )
    )
)
def _add_products(a: Any, b: Any, bounds: Indices, symmetric: bool, out: Any) -> None:
    """out[k] += a @ b.T over the k-th run of rows, in the type of `out`, which has spare cells."""
    kind = out.dtype.type
    for run in range(len(out)):
        rows = slice(bounds[run], bounds[run + 1])
        for i in range(0, len(a), _TILE):
            xs = _tile(a, i, rows)
            for j in range(i if symmetric else 0, len(b), _TILE):
                ys = _tile(b, j, rows)
                first = second = third = kind(0), kind(0), kind(0)
                for row in range(len(xs[0])):
                    first = _added(kind, first, xs[0][row], ys, row)
                    second = _added(kind, second, xs[1][row], ys, row)
                    third = _added(kind, third, xs[2][row], ys, row)
                for k in range(_TILE):
                    out[run, i, j + k] += first[k]
                    out[run, i + 1, j + k] += second[k]
                    out[run, i + 2, j + k] += third[k]
        for i in range(len(a) if symmetric else 0):
            for j in range(i):
                out[run, i, j] = out[run, j, i]


def _products(a: Any, b: Any, bounds: Indices, kind: type) -> Any:
    out: Any = np.zeros((len(bounds) - 1, len(a) + _TILE, len(b) + _TILE), kind)
    _add_products(a, b, bounds, a is b, out)
    return out[:, : len(a), : len(b)]


@_compiled(*((_read(types.uint64), kind[:, ::1]) for kind in (types.uint16, types.uint32)))
def _narrow(block: Ring, folded: Any) -> Any:
    """Gives each word's low half, and fills `folded`."""
    low, shift = np.empty(block.shape, np.uint32), np.uint64(4 * folded.itemsize)
    for i in range(len(block)):
        for row in range(block.shape[1]):
            word = block[i, row]
            low[i, row], folded[i, row] = word, word + (word >> np.uint64(32) << shift)
    return low, folded


def cross(a: Ring, b: Ring, bounds: Indices, bits: int) -> Any:
    """a @ b.T over each run of rows, right in its low `bits`.

    Vectors multiply narrow numbers several times as fast as words. With x = low + 2^32 high,
    x y = low low + 2^32 (high low + low high), and only the bracket's last k = `bits` - 32 bits
    count. The same product of low + 2^k high, in numbers of 2k bits, gives those.
    """
    if bits == 64:
        return _products(a, b, bounds, np.uint64)
    kind = {40: np.uint16, 48: np.uint32}[bits]
    low, folded = _narrow(a, np.empty(a.shape, kind))
    other_low, other_folded = (low, folded) if a is b else _narrow(b, np.empty(b.shape, kind))
    lows = _products(low, other_low, bounds, np.uint64)
    return lows + ((_products(folded, other_folded, bounds, kind) - lows) << 64 - bits)


@_compiled(*((_read(kind), _read(kind), kind[:, ::1]) for kind in (types.uint64, types.float64)))
def add_combination(weights: Any, block: Any, out: Any) -> None:
    """out += weights @ block. `weights` is padded with zeros to 2 by 4 tiles, and `out` to match.

    Each sum runs in column order with no fused steps: unlike BLAS, the same bits anywhere.
    """
    last = len(block) - 1
    for start in range(0, block.shape[1], _STRIP):
        rows = slice(start, start + _STRIP)
        for i in range(0, len(out), 2):
            one, two = out[i, rows], out[i + 1, rows]
            for j in range(0, len(block), 4):
                (a, b, c), d = _tile(block, j, rows), block[min(j + 3, last), rows]
                u0, u1, u2, u3 = weights[i, j : j + 4]
                v0, v1, v2, v3 = weights[i + 1, j : j + 4]
                for row in range(len(one)):
                    x0, x1, x2, x3 = a[row], b[row], c[row], d[row]
                    one[row] = one[row] + u0 * x0 + u1 * x1 + u2 * x2 + u3 * x3
                    two[row] = two[row] + v0 * x0 + v1 * x1 + v2 * x2 + v3 * x3
