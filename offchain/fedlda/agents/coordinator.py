"""The coordinator: it matches tags and solves, and holds no data."""

from pathlib import Path

from fedlda.agents import collecting, lookups, membership, solving
from fedlda.agents.desk import Desks, keep_desk
from fedlda.agents.folder import SUMMARY, open_folder
from fedlda.agents.member import Member, seat_of
from fedlda.agents.workplace import Workplace
from fedlda.errors import Reason, Refusal
from fedlda.files import write_json
from fedlda.jobs.history import History
from fedlda.jobs.phases import Phase
from fedlda.protocol import matching, publish, shares
from fedlda.report.summary import Summary, parties_of, summarise
from fedlda.wire.sections import Draft


def coordinate(
    workplace: Workplace,
    history: History,
    out: Path,
    desks: Desks | None = None,
) -> Summary | None:
    """A scoring job has no summary here. A live one needs the `desks` of a port that is open."""
    job = history.job
    with open_folder(
        out, history, seat_of(job, workplace.account.address, "coordinator")
    ) as folder:
        member = Member(workplace, history, folder)
        with member.taking_part():
            if job.terms.asks and desks is None:
                raise Refusal(
                    Reason.POLICY, "A live job needs a standing coordinator with `listen`."
                )
            collecting.collect_tags(member)
            if job.terms.asks and desks is not None:
                keep_desk(member, desks)
            elif job.terms.scores:
                member.post(Phase.MATCH, lambda _: lookups.answer_batch(member.inbox))
            else:
                _match_and_solve(member)
        if job.terms.scores:
            return None
        inbox = member.inbox
        worth = shares.for_checkers(job.terms, inbox.working.worth.read(job))
        parties = parties_of(member.history, inbox.shapes.columns, worth, inbox.result.coverage, {})
        summary = summarise(member.history, inbox.shapes, inbox.result, parties)
        write_json(out / SUMMARY, summary)
        return summary


def _match_and_solve(member: Member) -> None:
    me, inbox, seeds = member.me, member.inbox, matching.seeds_of(member.me)

    def matched(_: object) -> Draft:
        membership.check_sizes(inbox)
        return matching.send_match(me, solving.match(inbox, seeds.order))

    def solved(_: object) -> Draft:
        scatter = solving.scatter(inbox, member.workplace.executor)
        solution = solving.solution(inbox, scatter, inbox.coverage, seeds.noise)
        return publish.publish(me, inbox.shapes, solution)

    member.post(Phase.MATCH, matched)
    member.reach(Phase.SUBMIT)
    solving.apply_guards(inbox)
    collecting.collect_rows(member)
    member.post(Phase.SOLVE, solved)
