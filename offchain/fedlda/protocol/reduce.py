"""Phase Reduce: a party's rows of W as a model over its own named columns."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np
from msgspec.structs import replace

from fedlda.encoding.features import Feature
from fedlda.encoding.model import Classifier
from fedlda.errors import Refusal
from fedlda.jobs.terms import Terms
from fedlda.maths.arrays import Floats
from fedlda.maths.lda import Moments, Standardising, discriminants
from fedlda.protocol.preparation import Axes, Preparation, Standardised


def weigh(prepared: Preparation, rotated: Floats, alone: Floats) -> list[Feature]:
    """Undo the rotation, the whitening and the scaling."""
    both = (prepared.whitening.T @ rotated).tolist(), alone.tolist()
    return [
        replace(feature, weights=tuple(weights), weights_alone=tuple(own))
        for feature, weights, own in zip(prepared.features, *both, strict=True)
    ]


def fit_alone(terms: Terms, standard: Standardised, axes: Axes, components: int) -> Floats:
    """What the initiator would have without its partners; nothing, where LDA cannot be done."""
    own, width = standard.moments, len(axes.spreads)
    white = Moments(np.eye(width), own.means @ axes.whitening.T, own.counts)
    with suppress(Refusal):
        back = Standardising(np.diag(axes.spreads), len(standard.features))
        found = discriminants(white, terms.shrinkage, back).scalings[:, :components]
        return axes.whitening.T @ found / standard.scales[:, None]
    return np.zeros((len(standard.features), 0))


def classifier(
    label: str, classes: Sequence[str], standard: Standardised, centroids: Floats, alone: Floats
) -> Classifier:
    own = standard.moments
    priors = (own.counts / own.rows).tolist()
    return Classifier(
        label,
        list(classes),
        priors,
        centroids.tolist(),
        (own.means * standard.scales @ alone).tolist(),
    )
