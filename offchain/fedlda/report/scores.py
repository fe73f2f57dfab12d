"""What the initiator can make of the whole projection: classes, and how good they are."""

import msgspec
import numpy as np
import polars as pl

from fedlda.encoding.model import Classifier
from fedlda.maths import classify
from fedlda.maths.arrays import Floats
from fedlda.tables.rows import Rows, components
from fedlda.tables.text import canonical

_NAMES = {"auc": "AUC", "ks": "KS", "accuracy": "accuracy"}


class Quality(msgspec.Struct, frozen=True):
    measured_on: str  # "training rows" or "labelled rows"
    rows: int
    pooled: dict[str, float]
    alone: dict[str, float]  # LDA on the initiator's own columns

    @property
    def figures(self) -> list[tuple[str, float, float]]:
        return [(_NAMES[key], value, self.alone[key]) for key, value in self.pooled.items()]

    def describe(self) -> str:
        pairs = ", ".join(f"{name} {a:.4f} against {b:.4f}" for name, a, b in self.figures)
        return (
            f"On {self.rows:,} {self.measured_on}, against the initiator's columns alone: {pairs}."
        )


def predictions(known: Classifier, whole: Floats) -> pl.DataFrame:
    odds = classify.log_odds(whole, np.array(known.centroids), np.array(known.priors))
    predicted = pl.Series("predicted", known.classes).gather(odds.argmax(axis=1))
    shares = zip(known.classes, classify.probabilities(odds).T, strict=True)
    return pl.DataFrame(
        [*components(whole), predicted, *(pl.Series(f"p_{c}", p) for c, p in shares)]
    )


def measure(
    known: Classifier, rows: Rows, whole: Floats, alone: Floats, measured_on: str
) -> Quality | None:
    """Over the rows whose label is one of the model's classes; None if there are none."""
    loose = canonical(pl.Series(known.classes, dtype=pl.String))
    codes = {name: code for names in (loose, known.classes) for code, name in enumerate(names)}
    spelled = zip(rows.classes, canonical(pl.Series(rows.classes, dtype=pl.String)), strict=True)
    table = np.array([codes.get(name, codes.get(key, 255)) for name, key in spelled], np.uint8)
    if not np.any(table != 255):
        return None
    labels = table.take(rows.labels)
    if not (labelled := labels != 255).all():
        labels, whole, alone = labels[labelled], whole[labelled], alone[labelled]
    priors = np.array(known.priors)
    pooled = classify.quality(whole, np.array(known.centroids), priors, labels)
    own = classify.quality(alone, np.array(known.centroids_alone), priors, labels)
    return Quality(measured_on, len(labels), pooled, own)
