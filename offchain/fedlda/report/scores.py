"""What the initiator can make of the whole projection: classes, and how good they are."""

from collections.abc import Sequence
from dataclasses import dataclass

import msgspec
import numpy as np
import polars as pl
from msgspec.structs import replace

from fedlda.encoding.label_types import typed
from fedlda.encoding.model import Classifier, Model
from fedlda.maths import classify, validation
from fedlda.maths.arrays import Codes, Flags, Floats, Indices
from fedlda.maths.calibration import calibrate
from fedlda.maths.validation import Gain
from fedlda.tables.rows import NO_CLASS, Rows, add_parts, components
from fedlda.tables.text import canonical

_NAMES = {"auc": "AUC", "ks": "KS", "accuracy": "accuracy"}


class Quality(msgspec.Struct, frozen=True, omit_defaults=True):
    measured_on: str  # "training rows", "held-out rows" or "labelled rows"
    rows: int
    pooled: dict[str, float]
    alone: dict[str, float]  # LDA on the initiator's own columns
    gain: Gain | None = None  # in AUC, or past two classes in accuracy; never on training rows

    @property
    def figures(self) -> list[tuple[str, float, float]]:
        return [(_NAMES[key], value, self.alone[key]) for key, value in self.pooled.items()]

    def describe(self) -> str:
        pairs = ", ".join(f"{name} {a:.4f} against {b:.4f}" for name, a, b in self.figures)
        return (
            f"On {self.rows:,} {self.measured_on}, against the initiator's columns alone: {pairs}."
        )


@dataclass(frozen=True, repr=False)
class Projected:
    """Some of the initiator's rows, with every party's part added up."""

    rows: Rows
    whole: Floats
    alone: Floats  # under its baseline
    known_to: list[Flags]  # for each participant, where unmatched rows are kept

    def where(self, chosen: Flags) -> "Projected":
        rows = Rows(self.rows.table, self.rows.in_file[chosen])
        known_to = [known[chosen] for known in self.known_to]
        return Projected(rows, self.whole[chosen], self.alone[chosen], known_to)

    def known_columns(self) -> list[pl.Series]:
        return [pl.Series(f"known_to_{seat}", it) for seat, it in enumerate(self.known_to, 1)]


def projected_from(parts: Sequence[tuple[Rows, Floats, Model]], alone: Floats) -> Projected:
    """For one who holds every party's rows and part, the initiator's first."""
    (first, _, model), *others = parts
    known_to = [first.from_job(rows.known) for rows, _, _ in others if model.keep_unmatched]
    return Projected(first, add_parts(parts), alone, known_to)


def class_column(name: str, known: Classifier, codes: Indices) -> pl.Series:
    return pl.Series(name, typed(known.classes, known.label_type)).gather(codes)


def predictions(known: Classifier, projected: Projected) -> pl.DataFrame:
    odds = known.log_odds(projected.whole)
    predicted = class_column("predicted", known, odds.argmax(axis=1))
    shares = zip(known.classes, classify.probabilities(odds).T, strict=True)
    chances = [pl.Series(f"p_{name}", share) for name, share in shares]
    return pl.DataFrame(
        [*components(projected.whole), predicted, *chances, *projected.known_columns()]
    )


def labels_of(known: Classifier, rows: Rows) -> Codes:
    """Each row's place among the model's classes, or `NO_CLASS`."""
    loose = canonical(pl.Series(known.classes, dtype=pl.String))
    codes = {name: code for names in (loose, known.classes) for code, name in enumerate(names)}
    spelled = zip(rows.classes, canonical(pl.Series(rows.classes, dtype=pl.String)), strict=True)
    table = [codes.get(name, codes.get(key, NO_CLASS)) for name, key in spelled]
    return np.array(table or [NO_CLASS], np.uint8).take(rows.labels)


def _labelled_odds(model: Model, projected: Projected) -> tuple[Floats, Floats, Codes]:
    """The log odds of the model and of its baseline, on rows of a class that it knows."""
    assert model.classifier and model.baseline
    labels = labels_of(model.classifier, projected.rows)
    chosen = slice(None) if np.all(labels != NO_CLASS) else labels != NO_CLASS
    pooled = model.classifier.log_odds(projected.whole[chosen])
    return pooled, model.baseline.log_odds(projected.alone[chosen]), labels[chosen]


def calibrated(model: Model, held_out: Projected) -> Model:
    assert model.classifier and model.baseline
    pooled, alone, labels = _labelled_odds(model, held_out)
    classifier = replace(model.classifier, calibration=calibrate(pooled, labels))
    baseline = replace(model.baseline, calibration=calibrate(alone, labels))
    return replace(model, classifier=classifier, baseline=baseline)


def measure(model: Model, projected: Projected, measured_on: str) -> Quality | None:
    """None if no row has one of the model's classes."""
    pooled, alone, labels = _labelled_odds(model, projected)
    if not len(labels):
        return None
    gain = None if measured_on == "training rows" else validation.gain(pooled, alone, labels)
    figures = (classify.quality_of_odds(odds, labels) for odds in (pooled, alone))
    return Quality(measured_on, len(labels), next(figures), next(figures), gain)
