"""What the initiator can make of the whole projection: classes, and how good they are."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np
import polars as pl
from msgspec.structs import replace

from fedlda.encoding.label_types import typed
from fedlda.encoding.model import Classifier, Decision, Model
from fedlda.encoding.unusual import Unusual
from fedlda.errors import counted
from fedlda.maths import classify, validation
from fedlda.maths.arrays import Codes, Flags, Floats, Indices
from fedlda.maths.calibration import calibrate
from fedlda.maths.validation import Gain
from fedlda.report.quality import HELD_OUT, SEEN, TRAINING, Quality
from fedlda.tables.people import people_of
from fedlda.tables.rows import NO_CLASS, Rows, components
from fedlda.tables.text import canonical

_ODDS_ROWS = 4000  # at a time


@dataclass(frozen=True, repr=False)
class Projected:
    """Some of the initiator's rows, with every party's part added up."""

    rows: Rows
    whole: Floats
    alone: Floats  # under its baseline
    known_to: list[Flags]  # for each participant, where unmatched rows are kept
    parts: list[Floats]  # each participant's own, as `whole`; none where only their sum is known

    def where(self, chosen: Flags) -> Projected:
        rows = Rows(self.rows.table, self.rows.in_file[chosen])
        known_to = [known[chosen] for known in self.known_to]
        parts = [part[chosen] for part in self.parts]
        return Projected(rows, self.whole[chosen], self.alone[chosen], known_to, parts)


def projected_from(
    parts: Sequence[tuple[Rows, Floats, Model]], alone: Floats, keep_parts: bool = True
) -> Projected:
    """For one who holds every party's rows and part, the initiator's first."""
    (first, own, model), *others = parts
    known_to = [first.from_job(rows.known) for rows, _, _ in others if model.keep_unmatched]
    whole = own.copy(order="F")
    kept = [np.empty_like(whole) for _ in others if keep_parts]
    for place, other in enumerate(others):
        for component, values in enumerate(_in_order_of(first, *other)):
            whole[:, component] += values
            if keep_parts:
                kept[place][:, component] = values
    return Projected(first, whole, alone, known_to, kept)


def _in_order_of(first: Rows, rows: Rows, part: Floats, model: Model) -> Iterator[Floats]:
    """A participant's part for the initiator's rows. Each component overwrites the last."""
    places, taken = first.from_job(rows.places).astype(np.intp), np.empty(len(first))
    lacking = np.flatnonzero(places < 0)
    for column, unknown in zip(part.T, model.presence_part(held=False), strict=True):
        if len(column):
            column.take(places, out=taken, mode="clip")
        taken[lacking] = unknown
        yield taken


def class_column(name: str, known: Classifier, codes: Indices) -> pl.Series:
    return pl.Series(name, typed(known.classes, known.label_type)).gather(codes)


def known_columns(known_to: Sequence[Flags]) -> list[pl.Series]:
    return [pl.Series(f"known_to_{seat}", it) for seat, it in enumerate(known_to, 1)]


def predictions(
    known: Classifier, whole: Floats, known_to: Sequence[Flags], parts: Sequence[Floats]
) -> list[pl.Series]:
    """With each participant's part of `ld1`, if there is an `ld1`."""
    odds = known.log_odds(whole)
    shares = zip(known.classes, classify.probabilities(odds).T, strict=True)
    return [
        *components(whole),
        class_column("predicted", known, odds.argmax(axis=1)),
        *(pl.Series(f"p_{name}", share) for name, share in shares),
        *known_columns(known_to),
        *(pl.Series(f"part_{seat}", it[:, 0]) for seat, it in enumerate(parts, 1) if it.shape[1]),
    ]


def unusual_column(rows: Rows, model: Model) -> pl.Series:
    pieces = rows.map(Unusual(rows.table.columns, model), label="Checking rows")
    return pl.Series("unusual", list(chain.from_iterable(pieces)), pl.String)


