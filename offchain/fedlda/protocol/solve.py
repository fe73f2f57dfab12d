"""Phase Solve, third step: LDA on the sums, and what each party's columns were worth."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fedlda.jobs.phases import INITIATOR
from fedlda.maths.arrays import Floats
from fedlda.maths.lda import NULL_VARIANCE, Moments, Projection, discriminants, is_above
from fedlda.maths.shapley import NoShares
from fedlda.protocol import protection, shares
from fedlda.protocol.own_weights import OwnWeights, own_weights
from fedlda.protocol.posterior import posterior
from fedlda.protocol.shapes import Shapes
from fedlda.protocol.unmask import Scatter


@dataclass(frozen=True, repr=False)
class Solution:
    """In a protected job, only `own` and `digest` follow from the exact class sums."""

    solved: Moments
    every: Projection  # with the components that the terms do not keep
    projection: Projection
    worth: Floats | NoShares
    digest: bytes
    coverage: Sequence[float] = ()  # the weight on each party's share
    lost: int = 0  # directions across parties that were dropped, though the rows vary along them
    noise_share: float = 0.0
    own: OwnWeights | None = None


def solve(
    shapes: Shapes, scatter: Scatter, coverage: Sequence[float], noise_seed: bytes
) -> Solution:
    terms, exact, width = shapes.terms, scatter.moments, shapes.widths[INITIATOR]
    weights = shares.coverage_weights(terms, coverage)
    if terms.epsilon is None:
        every, projection = project(shapes, scatter, exact)
        worth = shares.exact_shares(exact, shapes.widths, weights)
        lost = _lost_directions(exact, shapes.ring.length)
        return Solution(exact, every, projection, worth, scatter.digest, weights, lost)

    noisy = protection.add_noise(scatter, terms.epsilon, noise_seed)
    public = posterior(noisy, width)
    every, projection = project(shapes, scatter, public.moments)
    return Solution(
        solved=public.moments,
        every=every,
        projection=projection,
        worth=shares.noisy_shares(noisy, exact.total, shapes.widths, weights, noise_seed),
        digest=scatter.digest,
        coverage=weights,
        # More digits would tell the envelopes, which follow the rows.
        noise_share=round(public.noise_share, 2),
        own=own_weights(public, projection, scatter, width),
    )


def project(shapes: Shapes, scatter: Scatter, moments: Moments) -> tuple[Projection, Projection]:
    """Every component, and those that the terms keep."""
    terms = shapes.terms
    found = discriminants(moments, terms.shrinkage, scatter.standardising)
    kept = found.keeping(moments, terms.components, terms.min_eigenvalue)
    return found.keeping(moments, None, None), kept


def _lost_directions(moments: Moments, length: float) -> int:
    if is_above(moments.total, NULL_VARIANCE):
        return 0
    rounding = 1e-13 + 10 * moments.rows / length**2
    variances = np.linalg.eigvalsh(moments.total)
    return int(np.count_nonzero((variances > rounding) & (variances < NULL_VARIANCE)))
