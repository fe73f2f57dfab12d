"""Class probabilities that match what happened on held-out rows.

LDA's own probabilities assume Gaussian classes. On skewed columns their error bends, so one slope
and offset (Platt scaling) cannot mend it. Here the log odds pass through a rising broken line.
"""

from bisect import bisect
from itertools import pairwise

import msgspec
import numpy as np

from fedlda.maths.arrays import Codes, Flags, Floats, Indices
from fedlda.maths.classify import probabilities
from fedlda.maths.validation import count_people

LEAST_CASES = 20  # people of the rarest class; with fewer, calibrating often does harm
_MOST_CELLS = 1 << 19  # rows times classes; past this, an even sample of the rows is fitted
_FEWEST_KNOTS = 3
_CASES_FOR_ANOTHER_KNOT = (25, 100, 250, 1_000)
_TAIL = 0.005
_LEAST_RISE = 1e-3  # from one knot to the next, so that different scores stay different
_TAIL_SLOPE = 0.1
_RISE_PENALTY = 0.1  # keeps the line finite when the classes are perfectly separated
_HUGE = 1e300


class Calibration(msgspec.Struct, frozen=True):
    """A class's log odds against the rest go from `knots` to `heights`, and gain its offset.

    Of two classes, only the second's do.
    """

    knots: tuple[float, ...]
    heights: tuple[float, ...]
    offsets: tuple[float, ...]

    def __post_init__(self) -> None:
        rising = all(a < b for line in (self.knots, self.heights) for a, b in pairwise(line))
        if not (rising and len(self.knots) == len(self.heights) > 0):
            raise ValueError("the calibration is not a rising line")

    def __call__(self, odds: Floats) -> Floats:
        """Takes and gives `log_odds`, (rows, classes)."""
        margins = _margins(odds)
        bent = np.interp(margins, self.knots, self.heights) + _tails(margins, np.array(self.knots))
        shifted: Floats = _for_every_class(bent) + self.offsets
        return shifted


def calibrate(odds: Floats, labels: Codes, people: Indices) -> Calibration | None:
    """Fitted on the `log_odds` of held-out rows. None if any class has too few `people`."""
    from scipy.optimize import minimize

    classes, step = odds.shape[1], 1 + odds.size // _MOST_CELLS
    if step > 1:  # in order of class, so that the sample keeps the classes' shares
        sample = np.argsort(labels, kind="stable")[step // 2 :: step]
        odds, labels, people = odds[sample], labels[sample], people[sample]
    counts = [count_people(people[labels == code]) for code in range(classes)]
    if min(counts) < LEAST_CASES:
        return None
    margins, truth = _margins(odds), labels[:, None] == np.arange(classes)
    knots = _choose_knots(margins, truth[:, -margins.shape[1] :], sum(counts) - max(counts))
    steps = np.eye(len(knots))[1:].cumsum(axis=1)
    ramps = np.array([np.interp(margins.ravel(), knots, heights) for heights in steps])
    ramps, tails = ramps.reshape(len(steps), margins.size), _tails(margins, knots)
    # Two classes need a free offset. Of more, a rare one's must not follow its few rows far.
    penalties = np.r_[np.full(classes, float(classes > 2)), np.full(len(steps), _RISE_PENALTY)]

    def loss(point: Floats) -> tuple[float, Floats]:
        bent = (point[classes:] @ ramps).reshape(margins.shape) + tails
        shares = probabilities(_for_every_class(bent) + point[:classes])
        errors = shares - truth
        slope = np.r_[errors.sum(axis=0), ramps @ errors[:, -margins.shape[1] :].ravel()]
        surprise = -np.log(shares[truth].clip(1 / _HUGE)).sum()
        return float(surprise + penalties @ point**2 / 2), slope + penalties * point

    start = np.r_[np.zeros(classes), np.ones(len(steps))]
    bounds = [(None, None)] * classes + [(_LEAST_RISE, None)] * len(steps)
    best = minimize(loss, start, jac=True, bounds=bounds, method="L-BFGS-B").x
    heights = np.r_[0, best[classes:].cumsum()]
    return Calibration(*(tuple(part.tolist()) for part in (knots, heights, best[:classes])))


def _margins(odds: Floats) -> Floats:
    """Each class's log odds against the rest; of two classes, the second's only."""
    odds = np.nan_to_num(odds).clip(-_HUGE, _HUGE)
    if odds.shape[1] == 2:
        return odds[:, 1:] - odds[:, :1]
    nothing = np.full((len(odds), 1), -np.inf)
    before = np.logaddexp.accumulate(np.hstack([nothing, odds[:, :-1]]), axis=1)
    after = np.logaddexp.accumulate(np.hstack([nothing, odds[:, :0:-1]]), axis=1)[:, ::-1]
    margins: Floats = odds - np.logaddexp(before, after)
    return margins


def _for_every_class(bent: Floats) -> Floats:
    return np.hstack([np.zeros_like(bent), bent]) if bent.shape[1] == 1 else bent


def _tails(margins: Floats, knots: Floats) -> Floats:
    """Past the ends there is no evidence, so the line rises only enough to keep the order."""
    rise: Floats = _TAIL_SLOPE * np.arcsinh(margins - margins.clip(knots[0], knots[-1]))
    return rise


def _choose_knots(margins: Floats, truth: Flags, cases: int) -> Floats:
    """Quantiles in which members and others weigh the same, so a rare class gets its knots."""
    levels = np.linspace(_TAIL, 1 - _TAIL, _FEWEST_KNOTS + bisect(_CASES_FOR_ANOTHER_KNOT, cases))
    weights = np.where(truth, 1 - truth.mean(), truth.mean())
    knots = np.quantile(margins.ravel(), levels, weights=weights.ravel(), method="inverted_cdf")
    return np.unique(knots.clip(-1e9, 1e9).round(9))
