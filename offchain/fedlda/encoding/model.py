"""A party's model: a weight for each of its features."""

import cbor2
import msgspec
import numpy as np

from fedlda.crypto.keys import commit
from fedlda.encoding.columns import Column
from fedlda.encoding.features import Feature
from fedlda.maths.arrays import Floats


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
    salt: bytes = b""  # so that the digest on the chain tells nothing of the model

    @property
    def digest(self) -> bytes:
        return commit("model", cbor2.dumps(msgspec.to_builtins(self), canonical=True))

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
