"""The IDs of one piece of a table, and the work on them. It runs where the piece is held."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl
from blake3 import blake3

from fedlda.crypto.tags import cmac_all
from fedlda.maths.arrays import Floats, Indices, Ring
from fedlda.tables import text
from fedlda.tables.sheet import Lines

_TAG_ROWS = 1 << 14  # at a time, to stay in cache


@dataclass(frozen=True, repr=False)
class Partition:
    ids: pl.DataFrame  # as the file spells them
    keys: pl.Series
    lines: Lines

    def __sizeof__(self) -> int:
        return int(self.ids.estimated_size() + self.keys.estimated_size()) + 36 * len(self.keys)


def digest_of(partition: Partition, cells: Floats) -> bytes:
    hasher = blake3()
    data, lengths = text.end_to_end(partition.keys)
    for part in (data, lengths, cells):
        hasher.update(part if isinstance(part, bytes) else part.reshape(-1).view(np.uint8).data)
    return hasher.digest()


def tags_of(key: bytes, partition: Partition) -> Ring:
    tags = np.empty((len(partition.keys), 2), np.uint64)
    for start in range(0, len(tags), _TAG_ROWS):
        keys = partition.keys.slice(start, _TAG_ROWS)
        tags[start : start + _TAG_ROWS] = cmac_all(key, *text.end_to_end(keys))
    return tags


def describe_rows(partition: Partition, cells: Floats, rows: Indices) -> pl.DataFrame:
    """What it takes to tell whether rows with one ID are the same, and where they stand."""
    lines = partition.lines
    content = pl.DataFrame(np.column_stack([np.zeros(len(rows)), cells[rows]]))
    return pl.DataFrame(
        {"key": partition.keys[rows], "content": content.hash_rows(), "line": lines.numbers[rows]}
    ).with_columns(origin=pl.lit(lines.origin), unit=pl.lit(lines.unit))


def with_text_ids(partition: Partition) -> Partition:
    return replace(partition, ids=pl.DataFrame(map(text.as_text, partition.ids)))


def ids_of(partition: Partition, rows: Indices) -> pl.DataFrame:
    return partition.ids[rows]
