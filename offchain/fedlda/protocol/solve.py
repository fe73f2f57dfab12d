"""Phase Solve, third step: LDA on the sums, and what each party's columns were worth."""

from dataclasses import dataclass, replace

import numpy as np

from fedlda.encoding.features import FEW_ROWS
from fedlda.maths.arrays import Floats
from fedlda.maths.lda import NULL_VARIANCE, Moments, Projection, discriminants, is_above
from fedlda.maths.shapley import NoShares, contributions
from fedlda.protocol import protection
from fedlda.protocol.shapes import Shapes
from fedlda.protocol.unmask import Scatter


@dataclass(frozen=True, repr=False)
class Solution:
    exact: Moments
    solved: Moments  # noisy, in a protected job
    every: Projection  # with the components that the terms do not keep
    projection: Projection
    noise_share: float
    lost: int  # directions across parties that were dropped, though the rows vary along them
    worth: Floats | NoShares  # always from the exact sums, because money rests on it
    digest: bytes

    def covariance(self, weights: Floats) -> Floats:
        """Of the reduced rows. Given the weights, no label moves it."""
        return weights.T @ self.exact.total @ weights


def solve(shapes: Shapes, scatter: Scatter, noise_seed: bytes) -> Solution:
    terms, exact = shapes.terms, scatter.moments
    if terms.epsilon is None:
        solved, noise_share, lost = exact, 0.0, _lost_directions(exact, shapes.ring.length)
    else:
        noisy = protection.add_noise(scatter, terms.epsilon, noise_seed)
        (solved, noise_share), lost = protection.denoise(noisy), 0
    found = discriminants(solved, terms.shrinkage, scatter.standardising)
    projection = found.keeping(solved, terms.components, terms.min_eigenvalue)
    worth = contributions(exact if terms.epsilon is None else _pooled(scatter), shapes.widths)
    every = found.keeping(solved, None, None)
    # More digits of the noise's share would tell the envelopes, which follow the rows.
    return Solution(
        exact, solved, every, projection, round(noise_share, 2), lost, worth, scatter.digest
    )


def _pooled(scatter: Scatter) -> Moments:
    """Tiny classes join the largest: a party's worth would tell its values for the rows in them."""
    counts = scatter.counts
    joined = np.where(counts < FEW_ROWS, counts.argmax(), np.arange(len(counts)))
    merge = np.eye(len(counts), dtype=np.int64)[joined].T
    return replace(scatter, class_sums=merge @ scatter.class_sums, counts=merge @ counts).moments


def _lost_directions(moments: Moments, length: float) -> int:
    if is_above(moments.total, NULL_VARIANCE):
        return 0
    rounding = 1e-13 + 10 * moments.rows / length**2
    variances = np.linalg.eigvalsh(moments.total)
    return int(np.count_nonzero((variances > rounding) & (variances < NULL_VARIANCE)))
