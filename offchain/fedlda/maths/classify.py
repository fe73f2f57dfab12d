"""Classes from reduced rows, and how good they are."""

import numpy as np

from fedlda.maths.arrays import Codes, Floats


def log_odds(
    reduced: Floats, centroids: Floats, priors: Floats, slopes: Floats | None = None
) -> Floats:
    """Each class's log probability, up to a constant per row.

    `slopes` are the centroids times the inverse of the covariance within a class, if that is not I.
    """
    slopes = centroids if slopes is None else slopes
    odds: Floats = reduced @ slopes.T + (np.log(priors) - np.sum(slopes * centroids, axis=1) / 2)
    return odds


def probabilities(odds: Floats) -> Floats:
    weights = np.exp(odds - odds.max(axis=1, keepdims=True))
    shares: Floats = weights / weights.sum(axis=1, keepdims=True)
    return shares


def ranking(scores: Floats, labels: Codes) -> dict[str, float]:
    """AUC and KS, if both classes occur.

    SciPy's `mannwhitneyu` and `ks_2samp` agree, but take five times as long, and load slowly.
    """
    first, second = np.sort(scores[labels == 0]), np.sort(scores[labels == 1])
    if not (len(first) and len(second)):
        return {}
    below, up_to = np.searchsorted(first, second), np.searchsorted(first, second, "right")
    # The gap between the two distributions peaks just before or just after a step of the second.
    before = below / len(first) - np.searchsorted(second, second) / len(second)
    after = up_to / len(first) - np.searchsorted(second, second, "right") / len(second)
    gap = max(np.abs(before).max(), np.abs(after).max())
    return {"auc": float(np.mean(below + up_to) / 2 / len(first)), "ks": float(gap)}
