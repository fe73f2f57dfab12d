"""What a data party, or the operator of a whole run, is left with."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from fedlda.agents.folder import SUMMARY
from fedlda.encoding.model import Model
from fedlda.files import write_bytes, write_json
from fedlda.jobs.history import History
from fedlda.maths.arrays import Floats
from fedlda.protocol.result import Result
from fedlda.protocol.shapes import Shapes
from fedlda.report import page, scores
from fedlda.report.summary import Party, Summary, summarise
from fedlda.tables.rows import Rows


@dataclass(frozen=True, repr=False)
class Trained:
    """Rows are in the order of the party's own file."""

    shapes: Shapes
    result: Result
    model: Model
    rows: Rows
    part: Floats
    alone: Floats
    whole: Floats | None = None


def write_rows(folder: Path, stem: str, rows: Rows, values: pl.DataFrame) -> None:
    """A file that is there is whole, and came from this same job before a restart."""
    path = folder / f"{stem}.{'parquet' if rows.table.typed else 'csv'}"
    if not path.exists():
        rows.write(path, values)


def write_findings(
    folder: Path,
    history: History,
    viewer: str,
    trained: Trained,
    parties: list[Party],
    models: Mapping[str, Model],
    notices: Sequence[str],
) -> Summary:
    known, whole, quality = trained.model.classifier, trained.whole, None
    if known and whole is not None:
        quality = scores.measure(known, trained.rows, whole, trained.alone, "training rows")
    summary = summarise(
        history,
        trained.shapes,
        trained.result,
        parties,
        notices=notices,
        class_names=known.classes if known else None,
        quality=quality,
    )
    shown = trained.part if whole is None else whole
    report = page.render(
        summary, history, viewer, models, shown, trained.rows.labels, whole is not None
    )
    write_bytes(folder / "report.html", report)
    write_json(folder / SUMMARY, summary)
    return summary
