"""A bounded sample of a table's rows, taken piece by piece, and the same on every run."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil, gcd

import numpy as np

from fedlda.maths.arrays import Floats, Indices

_GOLDEN = (5**0.5 - 1) / 2


@dataclass(frozen=True, repr=False)
class Sample:
    """Any first few of the `cells` are spread evenly over the piece's `rows`."""

    cells: Floats
    rows: int


def take_sample(cells: Floats, rows: Indices, most: int, total: int) -> Sample:
    """This piece's share of `most` rows, out of the `total` of all pieces."""
    places = evenly(len(rows), _share(len(rows), most, total))
    return Sample(cells.take(rows.take(places), axis=0), len(rows))


def evenly(rows: int, count: int) -> Indices:
    """A step near the golden section never falls in with a file's order or period."""
    step = round(_GOLDEN * rows)
    while gcd(step, rows) > 1:
        step += 1
    return np.arange(count) * step % max(rows, 1)


def sorted_values(samples: Sequence[Sample], place: int, most: int) -> Floats:
    """One column's values, without blanks, on about `most` rows drawn evenly from the pieces."""
    total = sum(sample.rows for sample in samples)
    values = np.concatenate([s.cells[: _share(s.rows, most, total), place] for s in samples])
    return np.sort(values[~np.isnan(values)])


def _share(rows: int, most: int, total: int) -> int:
    return min(rows, ceil(rows * most / max(total, rows, 1)))
