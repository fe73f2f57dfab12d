"""The `reason` columns of `transform`, from every party's rows and model."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from fedlda.encoding import reasons
from fedlda.encoding.model import Classifier, Model
from fedlda.encoding.reasons import Ranked, Reasons
from fedlda.maths.arrays import Floats, stack
from fedlda.report.scorecard import reason_columns
from fedlda.report.scores import class_column
from fedlda.tables.rows import Rows


@dataclass(frozen=True, repr=False)
class ModelRows:
    """One party's share of a batch."""

    name: str
    model: Model
    rows: Rows


def of_part(party: ModelRows, count: int) -> list[pl.Series]:
    work = Reasons(party.rows.table.columns, party.model.features, count)
    found = party.rows.map(work, label="Finding reasons")
    return reason_columns(stack(found, reasons.no_reasons(len(party.rows), count)), work.names)


def of_scores(
    parties: Sequence[ModelRows], known: Classifier, whole: Floats, count: int
) -> list[pl.Series]:
    """`whole` and the answer are in the order of the first party's file."""
    first = parties[0].rows
    toward, along = reasons.directions(whole, known.slopes, known.log_odds(whole))
    holders = Counter(name for it in parties for name in {f.column for f in it.model.features})
    names: list[str] = []
    ranked: list[Ranked] = []
    for party in parties:
        rows, model = party.rows, party.model
        work = Reasons(rows.table.columns, model.features, count, first=len(names))
        names += [f"{party.name}:{name}" if holders[name] > 1 else name for name in work.names]
        directions = rows.split(rows.from_job(first.to_job(along)))
        own = reasons.no_reasons(len(rows) + 1, count)  # the last is for people whom it lacks
        stack(rows.map(work, directions, label="Finding reasons"), own)
        places = first.from_job(rows.places)
        ranked.append(own.take(places, axis=0))
        if model.presence:
            for held, word in ((True, "known"), (False, "unknown")):
                pushes = np.where((places >= 0) == held, along @ model.presence_part(held), 0)
                ranked.append(reasons.ranked_alone(len(names), pushes))
                names.append(f"({word} to {party.name})")
    pushed = class_column("pushed_toward", known, toward)
    return [pushed, *reason_columns(reasons.strongest(ranked), names)]
