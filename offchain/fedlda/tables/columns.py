"""Deciding, from all of a table's pieces, how each column is to be read."""

from collections.abc import Sequence
from functools import partial

import polars as pl

from fedlda.compute.executor import Executor, Held
from fedlda.errors import InputError
from fedlda.limits import MAX_CATEGORIES
from fedlda.protocol.features import Column
from fedlda.tables.options import Options
from fedlda.tables.scanning import Overview
from fedlda.tables.settling import spellings_of
from fedlda.tables.survey import Findings, Verdict, decimal_marks, judge, refuse_unreadable
from fedlda.tables.text import canonical

_NEARLY_ALL = 0.8
_MANY_NUMBERS = 20


def decide_columns(
    origin: str,
    options: Options,
    executor: Executor,
    scanned: Sequence[Held],
    overviews: Sequence[Overview],
) -> tuple[dict[int, tuple[Column, Verdict]], list[str]]:
    """The columns to keep, by their place among those read, and notices of the rest."""
    selection = overviews[0].selection
    names = list(selection.features.values())
    forced = {i for i, place in enumerate(selection.features) if place in selection.categorical}
    findings = [sum((one.findings[i] for one in overviews), Findings()) for i in range(len(names))]
    marks = decimal_marks(findings)
    trained = options.trained or [None] * len(names)
    verdicts = [
        Verdict("category")
        if i in forced
        else judge(name, findings[i], options, trained[i], marks, overviews[0].commas_group)
        for i, name in enumerate(names)
    ]
    texts = [i for i, verdict in enumerate(verdicts) if verdict.kind == "category"]
    spellings = list(executor.map(partial(spellings_of, texts), scanned)) if texts else []

    plan: dict[int, tuple[Column, Verdict]] = {}
    notices = [f"Column {place + 1} has no name, and is left out." for place in selection.unnamed]
    for i, (name, verdict) in enumerate(zip(names, verdicts, strict=True)):
        if verdict.kind != "category":
            day_first = {"dmy": True, "mdy": False}.get(verdict.reading or "")
            plan[i] = Column(name, verdict.kind, day_first=day_first), verdict
            continue
        pieces = [piece[texts.index(i)] for piece in spellings]
        spelled = pl.Series([v for piece in pieces for v in piece[0]], dtype=pl.String)
        spelled = spelled.unique(maintain_order=True)
        keys = canonical(spelled)
        if known := trained[i]:
            seen = canonical(pl.Series(known.categories, dtype=pl.String))
            if unseen := keys.filter(~keys.is_in(seen.implode())).n_unique():
                notices.append(
                    f"Column {name!r} has {unseen:,} categories unseen in training; "
                    "each counts as the training average."
                )
            plan[i] = known, verdict
            continue

        categories = spelled.filter(keys.is_first_distinct()).sort()
        many = len(categories) > MAX_CATEGORIES
        if i not in forced:
            numbers = categories.cast(pl.Float64, strict=False).count()
            if numbers > max(_MANY_NUMBERS, _NEARLY_ALL * len(categories)):
                refuse_unreadable(name, findings[i])
            different = sum(piece[1] for piece in pieces) if many else (categories != "").sum()
            if different > (0.5 if many else _NEARLY_ALL) * sum(piece[2] for piece in pieces):
                notices.append(f"Column {name!r} is left out: its text is nearly all different.")
                continue
        if many:
            raise InputError(
                f"{origin}: Column {name!r} has over {MAX_CATEGORIES:,} categories, the limit.",
                "Group them, or leave the column out with --drop.",
            )
        if merged := len(spelled) - len(categories):
            notices.append(f"Column {name!r} has {merged:,} other spellings of its categories.")
        plan[i] = Column(name, "category", tuple(categories)), verdict
    return plan, notices
