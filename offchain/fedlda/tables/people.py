"""Whose rows they are. With an ID such as customer and month, one person has many rows."""

from dataclasses import replace
from functools import partial

import numpy as np

from fedlda.crypto.keys import commit
from fedlda.maths.arrays import Indices, Ring
from fedlda.tables.ids import id_keys
from fedlda.tables.partition import Partition, tags_of
from fedlda.tables.rows import Rows
from fedlda.tables.table import Table
from fedlda.tables.text import as_text


def person_tags(table: Table, key: bytes) -> tuple[str, Ring]:
    """The ID column with the most values, which names the person; and a word for each row's."""
    if len(table.id_names) == 1:
        return table.id_names[0], table.tags(key)[:, 0]
    columns = []
    for place, name in enumerate(table.id_names):
        work = partial(_column_tags, key, place, table.options.exact_ids)
        columns.append((name, np.concatenate(list(table.executor.map(work, table.partitions)))))
    return max(columns, key=lambda column: len(np.unique(column[1])))


def people_of(rows: Rows) -> Indices:
    """A number for each row's person."""
    if len(rows.table.id_names) == 1:
        return np.arange(len(rows))
    _, tags = person_tags(rows.table, commit("people"))
    return np.unique(tags.take(rows.in_file), return_inverse=True)[1]


def row_tags(table: Table, rows: Indices, key: bytes) -> Ring:
    """A word for the whole ID of each of these ascending rows."""
    pieces = table.executor.map(partial(_row_tags, key), table.partitions, table.by_partition(rows))
    return np.concatenate(list(pieces))


def _column_tags(key: bytes, place: int, exact: bool, partition: Partition) -> Ring:
    keys = id_keys([as_text(partition.ids.to_series(place))], exact)
    return tags_of(key, replace(partition, keys=keys))[:, 0]


def _row_tags(key: bytes, partition: Partition, rows: Indices) -> Ring:
    return tags_of(key, replace(partition, keys=partition.keys[rows]))[:, 0]
