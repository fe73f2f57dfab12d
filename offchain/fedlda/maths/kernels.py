"""The inner loops. A block is (columns, rows), so each loop runs along memory.

Arrays are given by address, and every number in them has 8 bytes. `maths/ring.py` and
`maths/cells.py` check the shapes, and are the only callers.
"""

from itertools import product
from typing import Any

from fedlda.maths.jit import FLOAT, HALF_WORD, WORD, Code, Kernel, Total, Value, pack, vector

TILE = 4  # results are padded to a multiple of so many columns
RUN = 16  # rows that `combine` and `encode` take at a time; blocks are padded to a multiple
STRIP = 720  # rows at a time, so that one tile's columns stay in the first-level cache
PANEL = 48  # columns at a time, so that their strip stays in the second-level cache
_LINE = 64  # bytes that the cache fetches at once
_AHEAD = 16  # rows that are on their way from memory while one is copied


class _Product:
    """A running inner product mod 2^64. Compilers do not find this form by themselves."""

    def __init__(self, code: Code, lanes: int) -> None:
        self._native, self._words = _multiplies_words(code), vector(WORD, lanes)
        self._halves = vector(HALF_WORD, 2 * lanes)
        self._whole, self._mixed = Total(code, self._words), Total(code, self._halves)

    def add(self, x: Value, y: Value) -> None:
        if not self._native:
            # x * y = low * low + 2^32 (low * high + high * low); the bracket needs only 32 bits.
            swapped = x.seen_as(self._halves).shuffled([i ^ 1 for i in range(self._halves.count)])
            self._mixed.add(swapped * y.seen_as(self._halves))
            x, y = x & 2**32 - 1, y & 2**32 - 1
        self._whole.add(x * y)

    def total(self) -> Value:
        whole = self._whole.value
        if not self._native:
            mixed = self._mixed.value.seen_as(self._words)
            whole += (mixed << 32) + (mixed & -(2**32))
        return whole.lane_sum()


def _multiplies_words(code: Code) -> bool:
    return {"+avx512f", "+avx512dq"} <= code.features


def _tile(block: Value, first: Value, size: int, columns: Value, rows: Value) -> list[Value]:
    """Where each of a tile's columns starts. Past the block's edge, its last column repeats."""
    return [block + (first + i).at_most(columns - 1) * rows * 8 for i in range(size)]


