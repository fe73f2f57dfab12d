"""A data party's agent in its own organisation: it trains or scores, as the job's terms say."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

from fedlda.agents.consent import Consent
from fedlda.agents.erasure import erasing_secret, recall
from fedlda.agents.folder import MODEL
from fedlda.agents.listing import list_customers
from fedlda.agents.portfolio import Portfolio, check_reasons, make_portfolio
from fedlda.agents.scoring import score_batch
from fedlda.agents.training import train
from fedlda.agents.workplace import Workplace
from fedlda.encoding.bands import Bands
from fedlda.encoding.model import Model
from fedlda.errors import InputError, Reason, Refusal
from fedlda.jobs.history import History
from fedlda.jobs.job import Job
from fedlda.jobs.phases import INITIATOR
from fedlda.report.scoring_summary import ScoringSummary
from fedlda.report.summary import Summary
from fedlda.tables.options import Options
from fedlda.tables.sources import rereadable
from fedlda.tables.table import Table, read_table
from fedlda.tasks.formats import read_scoring_model
from fedlda.tasks.recency import read_recency


def hold_data(
    workplace: Workplace,
    history: History,
    file: Path,
    options: Options,
    consent: Consent,
    out: Path,
    model: Path | None = None,
    holdout_by: str | None = None,
    read: Callable[[Options], Table] | None = None,
    portfolio: Callable[[Model, Bands], Portfolio] | None = None,
) -> Summary | ScoringSummary:
    """`read` and `portfolio` are for a caller that keeps them between jobs."""
    job, seat = history.job, workplace.seat_in(history.job)
    read = read or partial(read_table, file, executor=workplace.executor)
    if ended := recall(history, seat, out):
        return ended
    consent.check(job, seat)
    erasing = erasing_secret(workplace.ledger, history, seat, out)
    options = replace(options, exact_ids=job.terms.exact_ids)
    if job.terms.scores:
        if not model:
            raise InputError(
                f"Job {job.number} scores new rows.", "Pass the trained job's `model`."
            )
        saved, bands = read_scoring_model(model / MODEL)
        _check_model(workplace, job, saved)
        new_rows = partial(read, options.for_model(saved))

        @cache
        def own_portfolio() -> Portfolio:
            assert bands
            check_reasons(consent.reasons, table := new_rows())
            return make_portfolio(table, saved, bands, consent)

        prepare: Callable[[], Portfolio] = own_portfolio
        if portfolio and bands and job.terms.exact_ids == saved.exact_ids:
            prepare = partial(portfolio, saved, bands)
        with erasing:
            if seat != INITIATOR:
                return list_customers(workplace, history, saved, prepare, consent, out)
            return score_batch(workplace, history, saved, new_rows, out, consent.accept_drift)

    if model or (seat == INITIATOR and not options.label):
        hint = "The initiator passes `label`, and nobody passes `model`."
        raise InputError(f"Job {job.number} trains a model.", hint)
    if consent.joint and not job.terms.joint:
        workplace.observer.notice("The job was created without `joint`.")

    def bring() -> Table:
        source = rereadable(file) if holdout_by else file
        table = read(options) if source is file else read_table(source, options, workplace.executor)
        table.recency = read_recency(source, table, job.terms, holdout_by)
        return table

    with erasing:
        return train(workplace, history, bring, consent, out).summary


def _check_model(workplace: Workplace, job: Job, model: Model) -> None:
    """Before joining, so that the job waits while the trouble is mended."""
    confirmed = workplace.ledger.model_digest(job.terms.scores or 0, workplace.account.address)
    if model.salted_digest() != confirmed:
        raise Refusal(
            Reason.MODEL,
            f"The model is not this member's from job {job.terms.scores}: the chain has another "
            f"digest. It says that it is from job {model.job}, seat {model.seat}.",
            "Pass that job's `out` folder as `model`.",
        )
    if job.terms.keep_unmatched != model.keep_unmatched:
        raise Refusal(Reason.POLICY, f"Job {job.number} and its model differ in `keep_unmatched`.")
    if job.terms.asks and workplace.seat_in(job) == INITIATOR:
        raise InputError(f"Job {job.number} is live, so only `fedlda serve` plays its initiator.")
