"""`report.html`: one file that opens offline and runs no script."""

from collections.abc import Mapping
from importlib.resources import files

import jinja2
import numpy as np

from fedlda.crypto import cid
from fedlda.encoding.model import Model
from fedlda.jobs.history import History, when
from fedlda.maths.arrays import Codes, Floats
from fedlda.report import charts
from fedlda.report.summary import Summary

_STRONGEST = 8
_TEMPLATE = jinja2.Environment(
    autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
).from_string(files(__package__).joinpath("report.html").read_text("utf-8"))


def strongest(model: Model, ratios: list[float]) -> list[tuple[str, float]]:
    """By how far one standard deviation of a column moves a row, over the components."""
    pulls = [
        (feature.name, feature.scale * float(np.sqrt(np.square(feature.weights) @ ratios)))
        for feature in model.features
    ]
    return sorted((pull for pull in pulls if pull[1]), key=lambda pull: -pull[1])[:_STRONGEST]


def render(
    summary: Summary,
    history: History,
    viewer: str,
    models: Mapping[str, Model],
    reduced: Floats,
    labels: Codes,
    whole: bool,
) -> bytes:
    """It shows what it is given, so a member's page holds only what that member knows."""
    job = history.job
    names = [party.name for party in summary.parties] + [job.role(seat) for seat in job.checkers]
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
    page = _TEMPLATE.render(
        summary=summary,
        job=job,
        ending=history.describe(),
        viewer=viewer,
        whole=whole,
        chart=charts.chart(reduced, labels),
        charts=charts,
        strongest={
            n: strongest(model, summary.explained_variance_ratio) for n, model in models.items()
        },
        timeline=timeline,
    )
    return page.encode("utf-8", "replace")
