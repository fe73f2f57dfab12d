"""`model.json`: a party's weight for each of its features, and the initiator's classes."""

from collections.abc import Sequence
from typing import Annotated

import msgspec
import numpy as np
from msgspec import Meta
from msgspec.structs import replace

from fedlda.crypto.keys import commit_document
from fedlda.encoding.bands import Bands
from fedlda.encoding.columns import Column
from fedlda.encoding.features import Feature
from fedlda.encoding.label_types import LabelType, spells
from fedlda.encoding.profiles import Profile
from fedlda.maths import classify
from fedlda.maths.arrays import Floats
from fedlda.maths.calibration import Calibration

Positive = Annotated[float, Meta(gt=0)]
Hash = Annotated[str, Meta(pattern="^0x[0-9a-f]{64}$")]


def weights_of(features: Sequence[Feature], components: int) -> Floats:
    return np.array([f.weights for f in features], np.float64).reshape(len(features), components)


class Decision(msgspec.Struct, frozen=True, omit_defaults=True, kw_only=True):
    """How reduced rows become classes."""

    priors: Annotated[list[Positive], Meta(min_length=2)]
    centroids: list[list[float]]  # (classes, components)
    calibration: Calibration | None = None  # fitted on held-out rows
    within: list[list[float]] | None = None  # the covariance within a class, if it is not I

    @property
    def components(self) -> int:
        return len(self.centroids[0])

    def __post_init__(self) -> None:
        if len(self.priors) != len(self.centroids) or len(set(map(len, self.centroids))) != 1:
            raise ValueError("priors and centroids do not fit each other")
        if self.calibration and len(self.calibration.offsets) != len(self.priors):
            raise ValueError("the calibration does not fit the classes")
        if self.within and {len(self.within), *map(len, self.within)} != {self.components}:
            raise ValueError("the covariance does not fit the components")

    @property
    def slopes(self) -> Floats:
        """Of each class's log odds, along the components."""
        centroids = np.array(self.centroids)
        return centroids @ np.linalg.pinv(self.within, hermitian=True) if self.within else centroids

    def log_odds(self, reduced: Floats) -> Floats:
        odds = classify.log_odds(
            reduced, np.array(self.centroids), np.array(self.priors), self.slopes
        )
        return self.calibration(odds) if self.calibration else odds


class Classifier(Decision, frozen=True, omit_defaults=True, kw_only=True):
    label: str
    classes: list[str]
    label_type: LabelType = "text"

    def __post_init__(self) -> None:
        super().__post_init__()
        if not spells(self.classes, self.label_type):
            raise ValueError("the classes are not of the labels' type")


class Baseline(Decision, frozen=True, omit_defaults=True, kw_only=True):
    """What the initiator would have without partners: LDA on all its own training rows."""

    features: list[Feature]

    @property
    def weights(self) -> Floats:
        return weights_of(self.features, self.components)


class Presence(msgspec.Struct, frozen=True):
    """The mark that is 1 for a person whom the participant holds, and 0 for any other."""

    mean: float
    weights: tuple[float, ...]


class TrainedRows(msgspec.Struct, frozen=True):
    """How many rows a model was trained on, and a keyed hash of 8 bytes for a sample of them."""

    count: int
    marks: bytes

    def __post_init__(self) -> None:
        if not self.marks or len(self.marks) % 8:
            raise ValueError("the marks of the training rows are not whole")


class Model(msgspec.Struct, frozen=True, omit_defaults=True, kw_only=True):
    """A party's part is the sum over its features of (value - mean) * weights."""

    version: int
    job: int
    contract: str
    result_hash: Hash
    seat: int
    ranks: tuple[int, ...]  # each party's, for the guard on parts
    components: int
    ids: tuple[str, ...]
    exact_ids: bool
    keep_unmatched: bool = False
    features: list[Feature]
    presence: Presence | None = None
    steps: tuple[Positive, ...] = ()  # in format 2, what a part was rounded to
    epsilon: float | None = None  # of a protected job
    bands: Bands | None = None  # a participant's own
    depth: float = 0.0  # of a participant's training rows
    partners: list[Bands] = []  # the initiator's copy of each participant's
    coverage: tuple[float, ...] = ()  # the share of the initiator's IDs that each participant held
    shared: float = 0.0  # the share of them that the job used
    profiles: list[Profile] = []
    classifier: Classifier | None = None  # the initiator's alone, as is the baseline
    baseline: Baseline | None = None
    trained_rows: TrainedRows | None = None  # the initiator's
    salt: bytes = b""  # so that the digest on the chain tells nothing of the model
    digest: str = ""

    def __post_init__(self) -> None:
        known, alone = self.classifier, self.baseline
        rows = [one.weights for one in (*self.features, self.presence) if one]
        rows += [bands.steps for bands in (self.bands, *self.partners) if bands]
        if {*map(len, rows), known.components if known else self.components} != {self.components}:
            raise ValueError("weights or centroids do not fit the components")
        if (known is None) != (alone is None) or (known is None) == (self.seat == 0):
            raise ValueError("just the initiator has a classifier and a baseline")
        if known and alone and not len(known.classes) == len(known.priors) == len(alone.priors):
            raise ValueError("priors do not fit the classes")
        if alone and any(len(f.weights) != alone.components for f in alone.features):
            raise ValueError("the baseline's weights do not fit its components")

    def salted_digest(self) -> bytes:
        """Of what the model says, however its file is laid out."""
        plain = msgspec.to_builtins(replace(self, digest=""))
        return commit_document("model", plain)

    def stamped(self) -> Model:
        return replace(self, digest=f"0x{self.salted_digest().hex()}")

    @property
    def columns(self) -> list[Column]:
        grouped: dict[str, list[Feature]] = {}
        for feature in (*self.features, *(self.baseline.features if self.baseline else ())):
            grouped.setdefault(feature.column, []).append(feature)
        return [
            Column(name, its[0].kind, _categories(its), its[0].notation)
            for name, its in grouped.items()
        ]

    @property
    def weights(self) -> Floats:
        return weights_of(self.features, self.components)

    @property
    def presence_mean(self) -> float:
        """The share of the training rows that we held, or 0 where the model does not say."""
        return self.presence.mean if self.presence else 0.0

    def presence_part(self, held: bool) -> Floats:
        """What it adds to a part that we hold a person. For any other person, it is the part."""
        if not self.presence:
            return np.zeros(self.components)
        part: Floats = (held - self.presence.mean) * np.array(self.presence.weights)
        return part


def _categories(features: Sequence[Feature]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(name for feature in features for name in feature.categories))
