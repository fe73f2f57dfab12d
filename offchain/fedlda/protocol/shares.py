"""Phase Solve: each party's share of the separation, weighted by how many people it holds.

Where only the rows common to all are used, a participant could double its worth by withholding the
people in the middle of its own column. The weight cancels that, unless its columns nearly decide
the label.
"""

from collections.abc import Sequence

import numpy as np

from fedlda.crypto.keys import derive, gaussian
from fedlda.jobs.terms import Terms
from fedlda.maths.arrays import Floats
from fedlda.maths.lda import NULL_VARIANCE, Moments
from fedlda.maths.shapley import SHARE, NoShares, attributed, contributions, subset_traces
from fedlda.protocol.protection import Noisy, count_spread

ERROR = 4  # its place in a party's row, after those of `contributions`
FIGURES = 5
DECIMALS = 3

_SURE = 3  # standard errors
_LEAST_COUNT = 8  # standard deviations of the counts' noise
_FILTER = 0.5
_NULL_DRAWS = 128
_ERROR_DRAWS = 64


def coverage_weights(terms: Terms, coverage: Sequence[float]) -> list[float]:
    """Under `keep_unmatched`, a party's columns are already worth less for whom it lacks."""
    return [1.0 if terms.keep_unmatched else round(held, 2) for held in coverage]


def exact_shares(
    moments: Moments, widths: Sequence[int], weights: Sequence[float]
) -> Floats | NoShares:
    figures = contributions(moments, widths)
    if isinstance(figures, NoShares):
        return figures
    weighted = figures[:, 0] * weights
    if (
        weighted.sum() <= -weighted.clip(max=0).sum()
    ):  # chance would decide the sum that they divide
        return NoShares.CHANCE
    figures[:, SHARE] = weighted / weighted.sum()
    return np.column_stack([figures, np.zeros(len(widths))])


def noisy_shares(
    noisy: Noisy, total: Floats, widths: Sequence[int], weights: Sequence[float], seed: bytes
) -> Floats | NoShares:
    """From the noisy sums and counts, and the exact St `total`, which no label moves.

    A party's Shapley value is a quadratic form in the sums. What noise and chance alone would give
    it, and how far the noise moves it, are found by passing draws of them through the same form.
    """
    pooling = _pooling(noisy)
    if len(pooling) < 2:
        return NoShares.NOISE
    rows, width = noisy.counts.sum(), len(total)
    sums = pooling @ noisy.centred_sums
    mixing = pooling - pooling.mean(axis=1, keepdims=True)  # takes the noise as drawn to ours

    def drawn(purpose: str, count: int, size: int = width) -> Floats:
        return gaussian(derive(seed, "shares", purpose), (count, size))

    chance_root = np.linalg.cholesky(total + 2 * NULL_VARIANCE * np.eye(width))
    null = drawn("noise", _NULL_DRAWS) @ noisy.noise_root * np.linalg.norm(mixing)
    null += drawn("chance", _NULL_DRAWS) @ chance_root.T * np.sqrt((len(sums) - 1) / rows)
    along = drawn("classes", _ERROR_DRAWS, len(noisy.counts)) @ mixing.T @ sums
    errors = drawn("errors", _ERROR_DRAWS) @ noisy.noise_root

    # Directions that the noise swamps are faded out, or they would swamp every share.
    vectors = np.vstack([sums, null, along + errors, along - errors])
    filtered = total @ np.linalg.solve(total + _FILTER * _class_noise(noisy), vectors.T)
    values, alone, without = attributed(
        subset_traces(total, filtered, widths, _tally(len(sums)))[0]
    )

    weighted = values * np.array(weights)[:, None]
    whole, moves = weighted[:, 0].sum(), weighted[:, 1:]
    by_chance = 4 * (abs(whole) + width * (len(sums) - 1) / (2 * rows)) / rows
    if whole <= _SURE * np.sqrt(np.mean(moves.sum(axis=0) ** 2) + by_chance):
        return NoShares.NOISE
    shares = weighted[:, 0] / whole
    error = np.sqrt(np.mean((moves - np.outer(shares, moves.sum(axis=0))) ** 2, axis=1)) / whole
    error = error.clip(0.01)  # the share is stated in whole percent
    return np.column_stack([values[:, 0], shares, alone[:, 0], without[:, 0], error])


def _class_noise(noisy: Noisy) -> Floats:
    return noisy.noise * (1 - 1 / len(noisy.counts))


def _pooling(noisy: Noisy) -> Floats:
    """Takes the class sums to a root of Sb. A tiny class's noise would drown the others' sums."""
    counts = noisy.counts
    tiny = counts < _LEAST_COUNT * count_spread(noisy.mu)
    joined = np.where(tiny, counts.argmax(), np.arange(len(counts)))
    merge = np.unique(joined)[:, None] == joined
    pooling: Floats = merge / np.sqrt(merge @ counts)[:, None]
    return pooling


def _tally(classes: int) -> Floats:
    """Takes each vector's worth to the sums' net worth, and to how far each draw moves that."""
    tally = np.zeros((classes + _NULL_DRAWS + 2 * _ERROR_DRAWS, 1 + _ERROR_DRAWS))
    tally[:classes, 0], tally[classes : classes + _NULL_DRAWS, 0] = 1, -1 / _NULL_DRAWS
    tally[classes + _NULL_DRAWS :, 1:] = np.kron([[0.5], [-0.5]], np.eye(_ERROR_DRAWS))
    return tally


def steps_of(terms: Terms) -> Floats:
    """What each figure of a party's row is rounded to, when it is stated."""
    steps = np.full(FIGURES, 10.0**-DECIMALS)
    if terms.epsilon is not None:
        steps[[SHARE, ERROR]] = 0.01
    return steps


def stated(terms: Terms, worth: Floats | NoShares) -> Floats | NoShares:
    if isinstance(worth, NoShares):
        return worth
    steps = steps_of(terms)
    rounded: Floats = (np.rint(worth / steps) * steps).round(DECIMALS) + 0.0
    return rounded


def for_checkers(terms: Terms, worth: Floats | NoShares) -> Floats | NoShares:
    """Only exact figures are worth more digits than the data parties get."""
    return worth if terms.epsilon is None else stated(terms, worth)
