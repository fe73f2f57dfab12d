"""A model's predictions as JSON: their fields, and those that need no partner."""

import json
import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import polars as pl

from fedlda.encoding.model import Model
from fedlda.maths.arrays import Floats, Indices
from fedlda.report.scorecard import Partner, Scorecard, Scores, no_scores, without_partners
from fedlda.tables.records import RecordReader, Records
from fedlda.tables.rows import check_id_names

STATUS = ("job", "result_hash", "partners", "error", "warning")
Fields = dict[str, object]


class Form:
    def __init__(self, model: Model, reasons: int) -> None:
        self.model, self.reasons, self.reader = model, reasons, RecordReader(model)
        self._alone = Scorecard(self.reader.columns, without_partners(model), [], reasons)
        self.empty = no_scores(self.reader.columns, model, reasons)
        self._blank = dict.fromkeys([*self.empty.columns, *STATUS])
        check_id_names(model.ids, [*self._blank, "time"])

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
