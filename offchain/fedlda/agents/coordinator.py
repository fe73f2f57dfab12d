"""The coordinator: it matches tags and solves, and holds no data."""

from pathlib import Path

from eth_account.signers.local import LocalAccount

from fedlda.agents import solving
from fedlda.agents.folder import SUMMARY, open_folder
from fedlda.agents.member import Member, seat_of
from fedlda.agents.workplace import Workplace
from fedlda.files import write_json
from fedlda.jobs.history import History
from fedlda.jobs.phases import Phase
from fedlda.maths.ring import load_kernels
from fedlda.protocol import guards, matching, result
from fedlda.report.summary import Summary, parties_of, summarise
from fedlda.wire.sections import Draft


def coordinate(
    workplace: Workplace, account: LocalAccount, history: History, out: Path
) -> Summary | None:
    """A scoring job has no summary here: the coordinator only matches its rows."""
    job = history.job
    with open_folder(out, history, seat_of(job, account.address, "coordinator")) as folder:
        if not job.terms.scores:
            load_kernels()
        member = Member(workplace, account, history, folder)
        inbox = member.inbox

        def solve(_: object) -> Draft:
            guards.check_shapes(job.terms, shapes)
            scatter = solving.scatter(inbox, workplace.executor, shapes)
            return result.publish(member.me, result.solve(job, shapes, scatter))

        with member.taking_part():
            member.post(Phase.MATCH, lambda _: matching.send_match(member.me, solving.match(inbox)))
            if job.terms.scores:
                return None
            inbox.common()
            member.reach(Phase.SUBMIT)
            shapes = inbox.shapes()
            member.post(Phase.SOLVE, solve)
            solution = inbox.solution(shapes)

        parties = parties_of(
            member.history, shapes.columns, solution.worth(solution.working.contributions), {}
        )
        summary = summarise(member.history, shapes, solution.result, parties)
        write_json(out / SUMMARY, summary)
        return summary
