"""`report.html`: one file that opens offline and runs no script.

A page shows what it is given, so a member's page holds only what that member knows.
"""

import html
import re
import threading
from collections.abc import Mapping

import jinja2

from fedlda.crypto import cid
from fedlda.encoding.model import Model
from fedlda.jobs.history import History, when
from fedlda.report import charts, columns
from fedlda.report.charts import Chart
from fedlda.report.performance import batch, performance
from fedlda.report.scores import Outcomes, Projected
from fedlda.report.scoring_summary import ScoringSummary
from fedlda.report.summary import GAUSSIAN, Summary


def _with_settings(text: str) -> str:
    """A message as HTML. It names a setting in backticks."""
    return re.sub(r"`([a-z_]+)`", r"<code>\1</code>", html.escape(text))


_RENDERING = threading.Lock()
_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.globals.update(charts=charts, columns=columns, gaussian=GAUSSIAN)
_TEMPLATES.filters["settings"] = _with_settings


def of_training(
    summary: Summary,
    history: History,
    viewer: str,
    models: Mapping[str, Model],
    space: Chart | None,
    whole: bool,
    outcomes: Outcomes | None,
) -> bytes:
    """`space` shows the `whole` projection, or else the viewer's own part."""
    known = next(iter(models.values())).classifier
    return _render(
        "training.html",
        history,
        [party.name for party in summary.parties],
        summary=summary,
        viewer=viewer,
        operator=len(models) > 1,
        space=space,
        whole=whole,
        performance=performance(known, outcomes) if known and outcomes else None,
        panels=columns.panels(models),
    )


def of_scoring(
    summary: ScoringSummary,
    history: History,
    viewer: str,
    model: Model,
    projected: Projected | None,
    outcomes: Outcomes | None,
) -> bytes:
    job, known = history.job, model.classifier
    return _render(
        "scoring.html",
        history,
        [viewer if seat == model.seat else job.title(seat) for seat in job.data_parties],
        summary=summary,
        viewer=viewer,
        known=known,
        batch=batch(known, projected) if known and projected and summary.rows else None,
        performance=performance(known, outcomes) if known and outcomes else None,
    )


def _render(template: str, history: History, parties: list[str], **shown: object) -> bytes:
    job = history.job
    names = [*parties, *(job.role(seat) for seat in job.checkers)]
    timeline = [
        (
            post.phase.title,
            names[post.sender],
            when(post.time),
            post.transaction,
            post.cid and cid.text(post.cid),
        )
        for post in history.posts.values()
    ]
    with _RENDERING:  # or each of a run's agents would compile the templates for itself
        page = _TEMPLATES.get_template(template).render(
            job=job,
            status=history.phase.title,
            ending=history.describe(),
            names=names,
            timeline=timeline,
            **shown,
        )
    return page.encode("utf-8", "replace")
