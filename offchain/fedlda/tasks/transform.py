"""`transform`: saved models applied to new rows, offline."""

import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import polars as pl

from fedlda.agents.workplace import Observer
from fedlda.compute.executor import Executor
from fedlda.crypto.keys import KEY_BYTES
from fedlda.encoding.model import Model
from fedlda.errors import InputError
from fedlda.jobs.terms import Terms
from fedlda.protocol import guards, matching
from fedlda.report import scores
from fedlda.report.scores import Quality
from fedlda.tables.options import Options
from fedlda.tables.rows import Rows, components
from fedlda.tables.sources import Source, name_of
from fedlda.tables.table import Table
from fedlda.tasks.inputs import options_for, reading


@dataclass(frozen=True, repr=False)
class Transformed:
    rows: Rows
    values: pl.DataFrame
    quality: Quality | None = None


def transform(
    models: Mapping[str, Model],
    sources: Sequence[Source],
    ids: Sequence[str],
    file_options: Mapping[str, Sequence[str]],
    executor: Executor,
    observer: Observer,
) -> Transformed:
    sources = _in_model_order(list(models), sources)
    names = [name_of(source) for source in sources]
    options = [
        options_for(
            name, names, Options(tuple(ids), exact_ids=model.exact_ids), **file_options
        ).for_model(model)
        for name, model in zip(names, models.values(), strict=True)
    ]
    with reading(sources, options, executor) as finish_reading:
        tables = finish_reading()
    for table in tables:
        for notice in table.notices:
            observer.notice(f"{table.name}: {notice}")

    first, *_ = models.values()
    shared = _shared_rows(tables, first.keep_unmatched, observer)
    reduced = [rows.project(model) for rows, model in zip(shared, models.values(), strict=True)]
    if len(models) == 1 or not first.classifier:
        return Transformed(shared[0], components(reduced[0][0]))
    parts = zip(shared, (part for part, _ in reduced), models.values(), strict=True)
    projected = scores.projected_from(list(parts), reduced[0][1])
    quality = scores.measure(first, projected, "labelled rows")
    return Transformed(shared[0], scores.predictions(first.classifier, projected), quality)


def _in_model_order(names: list[str], sources: Sequence[Source]) -> list[Source]:
    """A file that has a party's name is that party's. The rest keep their order."""
    if len(sources) != len(names):
        raise InputError(
            f"It takes one file for each of {', '.join(names)}, and got {len(sources)}.",
            "For one party's part alone, name its folder under members/.",
        )
    stems = [name_of(source) for source in sources]
    claimed = {name: stems.index(name) for name in names if stems.count(name) == 1}
    rest = (source for place, source in enumerate(sources) if place not in claimed.values())
    return [sources[claimed[name]] if name in claimed else next(rest) for name in names]


def _shared_rows(tables: list[Table], keep_unmatched: bool, observer: Observer) -> list[Rows]:
    if len(tables) == 1:
        return [Rows.all_of(tables[0])]
    key = secrets.token_bytes(KEY_BYTES)
    tagged = [matching.sort_tags(table.tags(key), table.usable) for table in tables]
    found = matching.match([own.tags for own in tagged], None, keep_unmatched, key)
    terms = Terms(keep_unmatched=keep_unmatched)
    said = guards.describe_match(terms, True, found.extent.rows, len(tagged[0].rows))
    observer.notice(f"{tables[0].name}: {said}")
    matched = zip(tables, tagged, found.indices, strict=True)
    return [Rows(table, own.rows_at(indices)) for table, own, indices in matched]
