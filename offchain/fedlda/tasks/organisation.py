"""A data party's agent in its own organisation: it trains or scores, as the job's terms say."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from fedlda.agents.consent import Consent
from fedlda.agents.erasure import erasing_secret, recall
from fedlda.agents.folder import MODEL
from fedlda.agents.scoring import score
from fedlda.agents.training import Holding, train
from fedlda.errors import InputError
from fedlda.jobs.phases import INITIATOR
from fedlda.report.summary import ScoringSummary, Summary
from fedlda.tables.options import Options
from fedlda.tables.sources import rereadable
from fedlda.tables.table import Table, read_table
from fedlda.tasks.formats import read_model
from fedlda.tasks.recency import read_recency
from fedlda.tasks.seating import Seated


def hold_data(
    member: Seated,
    file: Path,
    options: Options,
    consent: Consent,
    out: Path,
    model: Path | None = None,
    holdout_by: str | None = None,
    read: Callable[[Options], Table] | None = None,
) -> Summary | ScoringSummary:
    """`read` gives the file's table, for a caller that keeps it between jobs."""
    workplace, account, history = member.workplace, member.account, member.history
    job, read = history.job, read or partial(read_table, file, executor=workplace.executor)
    if ended := recall(history, member.seat, out):
        return ended
    consent.check(job, member.seat)
    erasing = erasing_secret(workplace.ledger, history, member.seat, out)
    options = replace(options, exact_ids=job.terms.exact_ids)
    if job.terms.scores:
        if not model:
            raise InputError(
                f"Job {job.number} scores new rows.", "Pass the trained job's `model`."
            )
        saved = read_model(model / MODEL)
        new_rows = partial(read, options.for_model(saved))
        with erasing:
            return score(workplace, account, history, saved, new_rows, consent, out)

    if model or (member.seat == INITIATOR and not options.label):
        hint = "The initiator passes `label`, and nobody passes `model`."
        raise InputError(f"Job {job.number} trains a model.", hint)
    if consent.joint and not job.terms.joint:
        workplace.observer.notice("The job was created without `joint`.")

    def bring() -> Holding:
        source = rereadable(file) if holdout_by else file
        table = read(options) if source is file else read_table(source, options, workplace.executor)
        return Holding(table, read_recency(source, table, job.terms, holdout_by))

    with erasing:
        return train(workplace, account, history, bring, consent, out).summary
