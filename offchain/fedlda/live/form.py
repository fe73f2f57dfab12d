"""A model's predictions as JSON: their fields, and those that need no partner."""

import json
import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import polars as pl

from fedlda.encoding.bands import Bands
from fedlda.encoding.entries import REASON_BYTES
from fedlda.encoding.model import Model
from fedlda.errors import InputError
from fedlda.maths.arrays import Floats, Indices
from fedlda.report.scorecard import Partner, Scorecard, Scores, without_partners
from fedlda.tables.records import RecordReader, Records

STATUS = ("job", "result_hash", "partners", "error", "warning")
Fields = dict[str, object]


class Form:
    def __init__(self, model: Model, reasons: int) -> None:
        self.model, self.reasons, self.reader = model, reasons, RecordReader(model)
        self._alone = Scorecard(self.reader.columns, without_partners(model), [], reasons)
        ones, partners = (1.0,) * model.components, len(model.ranks) - 1
        anyone = [Partner("", Bands(ones, ones, ones), [])] * partners
        self.empty = pl.DataFrame(  # the columns of a batch
            self.card(anyone)(
                np.empty((0, len(self.reader.columns))),
                np.empty(0, np.intp),
                np.empty((0, partners, model.components + REASON_BYTES), np.uint8),
                np.empty((0, partners), bool),
            ).columns
        )
        self._blank = dict.fromkeys([*self.empty.columns, *STATUS])
        if clash := {*model.ids} & {*self._blank, "time"}:
            raise InputError(f"The ID column {clash.pop()!r} has the name of an output column.")

    def card(self, partners: Sequence[Partner]) -> Scorecard:
        return Scorecard(self.reader.columns, self.model, partners, self.reasons)

    def alone(self, cells: Floats, rows: Indices) -> list[pl.Series]:
        """By our own model. Its components are not the joint model's, so none is given."""
        nobody = np.empty((len(rows), 0), bool)
        scores: Scores = self._alone(cells, rows, nobody[:, :, None].view(np.uint8), nobody)
        return scores.columns[scores.whole.shape[1] :]

    def fill(
        self, read: Records, rows: Indices, columns: Sequence[pl.Series], **status: object
    ) -> list[Fields]:
        """A prediction for each record. `columns` have the scores of its `rows`."""
        common = self._blank | status | {"result_hash": self.model.result_hash}
        predictions = [
            dict(zip(self.model.ids, map(_echoed, ids), strict=True)) | common | {"error": error}
            for ids, error in zip(read.ids, read.errors, strict=True)
        ]
        for row, fields in zip(rows.tolist(), _by_row(columns), strict=True):
            predictions[row] |= fields
        return predictions


def _by_row(columns: Sequence[pl.Series]) -> Iterator[Fields]:
    names = [column.name for column in columns]
    for values in zip(*(column.to_list() for column in columns), strict=True):
        yield dict(zip(names, values, strict=True))


def _echoed(value: object) -> object:
    plain = isinstance(value, str | int) or (isinstance(value, float) and math.isfinite(value))
    return value if plain else None


def as_json(prediction: Mapping[str, object]) -> str:
    return json.dumps(prediction, separators=(",", ":"))
