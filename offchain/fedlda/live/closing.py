"""The folder of a live job that has closed: what a batch leaves, from the stored predictions."""

import json
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import polars as pl

from fedlda.agents import passes
from fedlda.agents.outputs import write_rows, write_scoring
from fedlda.compute.executor import Executor
from fedlda.encoding.coverage import collapses, coverage_of
from fedlda.jobs.history import History
from fedlda.live.form import Form
from fedlda.live.record import Record
from fedlda.maths import classify
from fedlda.report.scores import Projected
from fedlda.report.scoring_summary import ScoringSummary
from fedlda.tables.rows import Rows

SCORES = "reduced.csv"


def write_folder(
    out: Path, history: History, form: Form, record: Record, executor: Executor, notices: list[str]
) -> None:
    """The table has what was sent, repeats too, with the time and our own model's score."""
    job, model = history.job, form.model
    assert model.classifier and model.baseline
    asked = [
        (time, json.loads(text), cells) for time, text, cells in record.predictions(job.number)
    ]
    scored = [row for row in asked if row[1]["error"] is None]
    sent = [prediction for _, prediction, _ in scored]
    cells = np.frombuffer(b"".join(cells for *_, cells in scored), np.float64)
    table = form.reader.table(
        [tuple(one[name] for name in model.ids) for one in sent],
        cells.reshape(len(sent), len(form.reader.columns)),
        executor,
    )
    rows = Rows.all_of(table)
    schema = {**form.empty.schema, "job": pl.Int64(), "result_hash": pl.String()}
    values = pl.DataFrame(sent, schema)
    _, alone = rows.project(model)
    own = classify.probabilities(model.baseline.log_odds(alone))
    more = [
        pl.Series("time", [_spelled(time) for time, *_ in scored], pl.String),
        *(
            pl.Series(f"alone_p_{c}", it)
            for c, it in zip(model.classifier.classes, own.T, strict=True)
        ),
    ]
    write_rows(out, Path(SCORES).stem, rows, values.hstack(more))

    names = [job.title(seat) for seat in job.participants]
    known = [
        values[f"known_to_{seat}"].sum() if model.keep_unmatched else len(sent)
        for seat in job.participants
    ]
    coverage = coverage_of(model, names, len(asked), list(map(int, known)))
    drift = passes.judge_drift(rows, model, accept_drift=True)
    summary = ScoringSummary.of(
        job,
        model,
        len(rows),
        [*notices, *collapses(coverage), *drift.notices],
        asked=len({tag for tag, _ in record.answers(job.number)}),
        drift=drift.psi,
        coverage=coverage,
    )
    whole = np.array([values[f"ld{k + 1}"] for k in range(model.components)], float)
    projected = Projected(rows, whole.reshape(model.components, len(rows)).T, alone, [], [])
    write_scoring(out, summary, history, job.title(model.seat), model, projected)


def _spelled(time: float) -> str:
    return datetime.fromtimestamp(time, UTC).isoformat(timespec="milliseconds")
