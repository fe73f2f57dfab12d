"""One party's table: read in pieces by an executor, checked as a whole."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from operator import attrgetter

import numpy as np
import polars as pl
from blake3 import blake3

from fedlda.compute.executor import Executor, Held
from fedlda.encoding.columns import Column
from fedlda.encoding.label_types import LabelType, label_type_of
from fedlda.errors import InputError, counted
from fedlda.limits import MAX_ROWS
from fedlda.maths.arrays import Codes, Flags, Indices, Ring, stack
from fedlda.tables import partition
from fedlda.tables.conversion import convert
from fedlda.tables.ids import judge_ids
from fedlda.tables.inference import Evidence, decide_columns
from fedlda.tables.labels import merge_labels
from fedlda.tables.options import Options, fold
from fedlda.tables.pieces import Overview, read_piece
from fedlda.tables.placeholders import find_placeholders
from fedlda.tables.recency import Recency
from fedlda.tables.sources import Piece, Source, name_of, naming, pieces_of
from fedlda.tables.survey import Findings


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
    label_type: LabelType
    labels: Codes
    usable: Flags  # false for each repeat of a row
    notices: list[str]
    named: dict[str, bool]  # as in `Selection`
    recency: Recency | None = None  # the initiator's, if its latest rows are to be held out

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
    notices: list[str] = []
    pieces = pieces_of(source, notices.append)
    origin = pieces[0].origin if len(pieces) == 1 else str(getattr(source, "name", source))
    contents, overviews = _read_pieces(pieces, options, executor, f"Reading {name_of(source)}")
    first, sizes = overviews[0], [len(overview.key_hashes) for overview in overviews]
    _check_parts_agree(overviews)
    with naming(origin):
        if not 0 < sum(sizes) <= MAX_ROWS:
            wanted = "an ID and a label" if options.label and options.trained is None else "an ID"
            raise InputError(
                f"It has {sum(sizes):,} rows with {wanted}; 1 to {MAX_ROWS:,} can be used."
            )
        classes, labels, said = merge_labels([it.labels for it in overviews if it.labels], options)
        notices += [*_row_notices(overviews, options), *said]

    surveyed = executor.keep(attrgetter("surveyed"), contents)
    partitions = executor.keep(attrgetter("partition"), contents)
    del contents
    if any(overview.id_types != first.id_types for overview in overviews):
        partitions = executor.keep(partition.with_text_ids, partitions)  # a float would lose digits
    findings = [sum(its, Findings()) for its in zip(*(o.findings for o in overviews), strict=True)]
    open_marks = "".join(sorted({mark for overview in overviews for mark in overview.open_marks}))
    evidence = Evidence(origin, first.selection, findings, open_marks)
    plan, said = decide_columns(evidence, options, executor, surveyed)
    cells = executor.keep(partial(convert, plan), surveyed)
    del surveyed
    columns = list(plan.values())
    table = Table(
        name_of(source),
        first.typed,
        options,
        executor,
        partitions,
        cells,
        sizes,
        columns,
        first.id_names,
        classes,
        label_type_of(classes, first.label_type),
        labels,
        np.ones(sum(sizes), bool),
        [*notices, *said, *find_placeholders(columns, cells, executor)],
        first.selection.named,
    )
    with naming(origin):
        _drop_repeats(table, np.concatenate([overview.key_hashes for overview in overviews]))
    return table


def _read_pieces(
    pieces: Sequence[Piece], options: Options, executor: Executor, label: str
) -> tuple[list[Held], list[Overview]]:
    """A text file's first rows suggest how to read it. A comma anywhere later overrules them."""
    contents = executor.keep(partial(read_piece, options), pieces)
    overviews = list(executor.map(attrgetter("overview"), contents, label=label))
    traits = {trait for one in overviews for found in one.findings for trait in found.firsts}
    if traits & {"comma", "open ,"} and any(one.plain_numbers for one in overviews):
        del contents
        return _read_pieces(pieces, replace(options, commas=True), executor, label)
    return contents, overviews


def _check_parts_agree(overviews: Sequence[Overview]) -> None:
    def titles(overview: Overview) -> tuple[list[str], bool]:
        return list(map(fold, overview.selection.features.values())), overview.labels is None

    for overview in overviews[1:]:
        if titles(overview) != titles(overviews[0]):
            raise InputError(
                f"{overview.origin}: Its columns differ from those of {overviews[0].origin}.",
                "Every text file in a folder needs the same header, in the same order.",
            )


def _row_notices(overviews: Sequence[Overview], options: Options) -> list[str]:
    notices = list(dict.fromkeys(notice for overview in overviews for notice in overview.notices))
    for what, count in sum((overview.blank for overview in overviews), Counter[str]()).items():
        notices.append(f"Left out: {counted(count, 'row')} with a blank {what}.")
    first = overviews[0]
    for at, (name, place) in enumerate(zip(first.id_names, first.selection.ids, strict=True)):
        may_refuse = options.trained is None and place not in first.selection.categorical
        spellings = [overview.id_forms[at] for overview in overviews]
        notices += judge_ids(name, spellings, options.exact_ids, may_refuse)
    return notices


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
        hint = "Keep one row for each ID, or repeat `id` for a composite key."
        if not table.options.exact_ids:
            hint += " IDs such as 007 and 7, or A and a, count as one unless `exact_ids`."
        raise InputError(
            f"IDs are repeated on rows that differ ({counted(len(groups), 'ID')}): "
            f"{differing['unit'][0]}s {shown}" + ("; and more." if len(groups) > 5 else "."),
            hint,
        )
    repeats = suspects.filter(~pl.col("key").is_first_distinct())["row"].to_numpy()
    table.usable[repeats] = False
    if len(repeats):
        table.notices.append(
            f"Identical rows count once: {counted(len(repeats), 'repeat')} left out."
        )
