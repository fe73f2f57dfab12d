"""What a data party, or the operator of a whole run, is left with."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl
from msgspec.structs import replace

from fedlda.agents.folder import SUMMARY
from fedlda.agents.holding_out import HoldOut
from fedlda.encoding.model import Model
from fedlda.files import write_bytes, write_json
from fedlda.jobs.history import History
from fedlda.maths.arrays import Flags, Floats
from fedlda.protocol.publish import Result
from fedlda.protocol.shapes import Shapes
from fedlda.report import charts, page, scores
from fedlda.report.gains import partner_gains
from fedlda.report.leaks import partner_leaks
from fedlda.report.quality import HELD_OUT, TRAINING
from fedlda.report.scores import Outcomes, Projected
from fedlda.report.scoring_summary import ScoringSummary
from fedlda.report.summary import Party, Summary, summarise
from fedlda.tables.rows import Rows, components

REPORT = "report.html"
OWN_PART = (
    "{file} holds only this party's part, and not scores: a score is the sum of every party's part."
)


@dataclass(frozen=True, repr=False)
class Trained:
    """Rows are in the order of the party's own file."""

    shapes: Shapes
    result: Result
    model: Model
    rows: Rows
    held_out: HoldOut | None  # the initiator's
    part: Floats
    alone: Floats
    leaks: list[str]  # notices of the initiator's own columns
    projected: Projected | None = None  # where the other parts are known too

    def held(self, rows: Rows) -> Flags:
        if self.held_out is None:
            return np.zeros(len(rows), bool)
        return self.held_out.marks.take(rows.in_file)

    def columns(self, rows: Rows, reduced: Floats) -> pl.DataFrame:
        marks = [] if self.held_out is None else [pl.Series("held_out", self.held(rows))]
        return pl.DataFrame([*components(reduced), *marks])

    def measured(self) -> Projected | None:
        """The rows that the figures come from."""
        if self.projected and self.held_out:
            return self.projected.where(self.held(self.projected.rows))
        return self.projected


def write_rows(folder: Path, stem: str, rows: Rows, values: pl.DataFrame) -> None:
    """A file that is there is whole, and came from this same job before a restart."""
    path = folder / _file_name(stem, rows)
    if not path.exists():
        rows.write(path, values)


def _file_name(stem: str, rows: Rows) -> str:
    return f"{stem}.{'parquet' if rows.table.typed else 'csv'}"


def write_scoring(
    folder: Path,
    summary: ScoringSummary,
    history: History,
    viewer: str,
    model: Model,
    projected: Projected | None = None,
    outcomes: Outcomes | None = None,
) -> ScoringSummary:
    write_bytes(
        folder / REPORT, page.of_scoring(summary, history, viewer, model, projected, outcomes)
    )
    write_json(folder / SUMMARY, summary)
    return summary


def write_findings(
    folder: Path,
    history: History,
    viewer: str,
    trained: Trained,
    parties: list[Party],
    models: Mapping[str, Model],
    notices: Sequence[str],
) -> Summary:
    known, projected = trained.model.classifier, trained.projected
    measured, held_out, outcomes = trained.measured(), trained.held_out, None
    if measured:
        outcomes = scores.outcomes_of(trained.model, measured, HELD_OUT if held_out else TRAINING)
    if held_out and outcomes and outcomes.parts:
        gains = [None, *partner_gains(outcomes)]
        parties = [replace(party, gain=gain) for party, gain in zip(parties, gains, strict=True)]
    cautions = [*trained.leaks, *(partner_leaks(parties[1:], known, measured) if known else ())]
    cautions += held_out.cautions(trained.rows) if held_out else []
    if len(models) == 1:
        cautions.append(OWN_PART.format(file=_file_name("reduced", trained.rows)))
    summary = summarise(
        history,
        trained.shapes,
        trained.result,
        parties,
        notices=notices,
        class_names=known.classes if known else None,
        quality=outcomes.quality() if outcomes else None,
        calibrated=bool(known and known.calibration),
        holdout=held_out.describe(trained.rows) if held_out else None,
        cautions=cautions,
        curved={model.seat: any(f.span for f in model.features) for model in models.values()},
    )
    rows, shown = (projected.rows, projected.whole) if projected else (trained.rows, trained.part)
    labels = scores.labels_of(known, rows) if known else rows.labels
    space = charts.reduced_space(shown, labels)
    report = page.of_training(
        summary, history, viewer, models, space, projected is not None, outcomes
    )
    write_bytes(folder / REPORT, report)
    write_json(folder / SUMMARY, summary)
    return summary
