"""Whether new rows still look like those that a model was trained on."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from fedlda.encoding.columns import Column
from fedlda.encoding.profiles import LEAST_VALUES, Profile, Scale
from fedlda.errors import Reason, Refusal, counted
from fedlda.maths.arrays import Floats, Indices
from fedlda.maths.cells import chunks, columns_of

NOTABLE_PSI = 0.1
_CHANCE = 1e-6  # that luck alone gets a column of an honest batch refused, by any one rule
_OTHER_UNIT = 8  # just under ten, the least slip of a unit
_NEARER = 2  # times, in the sum of the columns' PSI
_BETWEEN = np.linspace(0.2, 0.8, 9)  # the middle of the gap between two levels, in eight parts


@dataclass(frozen=True)
class Drift:
    psi: dict[str, float]  # each column's population stability index; none for a small batch
    faults: dict[str, str]  # what is plainly wrong with a column
    notices: list[str]
    moved: list[str]  # columns with no fault whose drift is notable, the largest first


def count_batch(
    columns: Sequence[Column], profiles: Sequence[Profile], cells: Floats, rows: Indices
) -> Indices:
    """Counts of one piece's rows, for `judge`. Those of several pieces add up."""
    used = _used(columns, profiles)
    cuts = [_cuts(columns[place], profile) for place, profile in used]
    below = [np.zeros(len(own), np.int64) for own in cuts]
    for _, few_rows in chunks(rows):
        ordered = columns_of(cells, few_rows)
        ordered.sort(axis=1)  # blanks go last
        for (place, _), own, total in zip(used, cuts, below, strict=True):
            total += ordered[place].searchsorted(own)
    return np.concatenate([[len(rows)], *below])


def judge(
    columns: Sequence[Column],
    profiles: Sequence[Profile],
    counts: Iterable[Indices],
    accept_drift: bool = False,
) -> Drift:
    """Refuses a batch with any fault, unless `accept_drift` makes that a notice."""
    total = np.sum(list(counts), axis=0)
    rows, start = int(total[0]), 1
    moved: list[str] = []
    drift = Drift({}, {}, [], moved)
    for place, profile in _used(columns, profiles) if rows >= LEAST_VALUES else ():
        column, cuts = columns[place], _cuts(columns[place], profile)
        batch = _Batch(rows, cuts, total[start : start + len(cuts)])
        start += len(cuts)
        bins = _bins(column, profile, batch)
        drift.psi[column.name], noise = _stability(profile, bins)
        if fault := _blank(column, profile, bins) or _other_scale(profile, batch):
            drift.faults[column.name] = fault
        elif drift.psi[column.name] > NOTABLE_PSI + noise:
            moved.append(column.name)

    if drift.faults:
        listed = "; ".join(f"{name!r} {fault}" for name, fault in drift.faults.items())
        message = f"These rows do not fit the model in {counted(len(drift.faults), 'column')}: "
        if not accept_drift:
            raise Refusal(
                Reason.DRIFT,
                f"{message}{listed}.",
                "Is this the right party's file, complete, and in the units of training? "
                "To score it regardless, pass `accept_drift`.",
            )
        drift.notices.append(f"{message}{listed}. They are scored because of `accept_drift`.")
    if moved:
        moved.sort(key=lambda name: -drift.psi[name])
        listed = ", ".join(f"{name!r} (PSI {drift.psi[name]:.2f})" for name in moved)
        drift.notices.append(f"Drift since training in {counted(len(moved), 'column')}: {listed}.")
    return drift


def fits_better(own: Drift, other: Drift) -> bool:
    """Whether a batch that has drifted from its own model is far nearer to another party's."""
    nearer = _NEARER * sum(other.psi.values()) < sum(own.psi.values())
    return bool(own.moved or own.faults) and nearer and not other.faults


@dataclass(frozen=True, repr=False)
class _Batch:
    """How many of one column's values lie below each of its cuts."""

    rows: int
    cuts: Floats
    counts: Indices

    def below(self, cuts: Floats) -> Indices:
        counts: Indices = self.counts[np.searchsorted(self.cuts, cuts)]
        return counts

    def between(self, low: float, high: float) -> int:
        return int(np.diff(self.below(np.array([low, _after(high)])))[0])

    @property
    def present(self) -> int:
        return int(self.counts[-1])


def _used(columns: Sequence[Column], profiles: Sequence[Profile]) -> list[tuple[int, Profile]]:
    places = {column.name: place for place, column in enumerate(columns)}
    return [(places[profile.column], profile) for profile in profiles if profile.column in places]


