"""`check`: how one file would be used, as if every party held all its rows. Nothing is sent."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from fedlda.agents.passes import measure
from fedlda.compute.executor import Executor
from fedlda.encoding.columns import Column
from fedlda.errors import Refusal
from fedlda.jobs.terms import Terms
from fedlda.protocol import guards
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
    rows = Rows.all_of(table)
    features, notices, obstacles = None, list[str](), list[Refusal]()

    @contextmanager
    def noting_refusal() -> Iterator[None]:
        try:
            yield
        except Refusal as refusal:
            obstacles.append(refusal)

    with noting_refusal():
        guards.check_rows(terms, len(rows), len(rows))
    if options.label:
        with noting_refusal():
            guards.check_classes(terms, rows.classes, rows.counts)
    with noting_refusal():
        measured = measure(rows, terms)
        features = Counter(feature.column for feature in measured.standard.features)
        notices = measured.notices
        guards.check_width(terms, len(rows), len(measured.axes.spreads))

    encoded = "" if features is None else f", and {features.total():,} columns once encoded"
    lines = [f"{table.name}: {len(rows):,} rows{encoded}."]
    uses = [(name, "ID") for name in table.id_names]
    if options.label:
        counted = zip(rows.classes, rows.counts, strict=True)
        uses.append((options.label, "label: " + ", ".join(f"{c} ({n:,})" for c, n in counted)))
    uses += [(column.name, _use(column, features)) for column in table.columns]
    margin = min(max(len(name) for name, _ in uses), 32)
    lines += [f"  {name:<{margin}}  {use}" for name, use in uses]
    lines += [*table.notices, *notices]

    if not obstacles:
        lines.append(
            "Nothing in this file would stop a job. The guards apply again to the shared rows."
        )
    return Checked(lines, obstacles)


def _use(column: Column, features: Counter[str] | None) -> str:
    if features is not None and not features[column.name]:
        return "left out"
    if column.kind == "category":
        encoded = f", as {features[column.name]:,} columns" if features else ""
        return f"{len(column.categories):,} categories{encoded}"
    if column.kind == "date":
        order = {"dmy": ", day first", "mdy": ", month first"}.get(
            column.notation.reading or "", ""
        )
        return f"date, as a number of days{order}"
    return "number" + ", with decimal commas" * bool(column.notation.reading)