def unusual_notices(unusual: pl.Series) -> list[str]:
    if not len(found := unusual.drop_nulls()):
        return []
    verb, where = ("is", "in") if len(found) == 1 else ("are", "most often in")
    return [
        f"{counted(len(found), 'row')} {verb} far outside training, or blank, {where} "
        f"{found.mode().sort()[0]}. Such a score is a guess: see the column 'unusual'."
    ]


def labels_of(known: Classifier, rows: Rows) -> Codes:
    """Each row's place among the model's classes, or `NO_CLASS`."""
    loose = canonical(pl.Series(known.classes, dtype=pl.String))
    codes = {name: code for names in (loose, known.classes) for code, name in enumerate(names)}
    spelled = zip(rows.classes, canonical(pl.Series(rows.classes, dtype=pl.String)), strict=True)
    table = [codes.get(name, codes.get(key, NO_CLASS)) for name, key in spelled]
    return np.array(table or [NO_CLASS], np.uint8).take(rows.labels)


@dataclass(frozen=True, repr=False)
class Scored:
    """Rows under one model. With many classes their log odds are too large to keep."""

    decision: Decision
    reduced: Floats

    def odds(self, rows: Indices | slice = slice(None)) -> Floats:
        return self.decision.log_odds(self.reduced[rows])

    def margins(self) -> Floats:
        """Of two classes, the second's log odds."""
        return np.diff(self.odds())[:, 0]

    def predicted(self) -> Indices:
        starts = range(0, len(self.reduced), _ODDS_ROWS)
        return np.concatenate([self.odds(slice(at, at + _ODDS_ROWS)).argmax(1) for at in starts])


@dataclass(frozen=True, repr=False)
class Outcomes:
    """Rows of a class that the model knows, under the model and under its baseline."""

    measured_on: str
    pooled: Scored
    alone: Scored
    labels: Codes
    people: Indices
    parts: Sequence[Floats] = ()  # as in `Projected`

    def quality(self) -> Quality:
        """Accuracy; and for two classes, AUC and KS."""
        pooled, alone = self._figures(self.pooled), self._figures(self.alone)
        gain = None if self.measured_on in (TRAINING, SEEN) else self.gain_over(self.alone)
        return Quality(self.measured_on, len(self.labels), pooled, alone, gain)

    def gain_over(self, other: Scored) -> Gain | None:
        """In AUC, or past two classes in accuracy."""
        pooled, labels, people = self.pooled, self.labels, self.people
        if len(pooled.decision.priors) == 2:
            return validation.auc_gain(pooled.margins(), other.margins(), labels == 1, people)
        hits, other_hits = pooled.predicted() == labels, other.predicted() == labels
        return validation.accuracy_gain(hits, other_hits, people)

    def _figures(self, model: Scored) -> dict[str, float]:
        two = len(model.decision.priors) == 2
        ranking = classify.ranking(model.margins(), self.labels) if two else {}
        return ranking | {"accuracy": float(np.mean(model.predicted() == self.labels))}


def outcomes_of(model: Model, projected: Projected, measured_on: str) -> Outcomes | None:
    """None if no row has one of the model's classes."""
    assert model.classifier and model.baseline
    labels = labels_of(model.classifier, projected.rows)
    if not (labelled := labels != NO_CLASS).any():
        return None
    chosen = slice(None) if labelled.all() else labelled
    pooled = Scored(model.classifier, projected.whole[chosen])
    alone = Scored(model.baseline, projected.alone[chosen])
    rows = projected.rows
    people = np.arange(len(rows)) if measured_on == TRAINING else people_of(rows)
    parts = [part[chosen] for part in projected.parts]
    return Outcomes(measured_on, pooled, alone, labels[chosen], people[chosen], parts)


def calibrated(model: Model, held_out: Projected) -> Model:
    assert model.classifier and model.baseline
    if not (seen := outcomes_of(model, held_out, HELD_OUT)):
        return model
    pooled, alone = (
        calibrate(scored.odds(), seen.labels, seen.people) for scored in (seen.pooled, seen.alone)
    )
    classifier = replace(model.classifier, calibration=pooled)
    return replace(
        model, classifier=classifier, baseline=replace(model.baseline, calibration=alone)
    )
