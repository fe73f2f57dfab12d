"""Phase Solve, in a protected job: the initiator's weights, from its exact sums.

Its labels are no secret from itself. The participants' rows of W stay as they are published, and
all that is read of their columns is noisy. Only the initiator is told the outcome. Nothing here may
fail or change a size on account of a label, since the participants would see that.
"""

from dataclasses import dataclass

import numpy as np

from fedlda.maths.arrays import Floats
from fedlda.maths.lda import Projection
from fedlda.protocol.cleaning import floored, without_noise
from fedlda.protocol.posterior import Posterior, possible
from fedlda.protocol.unmask import Scatter

_LEAST_KEPT = 0.1  # of weights that chance could explain, which still rank better than none
_DISTRUST = 2
_SPARE = 1.01  # a little over 1, in case the initiator's columns separate the classes perfectly
_PULL = 0.01  # toward the public components, which decides what the participants' rows leave open


@dataclass(frozen=True, repr=False)
class OwnWeights:
    scalings: Floats  # the initiator's rows of W
    centroids: Floats
    spread: Floats  # the reduced rows' covariance; here, that within a class


def own_weights(public: Posterior, found: Projection, scatter: Scatter, width: int) -> OwnWeights:
    """LDA on the initiator's `width` columns beside the participants' parts."""
    own, theirs = slice(width), slice(width, None)
    counts = np.maximum(scatter.counts, 0.5)
    priors, total = counts / counts.sum(), public.total
    means = _slopes(public, scatter, total, priors, width) @ total
    means -= priors @ means

    spanned, fixed = np.linalg.qr(found.scalings[theirs])

    def narrowed(matrix: Floats) -> Floats:
        """The participants' columns give way to those that their parts span."""
        return np.hstack([matrix[:, own], matrix[:, theirs] @ spanned])

    ridge: Floats | float = 0.0
    if found.shrinkage:
        standardised = narrowed(np.asarray(np.linalg.inv(scatter.standardising.root.T), float))
        ridge = found.floor * standardised.T @ standardised

    def classes_under(total: Floats) -> tuple[Floats, Floats]:
        """Their means, and the covariance within one."""
        total = floored(narrowed(narrowed(total).T), public.floor)
        slopes = np.asarray(np.linalg.solve(total, narrowed(means).T), float).T
        bent = possible(total, slopes, priors) @ total
        return bent, (1 - found.shrinkage) * (total - bent.T * priors @ bent) + ridge

    centres, within = classes_under(total)
    best = _best_directions(centres, within, priors)[:, : len(found.eigenvalues)]
    usual = (centres @ best).T * priors @ found.centroids / found.eigenvalues
    weights = np.vstack([best[own] @ _mixture(best[theirs], fixed, usual), fixed])
    centres, within = classes_under(_recleaned(public, total, means.T * priors @ means, width))
    return OwnWeights(weights[own], centres @ weights, weights.T @ within @ weights)


def _slopes(
    public: Posterior, scatter: Scatter, total: Floats, priors: Floats, width: int
) -> Floats:
    """The initiator's fit what the participants' leave of its exact sums, shrunk against chance."""
    own, theirs = slice(width), slice(width, None)
    rows, counts = scatter.counts.sum(), np.maximum(scatter.counts, 1)[:, None]
    sums = scatter.class_sums[:, own] - np.outer(scatter.counts, public.noisy.mean[own])
    means, inverse = sums * np.sqrt(rows) / counts, np.linalg.inv(total[own, own])

    # What the participants seem to add is doubted, the more so the less there is left to add.
    roots = np.sqrt(priors)[:, None]
    claimed = roots * public.slopes[:, theirs]
    shared = claimed @ total[theirs, own]
    added = claimed @ total[theirs, theirs] @ claimed.T - shared @ inverse @ shared.T
    room = _SPARE * np.eye(len(priors)) - roots * means @ inverse @ (roots * means).T
    trusted = room @ np.linalg.solve(room + _DISTRUST * public.noise_share * added, claimed) / roots

    left = means - trusted @ total[theirs, own]
    chance = width * (1 / counts - 1 / rows) / np.sum(left**2, axis=1, keepdims=True).clip(1e-30)
    return np.hstack([left * (1 - chance).clip(_LEAST_KEPT) @ inverse, trusted])


def _best_directions(centres: Floats, within: Floats, priors: Floats) -> Floats:
    """As `lda.discriminants`, but it never refuses and drops nothing."""
    variances, axes = np.linalg.eigh(within)
    whitening = axes / np.sqrt(variances.clip(1e-12))
    turned = np.linalg.svd((centres @ whitening).T * np.sqrt(priors), full_matrices=False).U
    best: Floats = whitening @ turned
    return best


def _mixture(theirs: Floats, fixed: Floats, usual: Floats) -> Floats:
    """Components that span the best directions, and whose participants' rows are the `fixed` ones.

    `usual` would give the public components' classes their places, and each keeps its direction.
    """
    pulled = np.vstack([theirs, _PULL * np.eye(len(usual))])
    mixture = np.linalg.lstsq(pulled, np.vstack([fixed, _PULL * usual]))[0]
    kept: Floats = np.where(np.sum(mixture * usual, axis=0) < 0, -mixture, mixture)
    return kept


def _recleaned(public: Posterior, total: Floats, between: Floats, width: int) -> Floats:
    """St, where a correlation that the noise hides is taken to come from the classes alone.

    Taken as 0, it would let two parties that tell the same thing seem to leave no doubt at all.
    """
    noisy, total = public.noisy, total.copy()
    for f, span in enumerate(noisy.spans[1:] if width else [], 1):
        within = without_noise(noisy, 0, f, noisy.products[:width, span] - between[:width, span])
        total[:width, span] = between[:width, span] + within
        total[span, :width] = total[:width, span].T
    return total
