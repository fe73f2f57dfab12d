"""`check`: how one file would be used, as if every party held all its rows. Nothing is sent."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace

from fedlda.compute.executor import Executor
from fedlda.errors import Refusal
from fedlda.protocol import guards
from fedlda.protocol.features import Column
from fedlda.protocol.job import Terms
from fedlda.tables.options import Options
from fedlda.tables.rows import Rows
from fedlda.tables.sources import Source
from fedlda.tables.table import read_table


@dataclass(frozen=True)
class Checked:
    lines: list[str]
    obstacles: list[Refusal]


def check(source: Source, options: Options, terms: Terms, executor: Executor) -> Checked:
    table = read_table(source, replace(options, exact_ids=terms.exact_ids), executor)
    rows = Rows(table, table.usable.nonzero()[0])
    features, notices = rows.choose_features(guarded=not terms.accept_exposure)
    widths = Counter(feature.column for feature in features)

    lines = [f"{table.name}: {len(rows):,} rows, and {len(features):,} columns once encoded."]
    uses = [(name, "ID") for name in table.id_names]
    if options.label:
        counted = zip(rows.classes, rows.counts, strict=True)
        uses.append((options.label, "label: " + ", ".join(f"{c} ({n:,})" for c, n in counted)))
    uses += [(column.name, _use(column, widths[column.name])) for column in table.columns]
    margin = min(max(len(name) for name, _ in uses), 32)
    lines += [f"  {name:<{margin}}  {use}" for name, use in uses]
    lines += [*table.notices, *notices]

    tests: list[Callable[[], None]] = [
        lambda: guards.check_rows(terms, len(rows)),
        lambda: guards.check_width(terms, len(rows), len(features)),
    ]
    if options.label:
        tests.append(lambda: guards.check_classes(terms, rows.classes, rows.counts))
    obstacles = []
    for test in tests:
        try:
            test()
        except Refusal as refusal:
            obstacles.append(refusal)
    if not obstacles:
        lines.append(
            "Nothing in this file would stop a job. The guards apply again to the shared rows."
        )
    return Checked(lines, obstacles)


def _use(column: Column, width: int) -> str:
    if not width:
        return "left out"
    if column.kind == "category":
        return f"{len(column.categories):,} categories, as {width:,} columns"
    if column.kind == "date":
        order = {True: ", day first", False: ", month first", None: ""}[column.day_first]
        return f"date, as a number of days{order}"
    return "number"
