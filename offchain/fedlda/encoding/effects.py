"""What each source column does to a score, from its features' weights alone."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fedlda.encoding.columns import Kind
from fedlda.encoding.features import Feature
from fedlda.maths.arrays import Floats


@dataclass(frozen=True)
class Effect:
    """Pushes are signed, and are 0 for the average row of training."""

    column: str
    kind: Kind
    size: float  # the standard deviation of the column's push in training
    slope: float | None  # of a straight column: the push of one standard deviation more
    points: list[tuple[float, float]]  # of a curve: each knot, and the push there
    levels: list[tuple[str, float]]  # each category's name and push, or those of a flagged blank


def effects(features: Sequence[Feature], direction: Floats) -> list[Effect]:
    """Along a direction in the reduced space, the largest first."""
    grouped: dict[str, list[Feature]] = {}
    for feature in features:
        grouped.setdefault(feature.column, []).append(feature)
    return sorted((_effect(its, direction) for its in grouped.values()), key=lambda e: -e.size)


def _effect(features: list[Feature], direction: Floats) -> Effect:
    column, kind = features[0].column, features[0].kind
    weights = np.array([feature.weights for feature in features]) @ direction
    means = np.array([feature.mean + feature.residual for feature in features])
    if kind == "category":
        pushes = weights - weights @ means
        levels = [(f.name, push) for f, push in zip(features, pushes.tolist(), strict=True)]
        return Effect(column, kind, float(np.sqrt(means @ pushes**2)), None, [], levels)

    flag = np.array([feature.marks_blanks for feature in features])
    steps = weights * [feature.scale for feature in features]
    filled = float(-weights[flag] @ means[flag])  # the flag's push on a row that has a value
    levels = [(features[i].name, filled + float(weights[i])) for i in np.flatnonzero(flag)]
    variance = float(steps @ steps)  # a blank is filled with the mean, so a flag is uncorrelated
    if not any(feature.span for feature in features):
        slope = None if flag.all() else float(steps[~flag][0])
        return Effect(column, kind, variance**0.5, slope, [], levels)

    lows, highs = np.array([feature.span for feature in features if feature.span]).T
    present, slopes, means = 1 - means[flag].sum(), weights[~flag], means[~flag]
    # Wherever a piece is above its low end, every earlier piece is at its high end.
    covariances = np.triu(np.outer(slopes * (highs - means), slopes * (means - lows)), 1)
    variance += 2 * present * covariances.sum()
    knots = np.union1d(lows, highs)
    pushes = (knots[:, None].clip(lows, highs) - means) @ slopes + filled
    points = list(zip(knots.tolist(), pushes.tolist(), strict=True))
    return Effect(column, kind, max(variance, 0) ** 0.5, None, points, levels)