def _cuts(column: Column, profile: Profile) -> Floats:
    """Every point at which the rules below need a count."""
    if column.kind == "category":
        return np.arange(len(column.categories) + 1.0)
    ends = [0.0, np.inf]
    if scale := profile.scale:
        sizes = np.outer([1 / _OTHER_UNIT, 1, _OTHER_UNIT], scale.sizes).ravel()
        ends += [*scale.limits, *scale.common, *sizes, *-sizes]
    gaps = _gaps(scale).ravel() if scale else ()
    return np.unique([*ends, *map(_after, ends), *profile.edges, *gaps])


def _after(value: float) -> float:
    return float(np.nextafter(value, np.inf))


def _gaps(scale: Scale) -> Floats:
    levels = np.array(scale.levels)
    cuts: Floats = levels[:-1, None] + np.diff(levels)[:, None] * _BETWEEN
    return cuts


def _bins(column: Column, profile: Profile, batch: _Batch) -> Indices:
    """The batch's rows in each of the profile's bins."""
    if column.kind != "category":
        return np.diff([0, *batch.below(np.array(profile.edges)), batch.present, batch.rows])
    times = dict(zip(column.categories, np.diff(batch.counts).tolist(), strict=True))
    named, blank = [times.get(name, 0) for name in profile.categories], times.get("", 0)
    # The reader gives an unseen category and an unseen blank alike as NaN.
    blank += batch.rows - batch.present
    return np.array([*named, batch.rows - sum(named) - blank, blank])


def _stability(profile: Profile, bins: Indices) -> tuple[float, float]:
    """PSI, and how much of it luck could explain."""
    rows, expected = int(bins.sum()), np.array(profile.shares)
    used = (bins > 0) | (expected > 0)
    floor = 0.5 / min(rows, profile.rows)  # so that an empty bin has a logarithm
    old, new = np.maximum(expected[used], floor), np.maximum(bins[used] / rows, floor)
    freedom = used.sum() - 1
    luck = (freedom + 4 * np.sqrt(2 * freedom)) * (1 / rows + 1 / profile.rows)
    return float(np.sum((new - old) * np.log(new / old))), float(luck)


def _blank(column: Column, profile: Profile, bins: Indices) -> str | None:
    """Only if some value would be expected even were the column filled half as often."""
    filled = 1 - profile.shares[-1]
    if bins[:-1].any() or (1 - filled / 2) ** bins[-1] > _CHANCE:
        return None
    if column.kind == "category":
        return "is wholly blank, or has no category that training had"
    return "is wholly blank"


def _other_scale(profile: Profile, batch: _Batch) -> str | None:
    if not (scale := profile.scale):
        return None
    return _other_unit(scale, batch) or _out_of_range(scale, batch) or _off_levels(scale, batch)


def _other_unit(scale: Scale, batch: _Batch) -> str | None:
    """Small, middling and large values have all moved. Another mix of people moves only some."""
    zeros = batch.between(0, 0)
    values = batch.present - zeros
    if values < LEAST_VALUES or not scale.sizes:
        return None

    def share_up_to(size: float) -> float:
        return (batch.between(-size, size) - zeros) / values

    # Hoeffding's bound on the share of an honest batch that lies to one side of the median.
    luck = np.sqrt(-np.log(_CHANCE) / 2 * (1 / values + 1 / scale.sized))
    if abs(share_up_to(scale.sizes[1]) - 0.5) < luck:
        return None
    quantiles = list(zip(scale.sizes, Scale.QUANTILES, strict=True))
    if all(share_up_to(size * _OTHER_UNIT) < share for size, share in quantiles):
        return f"is over {_OTHER_UNIT} times as large as in training"
    if all(share_up_to(size / _OTHER_UNIT) > share for size, share in quantiles):
        return f"is over {_OTHER_UNIT} times as small as in training"
    return None


def _out_of_range(scale: Scale, batch: _Batch) -> str | None:
    values = batch.present - sum(batch.between(value, value) for value in scale.common)
    outside = batch.present - batch.between(*scale.limits)
    if values >= LEAST_VALUES and outside > values / 2:
        return "lies far outside its range in training"
    return None


def _off_levels(scale: Scale, batch: _Batch) -> str | None:
    """A column of a few levels now has many values between them. New levels alone are no fault."""
    parts = np.diff(batch.below(_gaps(scale)), axis=1)
    many = np.count_nonzero(parts) > len(scale.levels)
    if many and parts.sum() >= max(LEAST_VALUES, batch.present / 3):
        return f"had only {len(scale.levels)} values in training, and now lies between them"
    return None
