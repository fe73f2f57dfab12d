"""How late each of the initiator's rows is, for a hold-out of the latest."""

from dataclasses import replace

import numpy as np

from fedlda.errors import InputError
from fedlda.jobs.terms import Terms
from fedlda.tables.options import fold
from fedlda.tables.recency import Recency
from fedlda.tables.sources import Source
from fedlda.tables.table import Table, read_table


def read_recency(source: Source, table: Table, terms: Terms, column: str | None) -> Recency | None:
    """The column is read again by itself, since it need not be one that is trained on."""
    if column is None:
        return None
    if not terms.holdout:
        raise InputError("`holdout_by` needs a job with a `holdout`.")
    if fold(column) == fold(table.options.label or ""):
        raise InputError(
            "`holdout_by` may not name the label: participants see which rows it marks."
        )
    only = replace(table.options, columns=(column,), drop=(), categorical=(), shared=False)
    read = read_table(source, only, table.executor)
    if [one.kind for one in read.columns] not in (["number"], ["date"]):
        raise InputError(f"`holdout_by` needs a column of dates or numbers; {column!r} is not one.")
    if len(read.usable) != len(table.usable):
        raise InputError(f"{table.name} changed while it was being read.")
    return Recency(read.columns[0], np.concatenate(list(table.executor.map(np.ravel, read.cells))))
