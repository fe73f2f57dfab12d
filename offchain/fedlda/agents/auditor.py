"""The auditor: it joins, so that payloads are sealed to it, and keeps them for its audit."""

from pathlib import Path

from fedlda.agents.folder import open_folder
from fedlda.agents.member import Member, seat_of
from fedlda.agents.workplace import Workplace
from fedlda.errors import MemberFault
from fedlda.jobs.history import History
from fedlda.jobs.phases import Phase


def observe(workplace: Workplace, history: History, out: Path) -> None:
    job = history.job
    with open_folder(out, history, seat_of(job, workplace.account.address, "auditor")) as folder:
        member = Member(workplace, history, folder)
        with member.taking_part():
            for phase in job.turns:
                member.wait_until(job.after(phase))
                # The coordinator's node holds the largest too, so our copy need not slow the job.
                if phase not in (Phase.TAGS, Phase.SUBMIT) and not member.history.verdict:
                    for sender in job.due(phase):
                        _keep(member, phase, sender)


def _keep(member: Member, phase: Phase, sender: int) -> None:
    post = member.history.posts.get((phase, sender))
    if not (post and post.cid):
        return
    try:
        member.inbox.payload(phase, sender).pin()
    except MemberFault as fault:
        # Its readers complain if they cannot use it, and the audit will name the sender.
        whose = f"the {phase.title} payload of {member.job.describe(sender)}"
        member.workplace.observer.notice(f"Cannot keep {whose}: {fault.message}.")
