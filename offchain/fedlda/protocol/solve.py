"""Phase Solve, third step: LDA on the sums, and what each party's columns were worth."""

from dataclasses import dataclass

import numpy as np

from fedlda.maths.arrays import Floats
from fedlda.maths.lda import NULL_VARIANCE, Moments, Projection, discriminants
from fedlda.maths.shapley import NoShares, contributions
from fedlda.protocol import protection
from fedlda.protocol.preparation import LENGTH
from fedlda.protocol.shapes import Shapes
from fedlda.protocol.unmask import Scatter


@dataclass(frozen=True, repr=False)
class Solution:
    solved: Moments  # noisy, in a protected job
    projection: Projection
    noise_share: float
    lost: int  # directions across parties that were dropped, though the rows vary along them
    worth: Floats | NoShares  # always from the exact sums, because money rests on it
    spread: Floats  # the covariance of the reduced rows, which no label moves given W
    digest: bytes


def solve(shapes: Shapes, scatter: Scatter, noise_seed: bytes) -> Solution:
    terms, exact = shapes.terms, scatter.moments
    if terms.epsilon is None:
        solved, noise_share, lost = exact, 0.0, _lost_directions(exact)
    else:
        noisy = protection.add_noise(scatter, terms.epsilon, noise_seed)
        (solved, noise_share), lost = protection.denoise(noisy), 0
    found = discriminants(solved, terms.shrinkage, scatter.standardising)
    projection = found.keeping(solved, terms.components, terms.min_eigenvalue)
    spread = projection.scalings.T @ exact.total @ projection.scalings
    worth = contributions(exact, shapes.widths)
    return Solution(solved, projection, noise_share, lost, worth, spread, scatter.digest)


def _lost_directions(moments: Moments) -> int:
    rounding = 1e-13 + 10 * moments.rows / LENGTH**2
    variances = np.linalg.eigvalsh(moments.total)
    return int(np.count_nonzero((variances > rounding) & (variances < NULL_VARIANCE)))
