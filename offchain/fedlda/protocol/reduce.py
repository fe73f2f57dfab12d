"""Phase Reduce: a party's rows of W as weights on its own features; and the initiator's classes."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np
from msgspec.structs import replace

from fedlda.encoding.features import Feature
from fedlda.encoding.model import Baseline, Presence
from fedlda.errors import Refusal
from fedlda.maths.arrays import Floats, Indices
from fedlda.maths.lda import Moments, Shrinkage, Standardising, discriminants
from fedlda.protocol.preparation import Axes, Preparation, Standardised


def weigh(prepared: Preparation, rotated: Floats) -> tuple[list[Feature], Presence | None]:
    """Undo the rotation, the whitening and the scaling."""
    weights, mean = prepared.whitening.T @ rotated, prepared.presence
    presence = None if mean is None else Presence(mean, tuple(weights[-1].tolist()))
    return _weighted(prepared.features, weights), presence


def _weighted(features: Sequence[Feature], weights: Floats) -> list[Feature]:
    pairs = zip(features, weights.tolist(), strict=False)
    return [replace(feature, weights=tuple(row)) for feature, row in pairs]


def priors_of(counts: Indices) -> list[float]:
    """A class with no rows counts as half a row, so that its log odds stay finite."""
    held = np.maximum(counts, 0.5)
    return list((held / held.sum()).tolist())


def fit_baseline(
    standard: Standardised, axes: Axes, counts: Indices, shrinkage: Shrinkage, components: int
) -> Baseline:
    """LDA on the initiator's own columns. Where that cannot be done, the priors alone decide."""
    own, width = standard.moments, len(axes.spreads)
    white = Moments(np.eye(width), own.means @ axes.whitening.T, own.counts)
    scalings = np.zeros((width, 0))
    with suppress(Refusal):
        back = Standardising(np.diag(axes.spreads), len(standard.features))
        scalings = discriminants(white, shrinkage, back).scalings[:, :components]
    centroids = np.zeros((len(counts), scalings.shape[1]))
    centroids[counts > 0] = white.means @ scalings
    features = _weighted(standard.features, axes.whitening.T @ scalings / standard.scales[:, None])
    return Baseline(features=features, priors=priors_of(counts), centroids=centroids.tolist())
