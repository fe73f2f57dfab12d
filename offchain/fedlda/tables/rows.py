"""Some of a table's rows: sums over them, their reduced values, and writing those out."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any, cast

import numpy as np
import polars as pl
from numpy.typing import NDArray

from fedlda.compute.executor import Held
from fedlda.encoding import products
from fedlda.encoding.encoder import Encoder
from fedlda.encoding.model import Model
from fedlda.errors import InputError
from fedlda.files import written_aside
from fedlda.maths.arrays import Codes, Flags, Floats, Indices, stack
from fedlda.tables.partition import ids_of
from fedlda.tables.table import Table
from fedlda.tables.text import defuse

NO_CLASS = 255


class Rows:
    """The rows of a table that a job uses. Their values are in the file's order, until `to_job`.

    `order` has the table's row for each of the job's rows, or -1 where the table lacks that person.
    """

    def __init__(self, table: Table, order: Indices, classes: Sequence[str] | None = None) -> None:
        """`classes` are by default those that these rows have. Any other is `NO_CLASS`."""
        self.table, self.order = table, order
        chosen = np.zeros(len(table.usable) + 1, bool)
        chosen[order] = True
        self.in_file = np.flatnonzero(chosen[:-1]).astype(np.int32)
        places = np.cumsum(chosen, dtype=np.int32) - 1
        places[-1] = -1
        self.places = places.take(order)  # where each of the job's rows lies among ours, or -1
        self._own = table.by_partition(self.in_file)
        self.classes: list[str] = []
        self.labels: Codes = np.zeros(len(self), np.uint8)
        if table.classes:
            labels = table.labels.take(self.in_file)
            present = (table.classes[code] for code in np.flatnonzero(np.bincount(labels)))
            self.classes = list(present if classes is None else classes)
            codes = {name: code for code, name in enumerate(self.classes)}
            recoded = [codes.get(name, NO_CLASS) for name in table.classes]
            self.labels = np.array(recoded, np.uint8).take(labels)
        self.counts = np.bincount(self.labels, minlength=NO_CLASS)[: max(len(self.classes), 1)]

    @classmethod
    def all_of(cls, table: Table) -> Rows:
        return cls(table, np.flatnonzero(table.usable))

    def __len__(self) -> int:
        return len(self.in_file)

    @property
    def known(self) -> Flags:
        """Which of the job's rows the table holds."""
        return self.order >= 0

    def to_job[Array: NDArray[Any]](self, values: Array, unknown: Floats | float = 0) -> Array:
        if len(self) < len(self.order):
            last = np.broadcast_to(unknown, (1, *values.shape[1:])).astype(values.dtype)
            values = cast(Array, np.concatenate([values, last]))
        return cast(Array, values.take(self.places, axis=0))

    def from_job[Array: NDArray[Any]](self, values: Array) -> Array:
        return cast(Array, values.take(self._job_places, axis=0))

    @cached_property
    def _job_places(self) -> Indices:
        inverse = np.empty(len(self) + 1, np.int32)
        inverse[self.places] = np.arange(len(self.order), dtype=np.int32)
        return inverse[:-1]

    def split[Array: NDArray[Any]](self, values: Array) -> list[Array]:
        pieces = np.split(values, np.cumsum([len(rows) for rows in self._own])[:-1])
        return cast(list[Array], pieces)

    def spans(self, span_rows: int) -> list[Held]:
        """The cells in the job's order, cut into spans. A row that the table lacks is zeros."""
        table, lacking, order = self.table, len(self.order) - len(self), self.order
        sizes = [min(span_rows, lacking - first) for first in range(0, lacking, span_rows)]
        if lacking:
            order = np.where(self.known, order, len(table.usable) + np.cumsum(~self.known) - 1)
        zeros = table.executor.keep(np.zeros, [(size, len(table.columns)) for size in sizes])
        pieces = [*table.cells, *zeros]
        return table.executor.arrange(pieces, [*table.sizes, *sizes], order, span_rows)

    def map[Output](
        self, work: Callable[..., Output], *more: Sequence[object], label: str
    ) -> Iterator[Output]:
        """`work` gets each piece's cells, and which of its rows are ours."""
        return self.table.executor.map(work, self.table.cells, self._own, *more, label=label)

    def project(self, model: Model) -> tuple[Floats, Floats]:
        """The party's part, and the rows under the initiator's baseline."""
        maps = [(Encoder(self.table.columns, model.features), model.weights)]
        if baseline := model.baseline:
            maps.append((Encoder(self.table.columns, baseline.features), baseline.weights))
        both = np.empty((len(self), sum(weights.shape[1] for _, weights in maps)), order="F")
        stack(self.map(partial(products.project, maps), label="Reducing"), both)
        both[:, : model.components] += model.presence_part(held=True)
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
        check_id_names(self.table.id_names, values.columns)
        return self.table.id_names


def check_id_names(ids: Sequence[str], outputs: Sequence[str]) -> None:
    if clash := {*ids} & {*outputs}:
        raise InputError(f"The ID column {clash.pop()!r} has the name of an output column.")


def components(reduced: Floats) -> list[pl.Series]:
    return [pl.Series(f"ld{k}", column) for k, column in enumerate(reduced.T, 1)]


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
        safe = pl.DataFrame(map(defuse, frame))
        safe.columns = defuse(pl.Series(frame.columns)).to_list()
        safe.write_csv(file, separator="\t" if path.suffix.lower() == ".tsv" else ",")
