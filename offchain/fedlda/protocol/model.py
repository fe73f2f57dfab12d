"""Phase Reduce: a party's rows of W as a model over its own named columns."""

from collections.abc import Sequence
from contextlib import suppress

import msgspec
import numpy as np
from msgspec.structs import replace

from fedlda.errors import Refusal
from fedlda.maths.arrays import Floats
from fedlda.maths.lda import discriminants
from fedlda.protocol.features import Column, Feature
from fedlda.protocol.job import Terms
from fedlda.protocol.preparation import Preparation


class Classifier(msgspec.Struct, frozen=True):
    """The initiator's alone. Centroids are (classes, components)."""

    label: str
    classes: list[str]
    priors: list[float]
    centroids: list[list[float]]
    centroids_alone: list[list[float]]


class Model(msgspec.Struct, frozen=True, omit_defaults=True):
    """`model.json`. A party's part is the sum over its features of (value - mean) * weights."""

    version: int
    job: int
    contract: str
    result_hash: str
    seat: int
    ranks: tuple[int, ...]
    components: int
    ids: tuple[str, ...]
    exact_ids: bool
    features: list[Feature]
    classifier: Classifier | None = None

    def __post_init__(self) -> None:
        known = self.classifier
        rows = [
            *(feature.weights for feature in self.features),
            *(known.centroids if known else ()),
        ]
        if any(len(row) != self.components for row in rows):
            raise ValueError("weights or centroids do not fit the components")
        if known and not len(known.classes) == len(known.priors) == len(known.centroids):
            raise ValueError("priors or centroids do not fit the classes")

    @property
    def columns(self) -> list[Column]:
        grouped: dict[str, list[Feature]] = {}
        for feature in self.features:
            grouped.setdefault(feature.column, []).append(feature)
        return [
            Column(name, its[0].kind, tuple(c for f in its for c in f.categories), its[0].notation)
            for name, its in grouped.items()
        ]

    @property
    def weights(self) -> Floats:
        """Each feature's weights, then any that it has in LDA on the initiator's columns alone."""
        alone = len(self.classifier.centroids_alone[0]) if self.classifier else 0
        rows = [feature.weights + feature.weights_alone for feature in self.features]
        return np.array(rows, np.float64).reshape(len(rows), self.components + alone)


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
