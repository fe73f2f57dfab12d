"""A participant in a scoring job: it lists its customers, and learns how many were found."""

from collections.abc import Callable
from pathlib import Path

from fedlda.agents import lookups
from fedlda.agents.consent import Consent
from fedlda.agents.folder import open_folder
from fedlda.agents.member import Member
from fedlda.agents.outputs import write_scoring
from fedlda.agents.portfolio import Portfolio
from fedlda.agents.workplace import Workplace
from fedlda.encoding.model import Model
from fedlda.errors import Reason, Refusal
from fedlda.jobs.history import History
from fedlda.jobs.phases import INITIATOR, Phase
from fedlda.protocol import listing, matching, parts
from fedlda.protocol.listing import Offer
from fedlda.report.scoring_summary import ScoringSummary
from fedlda.wire.sections import Draft


def list_customers(
    workplace: Workplace,
    history: History,
    model: Model,
    prepare: Callable[[], Portfolio],
    consent: Consent,
    out: Path,
) -> ScoringSummary:
    """`prepare` gives the portfolio of the moment. Once we have listed, we need no table."""
    job, seat = history.job, model.seat
    with open_folder(out, history, seat) as folder:
        member = Member(workplace, history, folder, model.digest)
        name, notices, drift = job.title(seat), list[str](), dict[str, float]()
        if lists := (Phase.TAGS, seat) not in history.posts:
            prepare()  # a file that cannot be read shows before we join
            _await_verdict(member, model)
        with member.taking_part():
            if lists:
                name, notices, drift = _list(member, model, prepare, consent)
            member.reach(Phase.REDUCE)
            counts = lookups.counts_of(member.inbox, seat)
            if consent.quota:
                consent.quota.settle(counts.asked, counts.found)
            member.post(Phase.REDUCE, lambda _: parts.confirm(model))
        summary = ScoringSummary.of(
            job, model, counts.found, notices, asked=counts.asked, drift=drift
        )
        return write_scoring(out, summary, member.history, name, model)


def _await_verdict(member: Member, model: Model) -> None:
    """Until then, nobody has checked that the weights came from the agreed method."""
    history_of = member.workplace.ledger.history
    if (trained := history_of(model.job)).job.gets_verdict and not trained.verdict:
        member.workplace.observer.notice(f"Waiting for the auditor's verdict on job {model.job}.")
        member.wait(lambda _: bool(history_of(model.job).verdict))
        trained = history_of(model.job)
    if trained.verdict and not trained.verdict.passed:
        raise Refusal(
            Reason.MODEL, f"Job {model.job} failed its audit, so its models cannot score."
        )


def _list(
    member: Member, model: Model, prepare: Callable[[], Portfolio], consent: Consent
) -> tuple[str, list[str], dict[str, float]]:
    """Gives only what the summary needs, since a live job may outlive the file by days."""
    masks, portfolio = member.agree_masks(), prepare()
    if refusal := portfolio.refusal:
        raise Refusal(refusal.reason, refusal.message, refusal.hint)
    table = portfolio.table
    for notice in portfolio.notices:
        member.workplace.observer.warn(f"{table.name}: {notice}")
    own = matching.sort_tags(table.tags(masks.tag_key), table.usable)
    if not member.job.terms.asks:
        member.await_post(Phase.TAGS, [INITIATOR])

    def compose(_: object) -> Draft:
        asks = lookups.asks_of(member.inbox)
        if not asks:
            raise Refusal(Reason.NO_SHARED_ROWS, "The initiator asks about nobody.")
        if model.features:
            consent.allow_bands(model.components, portfolio.depth)
        allowance = consent.quota.allow(asks) if consent.quota else asks
        offer = Offer(
            salt=member.me.key(f"listing {portfolio.digest}"),
            reasons=[name for name, _ in consent.reasons],
            bands=portfolio.bands,
            coverage=model.presence_mean,
        )
        return listing.send_listing(masks, own, portfolio.entries, offer, allowance)

    member.post(Phase.TAGS, compose)
    return table.name, portfolio.notices, portfolio.drift
