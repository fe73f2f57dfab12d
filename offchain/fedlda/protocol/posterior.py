"""Phase Solve, in a protected job: the weights that the noisy sums make likeliest.

A class's noisy sums are St w + chance + noise. Each party's weights have a prior variance of their
own, so a party that is strong cannot vouch for another's noise. Everything here is public.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fedlda.maths.arrays import Floats, Indices
from fedlda.maths.lda import Moments
from fedlda.protocol.cleaning import capped, clean
from fedlda.protocol.protection import Noisy

_ROUNDS = 4  # a fixed number, so that every machine stops at the same place
_PROBES = 64
_LEAST_VARIANCE = 0.01  # of chance's
_CAUTION = 0.6  # on a participant's variance, since one that is fitted to noise is too large


@dataclass(frozen=True, repr=False)
class Posterior:
    noisy: Noisy
    total: Floats  # St, cleaned
    floor: float  # under its eigenvalues
    slopes: Floats  # St^-1 times each class's mean: (classes, width)
    noise_share: float

    @cached_property
    def moments(self) -> Moments:
        return Moments(self.total, self.slopes @ self.total, self.noisy.counts)


def posterior(noisy: Noisy, own_width: int) -> Posterior:
    """The first `own_width` columns are the initiator's."""
    cleaned, rows = clean(noisy), noisy.counts.sum()
    total, priors = cleaned.total.copy(), noisy.counts / rows
    # The initiator's weights will rest on its exact sums, so only the participants' are doubted.
    total[:own_width, :own_width] -= cleaned.doubt[:own_width, :own_width]
    chance = priors * (1 - priors)  # its variance in each class's sums, as a multiple of St
    usual = float(chance @ priors)
    gain = np.linalg.solve(usual * total + noisy.noise * (1 - 1 / len(priors)), total)
    precision, seen = total @ gain, gain.T @ noisy.centred_sums.T
    # One error serves all classes, but for its size. Sums grow with a class, and so does its prior.
    by_chance = np.trace(gain) / len(total)
    errors = 1 + (chance - usual) * by_chance
    seen, strengths = seen / np.sqrt(errors), (chance / usual) ** 2 / errors

    owners = np.repeat(np.arange(len(noisy.spans)), list(map(len, noisy.roots)))
    start = usual * (1 + 0.1 * rows / len(total))
    variances = _party_variances(precision, seen, strengths, owners, start, usual)
    variances[own_width:] *= _CAUTION
    if own_width:  # the initiator's exact sums may hold as much as the noise can hide
        hidden = np.sqrt(own_width) / np.trace(precision[:own_width, :own_width])
        variances[:own_width] = np.maximum(variances[:own_width], min(hidden, start))

    deviations = np.sqrt(variances)[:, None]
    known, axes = np.linalg.eigh(deviations * precision * deviations.T)
    known, seen = known.clip(0)[:, None], axes.T @ (deviations * seen)
    # The classes' errors add up to nothing, so a contrast holds more error than a class does.
    strengths, contrasts = _contrasts(known, seen * np.sqrt(1 - 1 / len(priors)), strengths)
    turned = seen @ contrasts * strengths / (1 + known * strengths)
    found = deviations * (axes @ turned) @ contrasts.T * np.sqrt(errors)
    slopes = found.T * np.sqrt(rows) / noisy.counts[:, None]
    slopes = possible(total, slopes - priors @ slopes, priors)

    unsure = (1 - usual * by_chance) / (1 + known * strengths)
    real = 1 - np.average(unsure, weights=known * turned**2 + np.finfo(float).tiny)
    weighted = slopes * np.sqrt(priors)[:, None]
    doubt, whole = (np.sum(weighted @ it * weighted) for it in (cleaned.doubt, cleaned.total))
    real *= 1 - doubt / max(whole, np.finfo(float).tiny)
    return Posterior(noisy, total, cleaned.floor, slopes, float(1 - real))


def _party_variances(
    precision: Floats, seen: Floats, strengths: Floats, owners: Indices, start: float, chance: float
) -> Floats:
    """For each column, by MacKay's rule. The classes count as one, weighted by their strength."""
    width, weights = len(owners), strengths / strengths.sum()
    strength = weights @ strengths
    # These give the inverse's diagonal, plus entries that cancel where the table is wider.
    probes = (np.arange(width)[:, None] % _PROBES == np.arange(min(width, _PROBES))) * 1.0
    variances = np.full(width, start)
    for _ in range(_ROUNDS):
        system = precision + np.diag(1 / (strength * variances))
        solved = np.linalg.solve(system, np.hstack([seen, precision @ probes]))
        found, probed = np.hsplit(solved, [len(weights)])
        determined = np.bincount(owners, np.sum(probed * probes, axis=1)).clip(1e-12)
        fitted = np.bincount(owners, found**2 @ weights) / determined / strength
        variances = np.maximum(fitted, _LEAST_VARIANCE * chance)[owners]
    return variances


def _contrasts(known: Floats, seen: Floats, expected: Floats) -> tuple[Floats, Floats]:
    """By the same rule, the prior's covariance between classes, as eigenvalues and eigenvectors.

    Graded classes, say, differ in one contrast only. It takes as many well-known directions as
    there are classes to move the prior halfway from the `expected` variances.
    """
    strengths, contrasts, stiffness = expected, np.eye(len(expected)), len(expected)
    for _ in range(_ROUNDS):
        kept = strengths / (1 + known * strengths)
        found = kept * (seen @ contrasts) @ contrasts.T
        scaling = contrasts / np.sqrt(np.sum(known * kept, axis=0) + stiffness) @ contrasts.T
        covariance = scaling @ (found.T @ found + stiffness * np.diag(expected)) @ scaling
        strengths, contrasts = np.linalg.eigh(covariance)
    return strengths, contrasts


def possible(total: Floats, slopes: Floats, priors: Floats) -> Floats:
    """The slopes, bent so that no direction separates the classes perfectly."""
    roots = np.sqrt(priors)[:, None]
    squares, turn = np.linalg.eigh(roots * (slopes @ total @ slopes.T) * roots.T)
    correlations = np.sqrt(squares.clip(0.5))  # smaller ones stay as they are
    bent: Floats = turn * (capped(correlations) / correlations) @ turn.T @ (roots * slopes) / roots
    return bent
