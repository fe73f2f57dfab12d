"""Deciding, from all of a table's pieces, how each column is to be read."""

from collections.abc import Sequence
from functools import partial

import polars as pl

from fedlda.compute.executor import Executor, Held
from fedlda.encoding.columns import Column
from fedlda.errors import InputError, counted
from fedlda.limits import MAX_CATEGORIES
from fedlda.tables.options import Options
from fedlda.tables.scanning import Overview
from fedlda.tables.settling import Spellings, codes_of, spellings_of
from fedlda.tables.sources import naming
from fedlda.tables.survey import Findings, decimal_marks, judge, refuse_unreadable
from fedlda.tables.text import canonical

_NEARLY_ALL = 0.8
_SOME_NUMBERS = 4
_MANY_ROWS = 20


def decide_columns(
    origin: str,
    options: Options,
    executor: Executor,
    scanned: Sequence[Held],
    overviews: Sequence[Overview],
) -> tuple[dict[int, Column], list[str]]:
    """The columns to keep, by their place among those read, and notices of the rest."""
    selection = overviews[0].selection
    names = list(selection.features.values())
    forced = {i for i, place in enumerate(selection.features) if place in selection.categorical}
    findings = [sum((one.findings[i] for one in overviews), Findings()) for i in range(len(names))]
    marks = decimal_marks(findings)
    trained = options.trained or [None] * len(names)
    judged = [
        Column(name, "category")
        if i in forced
        else judge(name, findings[i], options, trained[i], marks, overviews[0].open_marks)
        for i, name in enumerate(names)
    ]
    texts = [i for i, column in enumerate(judged) if column.kind == "category"]
    spellings = list(executor.map(partial(spellings_of, texts), scanned)) if texts else []

    plan = dict(enumerate(judged))
    notices = [f"Column {place + 1} has no name, and is left out." for place in selection.unnamed]
    for at, i in enumerate(texts):
        pieces = [piece[at] for piece in spellings]
        spelled = _distinct(pieces)
        with naming(origin):
            if known := trained[i]:
                plan[i], said = known, _compare(known, spelled, pieces)
            else:
                categories, said = _categories(names[i], spelled, pieces, i in forced)
                plan[i] = Column(names[i], "category", categories)
        if i not in forced and _are_amounts(spelled):
            refuse_unreadable(names[i], findings[i])
        if not plan[i].categories:
            del plan[i]
        notices += [f"Column {names[i]!r} {said}."] * bool(said)
    return plan, notices


def _distinct(pieces: Sequence[Spellings]) -> pl.Series:
    values = [value for piece in pieces for value in piece.values]
    return pl.Series(values, dtype=pl.String).unique(maintain_order=True)


def _are_amounts(spelled: pl.Series) -> bool:
    """Though most cells are not, as in a column that is mostly dashes."""
    numbers = spelled.cast(pl.Float64, strict=False).count()
    return numbers > max(_SOME_NUMBERS, _NEARLY_ALL * len(spelled))


def _categories(
    name: str, spelled: pl.Series, pieces: Sequence[Spellings], forced: bool
) -> tuple[tuple[str, ...], str]:
    categories = spelled.filter(canonical(spelled).is_first_distinct()).sort()
    many = len(spelled) > MAX_CATEGORIES
    different = sum(piece.different for piece in pieces) if many else (categories != "").sum()
    if not forced and different > (0.5 if many else _NEARLY_ALL) * sum(p.filled for p in pieces):
        return (), "is left out: its text is nearly all different"
    if many:
        raise InputError(
            f"Column {name!r} has over {MAX_CATEGORIES:,} categories, the limit.",
            "Group them, or leave the column out with `drop`.",
        )
    merged = len(spelled) - len(categories)
    return tuple(categories), f"has {counted(merged, 'other spelling')} of its categories" * bool(
        merged
    )


def _compare(known: Column, spelled: pl.Series, pieces: Sequence[Spellings]) -> str:
    unseen = codes_of(known, spelled).null_count()
    if unseen == len(spelled) and sum(piece.filled for piece in pieces) >= _MANY_ROWS:
        raise InputError(
            f"Column {known.name!r} has none of the categories that it had in training.",
            "Is it coded in another way now? model.json lists them.",
        )
    said = f"has {counted(unseen, 'category')} unseen in training, taken as the training average"
    return said * bool(unseen)
