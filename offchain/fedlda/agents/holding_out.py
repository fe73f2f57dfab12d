"""The rows that the initiator keeps out of training, and how it chose them, in words."""

from dataclasses import dataclass

import numpy as np

from fedlda.errors import counted
from fedlda.maths.arrays import Flags, Indices, Ring
from fedlda.protocol import holdout
from fedlda.tables.people import person_tags
from fedlda.tables.recency import Recency
from fedlda.tables.rows import Rows
from fedlda.tables.table import Table


@dataclass(frozen=True, repr=False)
class HoldOut:
    marks: Flags  # for each row of the table, as are the lots
    lots: Ring
    person: str  # the ID column that the lots were drawn on
    recency: Recency | None

    @classmethod
    def of(cls, table: Table, fraction: float) -> HoldOut:
        recency = table.recency
        person, lots = person_tags(table, holdout.LOTTERY_KEY)
        marks = holdout.choose(fraction, table.usable, lots, recency.values if recency else None)
        return cls(marks, lots, person, recency)

    def describe(self, rows: Rows) -> str:
        """Of the job's `rows`."""
        held, trained = self._sides(rows)
        said = f"The hold-out is {len(held):,} of the {len(rows):,} rows"
        if not (recency := self.recency):
            return f"{said}, drawn by lot on {self.person!r}. It is not out of time."
        return (
            f"{said}, the latest by {recency.column.name!r}: {recency.span(held)}. "
            f"The training rows have {recency.span(trained)}."
        )

    def cautions(self, rows: Rows) -> list[str]:
        """Only a hold-out of the latest rows can part a person's."""
        if not self.recency or len(rows.table.id_names) == 1:
            return []
        held, trained = (np.unique(self.lots[side]) for side in self._sides(rows))
        if not (both := len(np.intersect1d(held, trained, assume_unique=True))):
            return []
        return [
            f"Of the hold-out's {counted(len(held), 'value')} of {self.person!r}, {both:,} are in "
            "the training rows too. The model can recognise those people, so the gain says nothing "
            "of new ones. Without `holdout_by`, whole people are held out."
        ]

    def _sides(self, rows: Rows) -> tuple[Indices, Indices]:
        held = self.marks.take(rows.in_file)
        return rows.in_file[held], rows.in_file[~held]
