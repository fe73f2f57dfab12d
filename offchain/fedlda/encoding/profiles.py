"""What each column looked like in training, kept with the model so that scoring can tell drift."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import ClassVar

import msgspec
import numpy as np

from fedlda.encoding.columns import Column
from fedlda.encoding.features import PROFILE_ROWS, Tally, counts_in, present_in
from fedlda.encoding.sampling import sorted_values
from fedlda.maths.arrays import Floats

LEAST_VALUES = 20  # fewer say nothing of a column, in training or in a batch
_BINS = 10
_TAIL = 0.005
_FAR = 3  # times the size of the range's ends
_FAR_DAYS = 40 * 365.0  # dates move on, but a spreadsheet's day numbers are 70 years off
_MOST_LEVELS = 12
_ROWS_PER_LEVEL = 20


class Scale(msgspec.Struct, frozen=True, omit_defaults=True):
    QUANTILES: ClassVar = (0.1, 0.5, 0.9)

    limits: tuple[float, float]  # far beyond the values of training
    common: tuple[float, ...] = ()  # values such as 0 or -1 that fill much of the column
    sizes: tuple[float, ...] = ()  # those quantiles of the absolute values, without zeros
    sized: int = 0  # how many values they come from
    levels: tuple[float, ...] = ()  # all the values, if they are few

    def __post_init__(self) -> None:
        if self.sizes and (len(self.sizes) != len(self.QUANTILES) or self.sized < 1):
            raise ValueError("a profile's sizes are incomplete")

    @property
    def usual(self) -> tuple[float, float]:
        """The range of nearly all of a number's values in training: what `_scale` widened."""
        least, most = self.limits
        reach = (_FAR - 1) / _FAR * max(abs(least), abs(most))
        return (
            least * _FAR if least > 0 else least + reach,
            most * _FAR if most < 0 else most - reach,
        )


class Profile(msgspec.Struct, frozen=True, omit_defaults=True):
    """The bins are those that `edges` part, or each of `categories` and the rest; then blanks."""

    column: str
    rows: int  # how many the shares come from
    shares: tuple[float, ...]
    edges: tuple[float, ...] = ()
    categories: tuple[str, ...] = ()
    scale: Scale | None = None

    def __post_init__(self) -> None:
        if len(self.shares) != len(self.edges) + len(self.categories) + 2 or self.rows < 1:
            raise ValueError("a profile's shares do not fit its bins")


def profiles(columns: Sequence[Column], tallies: Iterable[Tally], rows: int) -> list[Profile]:
    pieces = list(tallies)
    samples = [piece.sample for piece in pieces]
    found = []
    for place, column in enumerate(columns if rows else ()):
        if column.kind == "category":
            found.append(_of_categories(column, counts_in(pieces, place) or Counter(), rows))
        else:
            values = sorted_values(samples, place, PROFILE_ROWS)
            found.append(_of_numbers(column, values, present_in(pieces, place), rows))
    return found


def _of_categories(column: Column, counts: Counter[float], rows: int) -> Profile:
    filled = {column.categories[int(code)]: times for code, times in sorted(counts.items())}
    filled.pop("", None)
    named, present = dict(Counter(filled).most_common(_BINS)), sum(filled.values())
    bins = np.array([*named.values(), present - sum(named.values()), rows - present])
    return Profile(column.name, rows, tuple((bins / rows).tolist()), categories=tuple(named))


def _of_numbers(column: Column, values: Floats, present: int, rows: int) -> Profile:
    edges, scale = np.empty(0), None
    if len(values) >= LEAST_VALUES and column.kind == "date":
        # Dates move on with time, so they have no bins.
        scale = Scale((float(values[0]) - _FAR_DAYS, float(values[-1]) + _FAR_DAYS))
    elif len(values) >= LEAST_VALUES:
        edges, scale = _edges(values), _scale(values)
    below = np.searchsorted(values, edges) / max(len(values), 1)
    shares = np.r_[np.diff(np.r_[0, below, 1]) * present, rows - present] / rows
    sampled = min(rows, PROFILE_ROWS)
    return Profile(column.name, sampled, tuple(shares.tolist()), tuple(edges.tolist()), scale=scale)


def _edges(values: Floats) -> Floats:
    """Near the deciles, halfway between two values. A value that fills a decile has its own bin."""
    deciles = values[np.arange(1, _BINS) * len(values) // _BINS]
    starts, ends = np.searchsorted(values, deciles), np.searchsorted(values, deciles, "right")
    places = np.union1d(starts, ends[ends - starts >= len(values) / _BINS])
    places = places[(places > 0) & (places < len(values))]
    return np.unique((values[places - 1] + values[places]) / 2)


def _scale(values: Floats) -> Scale | None:
    """None if nearly all values are the same: the few others do not show their range."""
    distinct, times = np.unique(values, return_counts=True)
    if len(values) - times.max() < LEAST_VALUES:
        return None
    common = distinct[times > len(values) / 4]
    others = values[~np.isin(values, common)]
    tail = int(_TAIL * len(others))
    usual = np.r_[common, others[tail : len(others) - tail]]
    low, high = float(usual.min()), float(usual.max())
    reach = (_FAR - 1) * max(abs(low), abs(high))
    sizes = np.abs(values[values != 0])
    few = len(distinct) <= min(_MOST_LEVELS, len(values) / _ROWS_PER_LEVEL)
    return Scale(
        (low / _FAR if low > 0 else low - reach, high / _FAR if high < 0 else high + reach),
        tuple(common.tolist()),
        tuple(np.quantile(sizes, Scale.QUANTILES).tolist()),
        len(sizes),
        tuple(distinct.tolist()) if few else (),
    )


def varies_widely(place: int, pieces: Sequence[Tally], rows: int) -> bool:
    """Whether its commonest value, or its blanks, leave a twentieth of the rows."""
    present = present_in(pieces, place)
    if counts := counts_in(pieces, place):
        commonest = float(max(counts.values()))
    else:
        values = sorted_values([piece.sample for piece in pieces], place, PROFILE_ROWS)
        commonest = (
            present * np.unique(values, return_counts=True)[1].max(initial=0) / max(len(values), 1)
        )
    return bool(max(commonest, rows - present) <= 0.95 * rows)
