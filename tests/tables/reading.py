"""Reading a table in a test, and comparing what came of it."""

from dataclasses import replace

import numpy as np
import polars as pl

from fedlda.compute import open_executor
from fedlda.encoding.features import Feature
from fedlda.encoding.model import Model
from fedlda.tables.options import Options
from fedlda.tables.table import read_table

IDS = Options(("id",))
LABELLED = Options(("id",), "y")


def read(source, options=IDS, **more):
    with open_executor() as executor:
        return read_table(source, replace(options, **more), executor)


def content(table):
    cells = np.vstack(table.cells)[table.usable]
    keys = pl.concat(part.keys for part in table.partitions).filter(pl.Series(table.usable))
    columns = [(c.name, c.kind, tuple(map(str.lower, c.categories))) for c in table.columns]
    labels = [table.classes[code] for code in table.labels[table.usable[: len(table.labels)]]]
    return columns, keys.to_list(), labels, np.nan_to_num(cells, nan=-99).tolist()


def values(table, place=0):
    """One column, with None for a blank."""
    return [None if np.isnan(x) else x for x in np.vstack(table.cells)[:, place].tolist()]


def lines(header, rows):
    return "".join(f"{row}\n" for row in [header, *rows])


def model_of(columns, ids=("id",), exact_ids=False):
    """A participant's model that gives each column the weight 1."""
    features = [Feature(c.name, c.kind, 0, c.categories, c.notation, weights=(1,)) for c in columns]
    return Model(
        version=3,
        job=1,
        contract="",
        result_hash="",
        seat=1,
        ranks=(),
        components=1,
        ids=ids,
        exact_ids=exact_ids,
        features=features,
    )
