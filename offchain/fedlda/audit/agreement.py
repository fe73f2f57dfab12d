"""Whether two machines' results are the same, but for their arithmetic."""

import numpy as np

from fedlda.maths.arrays import Floats
from fedlda.maths.lda import Projection
from fedlda.maths.shapley import NoShares

TOLERANCE = 1e-5  # for W, relative to a component's spread


def same_projection(total: Floats, ours: Projection, theirs: Projection) -> bool:
    """Their W gives the rows the values that ours does, and the rest follows."""
    figures = [[*p.eigenvalues, *p.ratios, p.shrinkage] for p in (ours, theirs)]
    if (len(figures[0]), ours.singular) != (len(figures[1]), theirs.singular):
        return False
    weights, gap = ours.scalings, theirs.scalings - ours.scalings
    spread = np.sum(weights * (total @ weights), axis=0)
    return bool(
        np.all(np.sum(gap * (total @ gap), axis=0) <= TOLERANCE**2 * spread)
        # Weight on a direction with no variance would show only on new rows.
        and np.all(np.linalg.norm(gap, axis=0) <= 100 * TOLERANCE * np.linalg.norm(weights, axis=0))
        and np.all(np.abs(ours.centroids - theirs.centroids) <= TOLERANCE * np.sqrt(spread))
        and np.allclose(figures[0], figures[1], rtol=TOLERANCE, atol=1e-12)
    )


def same_worth(
    ours: Floats | NoShares, theirs: Floats | NoShares, decimals: int | None = None
) -> bool:
    """Theirs may have been rounded to so many `decimals`."""
    if isinstance(ours, NoShares) or isinstance(theirs, NoShares):
        return ours is theirs
    slack = TOLERANCE + (0 if decimals is None else 0.5 * 10.0**-decimals)
    return ours.shape == theirs.shape and np.allclose(ours, theirs, rtol=0, atol=slack)


def same_covariance(ours: Floats, theirs: Floats) -> bool:
    deviations = np.sqrt(np.diag(ours).clip(0))
    return bool(np.all(np.abs(ours - theirs) <= 3 * TOLERANCE * np.outer(deviations, deviations)))
