"""Where a job stands, for somebody who is waiting."""

from dataclasses import replace

import msgspec

from fedlda.jobs.history import History
from fedlda.version import FORMAT


class Objection(msgspec.Struct, frozen=True):
    sender: str
    accused: list[str]
    code: str
    reason: str


class Status(msgspec.Struct, frozen=True):
    version: int
    job: int
    phase: str
    awaited: list[str]  # after a missed deadline, those who missed it
    deadline: int | None  # in Unix time
    complaints: list[Objection]
    members: dict[str, str]
    terms: str
    summary: str
    verdict: str | None  # the auditor's: "pass" or "fail"

    def describe(self) -> str:
        members = (
            f"  {title:<14} {address}" + "  awaited" * (address in self.awaited)
            for title, address in self.members.items()
        )
        return "\n".join([self.summary, *members, f"Terms: {self.terms}."])


def status_of(history: History, now: float) -> Status:
    """`now` counts because a chain that mines on demand shows no time between its blocks."""
    history = replace(history, now=max(history.now, int(now)))
    job, complaint, objections = history.job, history.complaint, []
    if complaint:
        accused, reason = [job.members[seat] for seat in complaint.accused], complaint.reason
        objections.append(
            Objection(job.members[complaint.sender], accused, reason.name, reason.text)
        )
    awaited = history.awaited if history.running else history.late
    verdict = history.verdict
    return Status(
        FORMAT,
        job.number,
        history.phase.title,
        [job.members[seat] for seat in awaited],
        history.deadline if awaited else None,
        objections,
        {job.title(seat): job.members[seat] for seat in job.seats},
        job.describe_terms(),
        f"{history.describe()} {verdict.describe()}" if verdict else history.describe(),
        verdict.word if verdict else None,
    )
