"""Whether two machines' results are the same, but for their arithmetic."""

import numpy as np

from fedlda.maths.arrays import Floats
from fedlda.maths.lda import Projection
from fedlda.maths.shapley import NoShares
from fedlda.protocol.own_weights import OwnWeights

TOLERANCE = 1e-5  # for W, relative to a component's spread


def same_projection(total: Floats, every: Projection, kept: int, theirs: Projection) -> bool:
    """Their W gives the rows the values that the first `kept` of `every` component of ours do.

    Components whose eigenvalues tie can be turned into each other, and machines differ in that.
    """
    if (kept, every.singular) != (len(theirs.eigenvalues), theirs.singular):
        return False
    figures = [[*p.eigenvalues[:kept], *p.ratios[:kept], p.shrinkage] for p in (every, theirs)]
    ours, weighted = every.scalings, total @ every.scalings
    turn = np.linalg.solve(ours.T @ weighted, weighted.T @ theirs.scalings)
    apart = np.abs(every.eigenvalues[:, None] - every.eigenvalues[:kept])
    apart /= np.maximum(every.eigenvalues[:, None], every.eigenvalues[:kept])
    weights = ours @ turn
    gap, spread = theirs.scalings - weights, np.sum(weights * (total @ weights), axis=0)
    return bool(
        np.allclose(figures[0], figures[1], rtol=TOLERANCE, atol=1e-12)
        and np.allclose(turn.T @ turn, np.eye(kept), rtol=0, atol=2 * TOLERANCE)
        and np.all(np.abs(turn) * apart <= TOLERANCE)
        and np.all(np.sum(gap * (total @ gap), axis=0) <= TOLERANCE**2 * spread)
        # Weight on a direction with no variance would show only on new rows.
        and np.all(np.linalg.norm(gap, axis=0) <= 100 * TOLERANCE * np.linalg.norm(weights, axis=0))
        and np.all(np.abs(every.centroids @ turn - theirs.centroids) <= TOLERANCE * np.sqrt(spread))
    )


def same_worth(
    ours: Floats | NoShares, theirs: Floats | NoShares, steps: Floats | float = 0.0
) -> bool:
    """Theirs may have been rounded to whole `steps`."""
    if isinstance(ours, NoShares) or isinstance(theirs, NoShares):
        return ours is theirs
    slack = TOLERANCE + steps / 2
    return ours.shape == theirs.shape and bool(np.all(np.abs(ours - theirs) <= slack))


def same_covariance(ours: Floats, theirs: Floats, rounding: float = 0.0) -> bool:
    deviations = np.sqrt(np.diag(ours).clip(0))
    allowed = (3 * TOLERANCE + rounding) * np.outer(deviations, deviations)
    return bool(np.all(np.abs(ours - theirs) <= allowed))


def same_own_weights(ours: OwnWeights, theirs: OwnWeights) -> bool:
    """Each figure is judged against the size of its component."""
    sizes = np.linalg.norm(ours.scalings, axis=0) + np.sqrt(np.diag(ours.spread).clip(0))
    gaps = np.vstack([ours.scalings - theirs.scalings, ours.centroids - theirs.centroids])
    return bool(np.all(np.abs(gaps) <= TOLERANCE * sizes)) and same_covariance(
        ours.spread, theirs.spread
    )
