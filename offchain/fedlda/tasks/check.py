"""`check`: how one file would be used, as if every party held all its rows. Nothing is sent."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from fedlda.agents.passes import measure
from fedlda.compute.executor import Executor
from fedlda.encoding.bands import budget_of
from fedlda.encoding.columns import Column
from fedlda.encoding.features import Feature
from fedlda.errors import Reason, Refusal, counted
from fedlda.jobs.terms import Terms
from fedlda.protocol import guards
from fedlda.report.leaks import column_leaks
from fedlda.tables.options import Options
from fedlda.tables.rows import Rows
from fedlda.tables.sources import Source
from fedlda.tables.table import read_table

_EXACT = "These are the guards of an exact job. To check for a protected one, pass `epsilon`."


@dataclass(frozen=True)
class Readiness:
    lines: list[str]
    obstacles: list[Refusal]
    remark: str  # on the obstacles


def check(source: Source, options: Options, terms: Terms, executor: Executor) -> Readiness:
    table = read_table(source, replace(options, exact_ids=terms.exact_ids), executor)
    rows = Rows.all_of(table)
    features: dict[str, list[Feature]] | None = None
    notices, obstacles = list[str](), list[Refusal]()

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
        features, notices = {}, measured.notices
        if options.label:
            notices += column_leaks(rows, measured.standard.features)
        for feature in measured.standard.features:
            features.setdefault(feature.column, []).append(feature)
        if not options.label:
            notices.append(_describe_budget(measured.depth))
        guards.check_width(terms, len(rows), len(measured.axes.spreads))

    width = sum(map(len, (features or {}).values()))
    encoded = "" if features is None else f", and {counted(width, 'column')} once encoded"
    lines = [f"{table.name}: {len(rows):,} rows{encoded}."]
    uses = [(name, "ID") for name in table.id_names]
    if options.label:
        sizes = zip(rows.classes, rows.counts, strict=True)
        uses.append((options.label, "label: " + ", ".join(f"{c} ({n:,})" for c, n in sizes)))
    uses += [(column.name, _use(column, features)) for column in table.columns]
    margin = min(max(len(name) for name, _ in uses), 32)
    lines += [f"  {name:<{margin}}  {use}" for name, use in uses]
    lines += [*table.notices, *notices]

    if not obstacles:
        lines.append(
            "Nothing in this file would stop a job. The guards apply again to the shared rows."
        )
    exact = terms.epsilon is None and any(it.reason is Reason.GUARD for it in obstacles)
    return Readiness(lines, obstacles, _EXACT if exact else "")


def _describe_budget(depth: float) -> str:
    said = (
        f"Its depth is {depth:.1f}, so as a participant its budget is "
        f"{counted(budget_of(depth), 'component')} for each initiator in a year."
    )
    if not budget_of(depth):
        return f"{said} Scoring with it needs `components_per_year`, or `accept_exposure`."
    return f"{said} Each model that scores counts, so retraining may need `components_per_year`."


def _use(column: Column, features: dict[str, list[Feature]] | None) -> str:
    """`features` are None if the file was refused before it was encoded."""
    if features is not None and column.name not in features:
        return "left out"
    own = features[column.name] if features else []
    if column.kind == "category":
        encoded = f", as {len(own):,} columns" if own else ""
        return f"{len(column.categories):,} categories{encoded}"
    reading = column.notation.reading or ""
    if column.kind == "date":
        words = [
            "date, as a number of days",
            {"dmy": "day first", "mdy": "month first"}.get(reading),
        ]
    else:
        words = ["number", "with decimal commas" if reading else None]
    if pieces := sum(feature.span is not None for feature in own):
        words.append(f"as a curve of {counted(pieces, 'piece')}")
    if any(feature.marks_blanks for feature in own):
        words.append("with a weight for blanks")
    return ", ".join(filter(None, words))
