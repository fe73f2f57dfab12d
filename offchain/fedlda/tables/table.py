"""One party's table: read in pieces by an executor, checked as a whole."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from operator import attrgetter

import numpy as np
import polars as pl
from blake3 import blake3

from fedlda.compute.executor import Executor, Held
from fedlda.encoding.columns import Column
from fedlda.errors import InputError, counted
from fedlda.limits import MAX_ROWS
from fedlda.maths.arrays import Codes, Flags, Indices, Ring, stack
from fedlda.tables import partition
from fedlda.tables.columns import decide_columns
from fedlda.tables.options import Options
from fedlda.tables.scanning import Overview, check_class_count, scan
from fedlda.tables.settling import settle
from fedlda.tables.sources import Source, is_typed, name_of, naming, pieces_of
from fedlda.tables.text import canonical


@dataclass(repr=False)
class Table:
    name: str
    typed: bool
    options: Options
    executor: Executor
    partitions: list[Held]
    cells: list[Held]  # each partition's (rows, columns) matrix
    sizes: list[int]
    columns: list[Column]
    id_names: list[str]
    classes: list[str]  # in sorted order
    labels: Codes
    usable: Flags  # false for each repeat of a row
    notices: list[str]
    named: dict[str, bool]  # as in `Selection`

    @cached_property
    def fingerprint(self) -> str:
        """Of the content as read, so a file that is only saved again keeps it."""
        hasher = blake3(repr((self.columns, self.classes, self.sizes)).encode())
        for digest in self.executor.map(partition.digest_of, self.partitions, self.cells):
            hasher.update(digest)
        return hasher.update(self.labels.data).hexdigest()

    def tags(self, key: bytes) -> Ring:
        work = partial(partition.tags_of, key)
        pieces = self.executor.map(work, self.partitions, label="Hashing IDs")
        return stack(pieces, np.empty((len(self.usable), 2), np.uint64))

    def by_partition(self, rows: Indices) -> list[Indices]:
        """Ascending rows of the table as rows of each partition."""
        starts = np.cumsum([0, *self.sizes[:-1]], dtype=rows.dtype)
        shares = np.split(rows, np.searchsorted(rows, starts[1:]))
        return [share - start for share, start in zip(shares, starts, strict=True)]


def read_table(source: Source, options: Options, executor: Executor) -> Table:
    pieces = pieces_of(source)
    origin = pieces[0].origin if len(pieces) == 1 else str(getattr(source, "name", source))
    raw = executor.keep(partial(scan, options), pieces)
    overviews = list(executor.map(attrgetter("overview"), raw, label=f"Reading {name_of(source)}"))
    first, sizes = overviews[0], [len(overview.key_hashes) for overview in overviews]
    with naming(origin):
        if not 0 < sum(sizes) <= MAX_ROWS:
            wanted = "an ID and a label" if options.label and options.trained is None else "an ID"
            raise InputError(
                f"It has {sum(sizes):,} rows with {wanted}; 1 to {MAX_ROWS:,} can be used."
            )
        classes, labels, notices = _merge_labels(overviews, options)

    plan, column_notices = decide_columns(origin, options, executor, raw, overviews)
    cells = executor.keep(partial(settle, plan), raw)
    partitions = executor.keep(attrgetter("partition"), raw)
    del raw
    left_out = sum((overview.left_out for overview in overviews), Counter[str]())
    notices += [
        f"Left out: {counted(count, 'row')} with a blank {what}."
        for what, count in left_out.items()
    ]
    table = Table(
        name_of(source),
        is_typed(source),
        options,
        executor,
        partitions,
        cells,
        sizes,
        list(plan.values()),
        first.id_names,
        classes,
        labels,
        np.ones(sum(sizes), bool),
        [*first.notices, *notices, *column_notices],
        first.selection.named,
    )
    with naming(origin):
        _drop_repeats(table, np.concatenate([overview.key_hashes for overview in overviews]))
    return table


def _merge_labels(
    overviews: Sequence[Overview], options: Options
) -> tuple[list[str], Codes, list[str]]:
    names = {name for overview in overviews for name in overview.label_names}
    # Exports that were joined end to end may hold one class as both 1 and 1.0.
    same = {f"{name}.0": name for name in names if name.lstrip("-").isdecimal()}
    classes = sorted(names - same.keys())
    check_class_count(len(classes), options)
    spelled = pl.Series(classes, dtype=pl.String)
    values = spelled.cast(pl.Float64, strict=False)
    if not values.has_nulls():
        classes = [classes[i] for i in np.argsort(values.to_numpy(), kind="stable")]
    labels = [
        np.array([classes.index(same.get(name, name)) for name in overview.label_names], np.uint8)[
            overview.labels
        ]
        for overview in overviews
    ]
    alike = spelled.filter(canonical(spelled).is_duplicated()).to_list()
    notices = [f"The labels {alike} look alike, and are kept as different classes."] * bool(alike)
    return classes, np.concatenate(labels), notices


def _drop_repeats(table: Table, hashes: Ring) -> None:
    ordered = np.sort(hashes)
    repeated = ordered[1:][ordered[1:] == ordered[:-1]]
    if not len(repeated):
        return
    rows = np.flatnonzero(np.isin(hashes, repeated))
    described = table.executor.map(
        partition.describe_rows, table.partitions, table.cells, table.by_partition(rows)
    )
    suspects = pl.concat(described).with_columns(
        row=rows, label=table.labels[rows] if len(table.labels) else 0
    )
    differing = suspects.filter(pl.struct("content", "label").n_unique().over("key") > 1)
    if len(differing):
        several = differing["origin"].n_unique() > 1
        place = (
            pl.format("{} of {}", "line", "origin") if several else pl.col("line").cast(pl.String)
        )
        groups = differing.group_by("key", maintain_order=True).agg(place.head(4).alias("places"))
        shown = "; ".join(" and ".join(places) for places in groups["places"].head(5))
        loosely = " IDs such as 007 and 7, or A and a, count as one unless `exact_ids`."
        raise InputError(
            f"IDs are repeated on rows that differ ({counted(len(groups), 'ID')}): "
            f"{differing['unit'][0]}s {shown}" + ("; and more." if len(groups) > 5 else "."),
            "Keep one row for each ID, or repeat `id` for a composite key."
            + loosely * (not table.options.exact_ids),
        )
    repeats = suspects.filter(~pl.col("key").is_first_distinct())["row"].to_numpy()
    table.usable[repeats] = False
    if len(repeats):
        table.notices.append(
            f"Identical rows count once: {counted(len(repeats), 'repeat')} left out."
        )
