"""Some of a table's rows: sums over them, their reduced values, and writing those out."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import cast

import numpy as np
import polars as pl

from fedlda.compute.executor import Output
from fedlda.encoding import products
from fedlda.encoding.features import Encoder
from fedlda.encoding.model import Model
from fedlda.errors import InputError
from fedlda.files import written_aside
from fedlda.maths.arrays import Array, Codes, Floats, Indices, stack
from fedlda.tables.partition import ids_of
from fedlda.tables.table import Table
from fedlda.tables.text import defuse


class Rows:
    """Values of these rows are in the file's order, unless `to_shared` has moved them."""

    def __init__(self, table: Table, shared_order: Indices) -> None:
        self.table, self.shared_order = table, shared_order
        chosen = np.zeros(len(table.usable), bool)
        chosen[shared_order] = True
        self.places = (np.cumsum(chosen, dtype=np.int32) - 1).take(shared_order)
        ascending = np.flatnonzero(chosen).astype(np.int32)
        self._own = table.by_partition(ascending)
        self.classes: list[str] = []
        self.labels: Codes = np.zeros(len(self), np.uint8)
        if table.classes:  # only the classes that these rows have
            labels = table.labels.take(ascending)
            present = np.bincount(labels) > 0
            self.classes = [table.classes[code] for code in np.flatnonzero(present)]
            self.labels = (np.cumsum(present) - 1).astype(np.uint8).take(labels)
        self.counts = np.bincount(self.labels)

    def __len__(self) -> int:
        return len(self.shared_order)

    def to_shared(self, values: Array) -> Array:
        return cast(Array, values.take(self.places, axis=0))

    def from_shared(self, values: Array) -> Array:
        return cast(Array, values.take(self._shared_places, axis=0))

    @cached_property
    def _shared_places(self) -> Indices:
        inverse = np.empty_like(self.places)
        inverse[self.places] = np.arange(len(self), dtype=inverse.dtype)
        return inverse

    def split(self, values: Codes) -> list[Codes]:
        return np.split(values, np.cumsum([len(rows) for rows in self._own])[:-1])

    def map(
        self, work: Callable[..., Output], *more: Sequence[object], label: str
    ) -> Iterator[Output]:
        """`work` gets each piece's cells, and which of its rows are ours."""
        return self.table.executor.map(work, self.table.cells, self._own, *more, label=label)

    def project(self, model: Model) -> tuple[Floats, Floats]:
        """The party's part, and the rows under LDA on the initiator's columns alone."""
        work = partial(products.project, Encoder(self.table.columns, model.features), model.weights)
        both = np.empty((len(self), model.weights.shape[1]), order="F")
        stack(self.map(work, label="Reducing"), both)
        return both[:, : model.components], both[:, model.components :]

    def frame(self, values: pl.DataFrame) -> pl.DataFrame:
        ids = list(self.table.executor.map(ids_of, self.table.partitions, self._own))
        return _with_ids(self._id_names(values), values, ids)

    def write(self, path: Path, values: pl.DataFrame) -> None:
        """The IDs as the file spells them, then `values`. The suffix sets the format."""
        executor = self.table.executor
        ids = executor.keep(ids_of, self.table.partitions, self._own)
        executor.call(partial(_write, path.resolve(), self._id_names(values), values), ids)

    def _id_names(self, values: pl.DataFrame) -> list[str]:
        if clash := set(self.table.id_names) & set(values.columns):
            raise InputError(f"The ID column {clash.pop()!r} has the name of an output column.")
        return self.table.id_names


def add_parts(parts: Sequence[tuple[Rows, Floats]]) -> Floats:
    """The sum of several parties' values for the same rows, in the first party's order."""
    (first, own), *others = parts
    whole = own.copy(order="F")
    for rows, part in others:
        places = first.from_shared(rows.places)
        for total, column in zip(whole.T, part.T, strict=True):
            total += column.take(places)
    return whole


def components(reduced: Floats) -> pl.DataFrame:
    return pl.DataFrame({f"ld{k}": column for k, column in enumerate(reduced.T, 1)})


def _with_ids(names: list[str], values: pl.DataFrame, pieces: list[pl.DataFrame]) -> pl.DataFrame:
    ids = pl.concat(pieces, how="vertical_relaxed")
    return pl.DataFrame([*(c.alias(name) for c, name in zip(ids, names, strict=True)), *values])


def _write(path: Path, names: list[str], values: pl.DataFrame, pieces: list[pl.DataFrame]) -> None:
    frame = _with_ids(names, values, pieces)
    with written_aside(path) as scratch, scratch.open("r+b") as file:
        if path.suffix.lower() == ".parquet":
            try:
                frame.write_parquet(file, compression="uncompressed", statistics=False)
            except pl.exceptions.ComputeError as error:  # how it reports a full disk
                raise OSError(0, str(error), str(path)) from None
            return
        safe = pl.DataFrame(defuse(c) if c.dtype == pl.String else c for c in frame)
        safe.columns = defuse(pl.Series(frame.columns)).to_list()
        safe.write_csv(file, separator="\t" if path.suffix.lower() == ".tsv" else ",")
