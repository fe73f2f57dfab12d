"""What the chain says of a job."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime

from fedlda.crypto.keys import commit
from fedlda.errors import Reason
from fedlda.jobs.job import Job
from fedlda.jobs.needs import describe_needs
from fedlda.jobs.phases import INITIATOR, Phase


@dataclass(frozen=True)
class Post:
    phase: Phase
    sender: int
    cid: bytes
    words: tuple[bytes, ...]  # a key, commitments or the result's hash
    time: int
    transaction: str


@dataclass(frozen=True)
class Complaint:
    sender: int
    accused: tuple[int, ...]
    reason: Reason
    time: int
    transaction: str


@dataclass(frozen=True)
class Verdict:
    passed: bool
    certificate_hash: bytes
    time: int
    transaction: str

    @property
    def word(self) -> str:
        return "pass" if self.passed else "fail"

    def describe(self) -> str:
        found = "a pass" if self.passed else "a failure"
        return f"The auditor's verdict is {found}, given at {when(self.time)}."


@dataclass(frozen=True)
class History:
    job: Job
    origin: str  # the hash of the block that created the job: tells one test chain from the next
    deadlines: Mapping[Phase, int] = field(default_factory=dict)  # of the phases that have begun
    posts: Mapping[tuple[Phase, int], Post] = field(default_factory=dict)
    complaint: Complaint | None = None
    verdict: Verdict | None = None
    now: int = 0  # the time of the newest block read

    @property
    def stage(self) -> Phase:
        """The last phase that began."""
        return max(self.deadlines, default=Phase.JOIN)

    @property
    def deadline(self) -> int:
        return self.deadlines[self.stage]

    @property
    def phase(self) -> Phase:
        """As the contract's `phase` view, without a call for every block."""
        if self.stage is Phase.DONE or not (self.complaint or self.now > self.deadline):
            return self.stage
        published = (Phase.SOLVE, self.job.coordinator) in self.posts
        return Phase.DISPUTED if published else Phase.FAILED

    @property
    def running(self) -> bool:
        return self.phase < Phase.DONE

    @property
    def awaited(self) -> tuple[int, ...]:
        return tuple(
            seat for seat in self.job.due(self.stage) if (self.stage, seat) not in self.posts
        )

    @property
    def late(self) -> tuple[int, ...]:
        return () if self.running or self.complaint else self.awaited

    @property
    def ended_at(self) -> int:
        """For a job that still runs, when it would end if nobody posted."""
        if self.complaint:
            return self.complaint.time
        return (
            self.posts[Phase.CLOSE, INITIATOR].time if self.phase is Phase.DONE else self.deadline
        )

    def joined(self, seat: int) -> bool:
        """Anyone can name anyone in a job, so until then a member owes nothing."""
        return (Phase.JOIN, seat) in self.posts

    def word(self, phase: Phase, seat: int) -> bytes:
        return self.posts[phase, seat].words[0]

    def model_digest(self, seat: int) -> bytes | None:
        """Once that data party has confirmed."""
        post = self.posts.get((Phase.CLOSE if seat == INITIATOR else Phase.REDUCE, seat))
        return post.words[1] if post and post.words[1:] else None

    def digest_before(self, phase: Phase) -> bytes:
        earlier = (self.posts[key] for key in sorted(self.posts) if key[0] < phase)
        return commit("posts", *(b"".join((post.cid, *post.words)) for post in earlier))

    def describe(self) -> str:
        job, stage = self.job, self.stage.title
        if self.phase is Phase.DONE:
            return f"Job {job.number} is Done."
        if self.running:
            awaited = job.describe(*self.awaited)
            return (
                f"Job {job.number} is in {stage}: awaiting {awaited}, until {when(self.deadline)}."
            )
        opening = f"Job {job.number} is {self.phase.title} in {stage}"
        if not (complaint := self.complaint):
            late = job.describe(*self.late)
            missed = f"{opening}: the deadline, {when(self.deadline)}, was missed by {late}."
            return f"{missed} Not joining is no fault." if self.stage is Phase.JOIN else missed
        accused = job.describe(*complaint.accused, joiner=" or ")
        act = f"complains of {accused}" if accused else "stopped it"
        said = f"{opening}: {job.describe(complaint.sender)} {act}: {complaint.reason.text}."
        return f"{said} {describe_needs(job, complaint.sender, complaint.reason)}".rstrip()


def when(time: int) -> str:
    return f"{datetime.fromtimestamp(time, UTC):%Y-%m-%d %H:%M:%S} UTC"
