"""What a score is worth on labelled rows: its gain over another, its ROC curve, and its bands."""

import msgspec
import numpy as np

from fedlda.maths.arrays import Flags, Floats, Indices

_UPPER = 0.975  # of a two-sided 95% interval
_NORMAL_UPPER = 1.959963984540054
_UNSEEN = 0.5  # how far an imagined person's rank moves between two models


class Gain(msgspec.Struct, frozen=True):
    """A difference, and its 95% interval."""

    value: float
    low: float
    high: float

    def describe(self) -> str:
        return f"{self.value:+.3f} (95% interval {self.low:+.3f} to {self.high:+.3f})"


class Band(msgspec.Struct, frozen=True):
    """Rows whose probability lies from `low` to `high`."""

    rows: int
    low: float
    high: float
    predicted: float
    observed: float


def auc_gain(scores: Floats, baseline: Floats, positive: Flags, people: Indices) -> Gain | None:
    """DeLong's paired interval, in Obuchowski's form for `people` who have several rows.

    A strong model's errors fall on a few people, whom a small class may not include. So each class
    gains two imagined people, one on whom each model does far better, and the quantile is from t.
    """
    from scipy.special import stdtrit

    if positive.all() or not positive.any():
        return None
    sides = positive, ~positive
    beaten = [
        _share_below(scores[side], scores[~side]) - _share_below(baseline[side], baseline[~side])
        for side in sides
    ]
    value = float(beaten[0].mean())
    sizes = np.array([count_people(people[side]) for side in sides])
    if sizes.min() < 2:
        return Gain(value, -1.0, 1.0)
    pulls = [
        np.bincount(people[side], (own - own.mean()) / len(own), people.max() + 1)
        * np.sqrt(size / (size - 1))
        for side, own, size in zip(sides, beaten, sizes, strict=True)
    ]
    variances = np.sum(np.square(pulls), axis=1) + 2 * (_UNSEEN / sizes) ** 2
    freedom = 1 / np.sum((variances / variances.sum()) ** 2 / (sizes - 1))
    variance = variances.sum() - 2 * pulls[0] @ pulls[1]  # a person may have rows of both classes
    return _around(value, value, stdtrit(freedom, _UPPER) * np.sqrt(variance))


def accuracy_gain(hits: Flags, baseline: Flags, people: Indices) -> Gain | None:
    """Bonett and Price's paired interval, which adds one person whom only each model gets right."""
    if not len(hits):
        return None
    usual = len(hits) / count_people(people)
    won = np.r_[np.bincount(people, hits.astype(float) - baseline), usual, -usual]
    rows = np.r_[np.bincount(people), usual, usual]
    centre = won.sum() / rows.sum()
    error = np.linalg.norm(won - centre * rows) / rows.sum()
    return _around(float(hits.mean() - baseline.mean()), centre, _NORMAL_UPPER * error)


def count_people(people: Indices) -> int:
    return int(np.count_nonzero(np.bincount(people)))


def roc_points(scores: Floats, positive: Flags, most: int = 200) -> Floats:
    """At most `most` points (false positive rate, true positive rate), from (0, 0) to (1, 1).

    There are none unless both classes occur.
    """
    sides = np.sort(scores[~positive]), np.sort(scores[positive])
    if not all(map(len, sides)):
        return np.empty((0, 2))
    cuts = np.r_[np.inf, np.unique(scores)[::-1]]
    points = np.column_stack([1 - np.searchsorted(side, cuts) / len(side) for side in sides])
    if len(points) <= most:
        return points
    evenly = np.searchsorted(points.sum(axis=1), np.linspace(0, 2, most))
    return points.take(np.unique(evenly), axis=0)


def score_bands(predicted: Floats, happened: Flags, bands: int = 10) -> list[Band]:
    """Bands of about equal size, the likeliest first. Equal probabilities share a band."""
    if not len(predicted):
        return []
    ordered = np.sort(predicted)
    starts = ordered[np.arange(1, bands) * len(ordered) // bands]
    places = np.searchsorted(starts, predicted, "right")
    found = []
    for place in np.unique(places)[::-1]:
        own, observed = predicted[places == place], happened[places == place].mean()
        found.append(Band(len(own), *map(float, (own.min(), own.max(), own.mean(), observed))))
    return found


def _share_below(scores: Floats, others: Floats) -> Floats:
    """For each score, the share of the others that it beats. A tie counts half."""
    others = np.sort(others)
    twice = np.searchsorted(others, scores) + np.searchsorted(others, scores, "right")
    return twice / (2 * len(others))


def _around(value: float, centre: float, reach: float) -> Gain:
    return Gain(value, max(-1.0, float(centre - reach)), min(1.0, float(centre + reach)))
