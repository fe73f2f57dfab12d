"""The initiator's scores, from its own cells and its partners' entries.

A batch and a live job both score through this, so that they agree on every row.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral

import numpy as np
import polars as pl
from msgspec.structs import replace

from fedlda.encoding import products, reasons
from fedlda.encoding.bands import Bands
from fedlda.encoding.columns import Column
from fedlda.encoding.encoder import Encoder
from fedlda.encoding.entries import DOWN, REASON_BYTES, UP, steps_in
from fedlda.encoding.model import Model
from fedlda.encoding.reasons import NO_COLUMN, Ranked, Reasons
from fedlda.encoding.unusual import Unusual
from fedlda.errors import InputError
from fedlda.limits import MAX_REASONS
from fedlda.maths.arrays import Codes, Flags, Floats, Indices
from fedlda.report import scores


@dataclass(frozen=True)
class Partner:
    name: str
    bands: Bands
    reasons: Sequence[str]


@dataclass(frozen=True, repr=False)
class Scores:
    whole: Floats
    alone: Floats  # under the initiator's baseline
    columns: list[pl.Series]


def reason_count(asked: object) -> int:
    if asked is not None and not (isinstance(asked, Integral) and 1 <= int(asked) <= MAX_REASONS):
        raise InputError(
            f"`reasons` must be a whole number from 1 to {MAX_REASONS}, not {asked!r}."
        )
    return int(asked or 0)


def reason_columns(ranked: Ranked, names: Sequence[str]) -> list[pl.Series]:
    spelled = pl.Series([*names, None], dtype=pl.String)
    places = np.where(ranked["column"] == NO_COLUMN, len(names), ranked["column"])
    return [spelled.gather(column).alias(f"reason_{k}") for k, column in enumerate(places.T, 1)]


def without_partners(model: Model) -> Model:
    """The initiator's baseline, as a model in its own right."""
    known, alone = model.classifier, model.baseline
    assert known and alone
    classifier = replace(
        known,
        priors=alone.priors,
        centroids=alone.centroids,
        calibration=alone.calibration,
        within=alone.within,
    )
    return replace(
        model,
        features=alone.features,
        components=alone.components,
        classifier=classifier,
        partners=[],
    )


class Scorecard:
    def __init__(
        self, columns: Sequence[Column], model: Model, partners: Sequence[Partner], count: int
    ) -> None:
        """It gives `count` reasons for each row."""
        assert model.classifier and model.baseline
        self._model, self._known, self._partners = model, model.classifier, partners
        self._maps = [(Encoder(columns, it.features), it.weights) for it in (model, model.baseline)]
        self._unusual = Unusual(columns, model)
        self._reasons = Reasons(columns, model.features, count) if count else None

    def __call__(self, cells: Floats, rows: Indices, entries: Codes, held: Flags) -> Scores:
        """`entries` and `held` are by row, and then by partner."""
        both, components = products.project(self._maps, cells, rows), self._model.components
        parts = [
            partner.bands.part(steps_in(entries[:, place]), held[:, place])
            for place, partner in enumerate(self._partners)
        ]
        whole = sum(parts, both[:, :components])
        known_to = list(held.T) if self._model.keep_unmatched else []
        columns = scores.predictions(self._known, whole, known_to, parts)
        columns.append(pl.Series("unusual", self._unusual(cells, rows), pl.String))
        if own := self._reasons:
            slopes, odds = self._known.slopes, self._known.log_odds(whole)
            toward, along = reasons.directions(whole, slopes, odds)
            names, ranked = list(own.names), [own(cells, rows, along)]
            for place, (partner, part) in enumerate(zip(self._partners, parts, strict=True)):
                chosen = _reason_of(entries[:, place], held[:, place], part, along)
                ranked.append(
                    reasons.ranked_alone(len(names) + chosen, np.sum(part * along, axis=1))
                )
                names += [f"(unknown to {partner.name})", partner.name, *partner.reasons]
            columns.append(scores.class_column("pushed_toward", self._known, toward))
            columns += reason_columns(reasons.strongest(ranked), names)
        return Scores(whole, both[:, components:], columns)


def no_scores(columns: Sequence[Column], model: Model, reasons: int) -> pl.DataFrame:
    """The fields that scores will have, which are known before any partner has answered."""
    ones, partners = (1.0,) * model.components, len(model.ranks) - 1
    card = Scorecard(columns, model, [Partner("", Bands(ones, ones, ones), [])] * partners, reasons)
    entries = np.empty((0, partners, model.components + REASON_BYTES), np.uint8)
    cells, held = np.empty((0, len(columns))), np.empty((0, partners), bool)
    return pl.DataFrame(card(cells, np.empty(0, np.intp), entries, held).columns)


def _reason_of(entries: Codes, held: Flags, part: Floats, along: Floats) -> Indices:
    """0 for a stranger, 1 for the partner as a whole, and from there on its own reasons.

    Those speak of `ld1`, so one is given only where the partner's push along `ld1` is that way.
    """
    offered = np.where(along[:, :1].sum(axis=1) > 0, entries[:, UP], entries[:, DOWN])
    pushes = np.sum(part[:, :1] * along[:, :1], axis=1) > 0
    chosen: Indices = held * (1 + pushes * offered.astype(np.int32))
    return chosen
