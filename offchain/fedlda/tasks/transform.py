"""`transform`: saved models applied to new rows, offline."""

import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations

import polars as pl

from fedlda.agents.passes import judge_drift
from fedlda.agents.workplace import Observer
from fedlda.compute.executor import Executor
from fedlda.crypto.keys import KEY_BYTES
from fedlda.encoding import coverage
from fedlda.encoding.drift import fits_better
from fedlda.encoding.model import Model
from fedlda.errors import InputError, Reason, Refusal
from fedlda.jobs.terms import Terms
from fedlda.maths.arrays import Floats
from fedlda.protocol import guards, matching
from fedlda.report import scores
from fedlda.report.new_outcomes import new_outcomes
from fedlda.report.quality import Quality
from fedlda.report.scorecard import reason_count
from fedlda.tables.options import Options
from fedlda.tables.rows import Rows, components
from fedlda.tables.sources import Source, name_of
from fedlda.tables.table import Table
from fedlda.tasks import explaining
from fedlda.tasks.explaining import ModelRows
from fedlda.tasks.inputs import options_for, reading

A_PART = (
    "These are one party's part, and not scores: a score needs the sum of every party's part. "
    "Any reasons here have no direction, so they cannot explain a decision. Use a scoring job, or "
    "a run's own folder."
)


@dataclass(frozen=True, repr=False)
class Transformed:
    rows: Rows
    values: pl.DataFrame
    is_part: bool = False
    quality: Quality | None = None


def transform(
    models: Mapping[str, Model],
    sources: Sequence[Source],
    ids: Sequence[str],
    file_options: Mapping[str, Sequence[str]],
    executor: Executor,
    observer: Observer,
    reasons: int | None = None,
    accept_drift: bool = False,
) -> Transformed:
    count = reason_count(reasons)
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
            observer.warn(f"{table.name}: {notice}")

    first, *_ = models.values()
    shared = _shared_rows(tables, first.keep_unmatched, observer)
    parties = list(map(ModelRows, models, models.values(), shared, strict=True))
    _check_coverage(parties, accept_drift, observer)
    _check_drift(parties, accept_drift, observer)
    reduced = [party.rows.project(party.model) for party in parties]
    if len(models) == 1 or not (known := first.classifier):
        why: list[pl.Series] = explaining.of_part(parties[0], count) if count else []
        return Transformed(shared[0], pl.DataFrame([*components(reduced[0][0]), *why]), True)
    parts = [
        (party.rows, _as_scored(party.model, part), party.model)
        for party, (part, _) in zip(parties, reduced, strict=True)
    ]
    projected = scores.projected_from(parts, reduced[0][1])
    outcomes, notices = new_outcomes(first, projected)
    quality = outcomes.quality() if outcomes else None
    why = explaining.of_scores(parties, known, projected.whole, count) if count else []
    unusual = scores.unusual_column(shared[0], first)
    for notice in (*notices, *scores.unusual_notices(unusual)):
        observer.warn(f"{tables[0].name}: {notice}")
    values = scores.predictions(known, projected.whole, projected.known_to, projected.parts)
    return Transformed(shared[0], pl.DataFrame([*values, unusual, *why]), False, quality)


def _as_scored(model: Model, part: Floats) -> Floats:
    """A protected model's parts go into bands, so that a rehearsal gives production's scores."""
    bands = model.bands
    return bands.part(bands.cut(part)) if bands and model.epsilon is not None else part


def _check_coverage(parties: Sequence[ModelRows], accept_drift: bool, observer: Observer) -> None:
    first, *partners = parties
    if not partners:
        return
    names, known = [it.name for it in partners], [len(it.rows) for it in partners]
    asked = int(first.rows.table.usable.sum())
    trained = [it.model.presence_mean for it in partners]
    collapsed = coverage.collapses(coverage.coverage_of(first.model, names, asked, known, trained))
    if collapsed and not accept_drift:
        raise Refusal(Reason.DRIFT, " ".join(collapsed), coverage.HINT)
    for said in collapsed:
        observer.warn(said)


def _check_drift(parties: Sequence[ModelRows], accept_drift: bool, observer: Observer) -> None:
    """One refusal names every faulty column of every file."""
    faults, hint = [], "Check their order. To score them regardless, pass `accept_drift`."
    for one, other in combinations(parties, 2):
        if _belongs_to(one, other) and _belongs_to(other, one):
            faults.append(
                f"{one.rows.table.name} and {other.rows.table.name} look swapped: they were given "
                f"for {one.name} and {other.name}, and each fits the other's model far better."
            )
    for party in parties:
        name = party.rows.table.name
        try:
            for notice in judge_drift(party.rows, party.model, accept_drift).notices:
                observer.warn(f"{name}: {notice}")
        except Refusal as refusal:
            faults.append(f"{name}: {refusal.message}")
            hint = refusal.hint
    if faults and not accept_drift:
        raise Refusal(Reason.DRIFT, "\n".join(faults), hint)
    for fault in faults:
        observer.warn(fault)


def _belongs_to(party: ModelRows, other: ModelRows) -> bool:
    """Only where both have the same columns: any other swap shows in a missing column."""
    ours, theirs = ({(c.name, c.kind) for c in it.model.columns} for it in (party, other))
    return ours == theirs and fits_better(
        *(judge_drift(party.rows, it.model, accept_drift=True) for it in (party, other))
    )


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
