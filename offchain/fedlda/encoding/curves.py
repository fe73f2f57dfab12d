"""Where a column's curve bends. A curve is straight between its knots and flat beyond its ends."""

from bisect import bisect

import numpy as np

from fedlda.maths.arrays import Floats, Indices

SAMPLE_ROWS = 1 << 17  # knots are exact up to this many rows, and from a sample past it
_TAIL = 0.01
_FEWEST_KNOTS = 3
_ROWS_FOR_ANOTHER_KNOT = (500, 1_500, 5_000)  # a small table would fit noise with more


def choose_knots(values: Floats, rows: int, least: int) -> list[float]:
    """Two or more ascending knots for a column's sorted values, or none if it varies too little.

    At least `least` values lie at or beyond each end, so no outlier sets one. As many lie between
    any knot's two neighbours, so no bend rests on fewer people.
    """
    if len(values) < 2 * least or values[least - 1] == values[-least]:
        return []
    wanted = _FEWEST_KNOTS + bisect(_ROWS_FOR_ANOTHER_KNOT, rows)
    distinct, times = np.unique(values.clip(values[least - 1], values[-least]), return_counts=True)
    if len(distinct) > wanted:
        reached = np.cumsum(_capped(times, wanted - 1))
        places = np.searchsorted(reached, np.linspace(_TAIL, 1 - _TAIL, wanted) * reached[-1])
        # Where two knots fall on one common value, the later moves on, to catch the step there.
        places[1:] += places[1:] == places[:-1]
        distinct = distinct[np.unique(places.clip(max=len(distinct) - 1))]
    knots: list[float] = distinct.tolist()
    while len(knots) > 2:
        between = np.searchsorted(values, knots[2:]) - np.searchsorted(values, knots[:-2], "right")
        if between.min() >= least:
            break
        del knots[1 + between.argmin()]
    return knots


def _capped(times: Indices, pieces: int) -> Floats:
    """Each value's weight: its count, but no more than one piece's share of all the weight.

    By plain quantiles, a column that is mostly zero would have every knot at zero.
    """
    commonest = np.sort(times)[::-1][:pieces]
    rest = times.sum() - np.cumsum(commonest) + commonest
    cap = np.min(rest / np.arange(pieces, 0, -1))
    weights: Floats = np.minimum(times, cap)
    return weights
