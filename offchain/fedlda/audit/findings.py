"""An audit's outcome, for people and as JSON."""

from collections.abc import Iterable

import msgspec

from fedlda.jobs.job import Job
from fedlda.report.summary import Party


class Check(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    name: str
    ok: bool
    detail: str
    accused: list[str] = []


def passed(name: str, detail: str) -> Check:
    return Check(name, True, detail)


def failed(name: str, job: Job, accused: Iterable[int], cause: str) -> Check:
    seats = sorted(set(accused))
    named = f" Named: {job.describe(*seats, joiner=' or ')}." if seats else ""
    return Check(name, False, cause + named, [job.members[seat] for seat in seats])


class Step(msgspec.Struct, frozen=True, omit_defaults=True):
    phase: str
    sender: str
    role: str
    time: str
    transaction: str
    cid: str = ""


class LookupCounts(msgspec.Struct, frozen=True):
    """One participant's counts in a scoring job. The first two are None if it did not list."""

    address: str
    listed: int | None = None  # the size of its listing
    allowance: int | None = None
    found: int | None = None  # None with no statement: the allowance then stands as an upper bound

    def describe(self) -> str:
        if self.listed is None:
            return f"{self.address} listed nobody."
        found = f"at most {self.allowance:,}" if self.found is None else f"{self.found:,}"
        return f"{self.address} listed {self.listed:,}, and was found for {found}."


class Audit(msgspec.Struct, frozen=True, omit_defaults=True):
    version: int
    ok: bool
    checks: list[Check]
    job: int | None = None
    status: str = ""
    scope: str = ""  # "public" or "full"
    stopped_by: list[str] = []
    parties: list[Party] | None = None
    initiator_ids: int | None = None
    rows: int | None = None  # of a training job, those held out included
    asks: int | None = None
    tallies: list[LookupCounts] = []
    eigenvalues: list[float] | None = None
    figures: dict[str, object] = {}  # the others that were recomputed, named as in a summary
    timeline: list[Step] = []
    not_verified: list[str] = []
    verdict: str = ""  # the auditor's on the chain: "pass" or "fail"
    lacks_payloads: bool = False

    def describe(self) -> str:
        lines = [
            f"{step.time}  {step.phase:<6}  {step.role:<14}  {step.transaction}"
            for step in self.timeline
        ]
        lines += [""] * bool(lines)
        lines += [f"{'ok  ' if c.ok else 'FAIL'}  {c.name}: {c.detail}" for c in self.checks]
        shares = [party for party in self.parties or () if party.share is not None]
        lines += ["", "Contributions, recomputed:"] * bool(shares)
        lines += [
            f"  {party.name}: share {party.percent}, Shapley value {party.shapley:.4f}, "
            f"alone {party.alone:.4f}, lost without it {party.without:.4f}"
            for party in shares
        ]
        lines += ["", f"Of at most {self.asks or 0:,} people asked about:"] * bool(self.tallies)
        lines += [f"  {tally.describe()}" for tally in self.tallies]
        lines += ["", "Not verified:"] * bool(self.not_verified)
        lines += [f"  - {gap}" for gap in self.not_verified]
        scope = f"{self.scope} audit".strip()
        return "\n".join([*lines, "", f"The {scope} {'passed' if self.ok else 'FAILED'}."])