@Kernel
def cross(
    code: Code,
    a: Value,
    a_columns: Value,
    b: Value,
    b_columns: Value,
    rows: Value,
    bounds: Value,
    runs: Value,
    upper: Value,
    out: Value,
) -> None:
    """out[k] += a @ b.T over the rows from `bounds[k]` up to `bounds[k + 1]`.

    `upper` is 1 where `a` is `b`. Then the lower half of each result is copied from the upper.
    """
    # The tile is the largest whose sums stay in registers.
    lanes, size = (8, TILE) if _multiplies_words(code) else (4, TILE // 2)
    height, width = (columns + (TILE - 1) & -TILE for columns in (a_columns, b_columns))

    def cell(run: Value, i: Value, j: Value) -> Value:
        return out + ((run * height + i) * width + j) * 8

    def add_to(place: Value, term: Value) -> None:
        place.store(place.load(WORD) + term)

    def add_tile(run: Value, i: Value, j: Value, first: Value, stop: Value) -> None:
        tiles = _tile(a, i, size, a_columns, rows), _tile(b, j, size, b_columns, rows)
        sums = {pair: _Product(code, lanes) for pair in product(range(size), repeat=2)}
        for at in code.range(first * 8, stop * 8, 8 * lanes):
            x, y = ([(column + at).load(vector(WORD, lanes)) for column in tile] for tile in tiles)
            for (u, v), running in sums.items():
                running.add(x[u], y[v])
        for (u, v), running in sums.items():
            add_to(cell(run, i + u, j + v), running.total())

    for run in code.range(0, runs):
        first, stop = ((bounds + (run + end) * 8).load(WORD) for end in (0, 1))
        whole = stop - ((stop - first) & lanes - 1)
        for strip in code.range(first, whole, STRIP):
            for panel in code.range(0, b_columns, PANEL):
                for i in code.range(0, a_columns, size):
                    last = (panel + PANEL).at_most(b_columns)
                    for j in code.range(panel.at_least(i * upper), last, size):
                        add_tile(run, i, j, strip, (strip + STRIP).at_most(whole))
        for i in code.range(0, (whole < stop).choose(a_columns, 0)):
            for j in code.range(i * upper, b_columns):
                rest = Total(code, WORD)
                for row in code.range(whole, stop):
                    x, y = a + (i * rows + row) * 8, b + (j * rows + row) * 8
                    rest.add(x.load(WORD) * y.load(WORD))
                add_to(cell(run, i, j), rest.value)
        for i in code.range(0, a_columns * upper):
            for j in code.range(0, i):
                cell(run, i, j).store(cell(run, j, i).load(WORD))


def _combination(number: Any) -> Kernel:
    @Kernel
    def combine(
        code: Code,
        weights: Value,
        results: Value,
        block: Value,
        width: Value,
        rows: Value,
        out: Value,
    ) -> None:
        """out = weights @ block.

        Each sum runs in column order with no fused steps: unlike BLAS, the same bits anywhere.
        """
        run = vector(number, RUN)
        for at in code.range(0, rows * 8, RUN * 8):
            for i in code.range(0, results, TILE):
                sums = [Total(code, run) for _ in range(TILE)]
                own_weights = _tile(weights, i, TILE, results, width)
                for j in code.range(0, width * 8, 8):
                    x = (block + j * rows + at).load(run)
                    for running, row in zip(sums, own_weights, strict=True):
                        running.add((row + j).load(number).in_lanes(RUN) * x)
                for running, column in zip(sums, _tile(out, i, TILE, results, rows), strict=True):
                    (column + at).store(running.value)

    return combine


combine_words, combine_floats = _combination(WORD), _combination(FLOAT)


@Kernel
def interleave(code: Code, starts: Value, width: Value, rows: Value, out: Value) -> None:
    """Column j of the row-by-row matrix `out` = the numbers at the address `starts[j]`."""
    for first in code.range(0, rows, _LINE // 8):
        places = [(first + step).at_most(rows - 1) * 8 for step in range(_LINE // 8)]
        targets = [out + at * width for at in places]
        for j in code.range(0, width * 8, 8):
            column = (starts + j).load(WORD)
            (column + places[0] + 4 * _LINE).prefetch()
            for at, target in zip(places, targets, strict=True):
                (target + j).store((column + at).load(WORD))


def _start_of(code: Code, row: Value, starts: Value, rows: Value, width: Value) -> Value:
    """A row's address. Rows lie far apart, so a later one is sent for meanwhile."""
    later = (starts + (row + _AHEAD).at_most(rows - 1) * 8).load(WORD)
    for line in code.range(later & -_LINE, later + width * 8, _LINE):
        line.prefetch()
    return (starts + row * 8).load(WORD)


@Kernel
def copy_rows(code: Code, starts: Value, rows: Value, width: Value, out: Value) -> None:
    """Row i of `out` = the `width` numbers at the address `starts[i]`."""
    for row in code.range(0, rows):
        source, target = _start_of(code, row, starts, rows, width), out + row * width * 8
        for at in code.range(0, (width & -4) * 8, 32):
            (target + at).store((source + at).load(vector(WORD, 4)))
        for at in code.range((width & -4) * 8, width * 8, 8):
            (target + at).store((source + at).load(WORD))


@Kernel
def encode(
    code: Code, starts: Value, rows: Value, width: Value, rules: Value, features: Value, out: Value
) -> None:
    """Column j of `out` = `rules[j]` on the rows at the addresses `starts`; see `cells.Rule`."""
    lanes = RUN // 2
    for row in code.range(0, rows, lanes):
        sources = [_start_of(code, row + lane, starts, rows, width) for lane in range(lanes)]
        for j in code.range(0, features):
            rule = rules + j * 7 * 8
            place = rule.load(WORD)
            low, high, level, mean, blank, residual = (
                (rule + 8 * field).load(FLOAT).in_lanes(lanes) for field in range(1, 7)
            )
            x = pack([(source + place * 8).load(FLOAT) for source in sources])
            value = x.equals(level).choose(x.like(1.0), x.at_least(low).at_most(high))
            (out + (j * rows + row) * 8).store(x.equals(x).choose(value - mean, blank) - residual)
