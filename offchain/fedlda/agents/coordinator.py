"""The coordinator: it matches tags and solves, and holds no data."""

from pathlib import Path

from eth_account.signers.local import LocalAccount

from fedlda.agents import collecting, solving
from fedlda.agents.folder import SUMMARY, open_folder
from fedlda.agents.member import Member, seat_of
from fedlda.agents.workplace import Workplace
from fedlda.files import write_json
from fedlda.jobs.history import History
from fedlda.jobs.phases import Phase
from fedlda.protocol import matching, publish
from fedlda.report.summary import Summary, parties_of, summarise
from fedlda.wire.sections import Draft


def coordinate(
    workplace: Workplace, account: LocalAccount, history: History, out: Path
) -> Summary | None:
    """A scoring job has no summary here: the coordinator only matches its rows."""
    job = history.job
    with open_folder(out, history, seat_of(job, account.address, "coordinator")) as folder:
        solves = Phase.SOLVE in job.turns
        member = Member(workplace, account, history, folder)
        me, inbox, seeds = member.me, member.inbox, matching.seeds_of(member.me)

        def solved(_: object) -> Draft:
            scatter = solving.scatter(inbox, workplace.executor)
            return publish.publish(me, solving.solution(inbox, scatter, seeds.noise))

        with member.taking_part():
            collecting.collect_tags(member)
            member.post(
                Phase.MATCH, lambda _: matching.send_match(me, solving.match(inbox, seeds.order))
            )
            if solves:
                member.reach(Phase.SUBMIT)
                solving.apply_guards(inbox)
                collecting.collect_rows(member)
                member.post(Phase.SOLVE, solved)
        if not solves:
            return None
        parties = parties_of(
            member.history, inbox.shapes.columns, inbox.working.worth.read(job), {}
        )
        summary = summarise(member.history, inbox.shapes, inbox.result, parties)
        write_json(out / SUMMARY, summary)
        return summary
