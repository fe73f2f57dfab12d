"""The column by which the latest rows are held out."""

from dataclasses import dataclass

import numpy as np

from fedlda.encoding.columns import Column
from fedlda.maths.arrays import Floats, Indices


@dataclass(frozen=True, repr=False)
class Recency:
    """How late each row of the table is."""

    column: Column
    values: Floats

    def span(self, rows: Indices) -> str:
        values = self.values[rows]
        if np.isnan(values).all():
            return "blank"
        first, last = (self._spelled(end(values)) for end in (np.nanmin, np.nanmax))
        return first if first == last else f"{first} to {last}"

    def _spelled(self, value: float) -> str:
        if self.column.kind == "date":
            return str(np.datetime64(int(np.floor(value)), "D"))
        return f"{value:.15g}"
