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
from fedlda.maths.lda import discriminants
from fedlda.protocol.preparation import Preparation


def weigh(prepared: Preparation, rotated: Floats, alone: Floats) -> list[Feature]:
    """Undo the rotation and the scaling."""
    scales = prepared.scales[:, None]
    both = (prepared.rotation.T @ rotated / scales).tolist(), (alone / scales).tolist()
    return [
        replace(feature, weights=tuple(weights), weights_alone=tuple(own))
        for feature, weights, own in zip(prepared.features, *both, strict=True)
    ]


def fit_alone(terms: Terms, prepared: Preparation, components: int) -> Floats:
    """What the initiator would have without its partners; nothing, where LDA cannot be done."""
    with suppress(Refusal):
        return discriminants(prepared.moments, terms.shrinkage).scalings[:, :components]
    return np.zeros((len(prepared.features), 0))


def classifier(
    label: str, classes: Sequence[str], prepared: Preparation, centroids: Floats, alone: Floats
) -> Classifier:
    own = prepared.moments
    priors = (own.counts / own.rows).tolist()
    return Classifier(
        label, list(classes), priors, centroids.tolist(), (own.means @ alone).tolist()
    )
