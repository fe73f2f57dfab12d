"""What one job takes from its initiator's quotas at a participant."""

from collections.abc import Callable
from dataclasses import dataclass

from fedlda.errors import Reason, Refusal
from fedlda.jobs.history import History
from fedlda.jobs.job import Job
from fedlda.jobs.phases import INITIATOR, Phase
from fedlda.service.book import BANDS, Book, Charge, Use
from fedlda.service.config import Limits

DAY = 86_400
_YEAR = 365 * DAY
_QUOTAS: dict[Use, tuple[str, int]] = {
    "training": ("training_jobs_per_month", 30 * DAY),
    "scored": ("scored_rows_per_day", DAY),
    "asked": ("asked_ids_per_day", DAY),
}


@dataclass(frozen=True)
class JobQuota:
    """Each charge is on the disk before we act on it, and repeating it costs nothing."""

    book: Book
    limits: Limits
    job: Job
    now: Callable[[], float]

    def admit(self) -> None:
        """Before joining. A scoring job costs a row even if it matches none, or fails."""
        self._charge("scored" if self.job.terms.scores else "training", 1)

    def ask(self, ids: int) -> None:
        self._charge("asked", ids)

    def give_parts(self, rows: int) -> None:
        self._charge("scored", rows)

    def give_bands(self, components: int, budget: float) -> int | None:
        """Each model counts once, however many jobs send its bands."""
        job, now = self.job, self.now()
        use = f"{BANDS}{job.terms.scores or job.number}"
        charge = Charge(job.number, use, job.members[INITIATOR], components, now)
        return self.book.record_bands(charge, budget, now - _YEAR)

    def refund_admission(self) -> None:
        """For a job that ended before we joined it."""
        self.book.refund(self.job.number, "scored" if self.job.terms.scores else "training")

    def recount(self, history: History, seat: int, scored: int) -> None:
        """Charge a job that the chain shows us to have joined, though the book lacks it."""
        job, joined = self.job, history.posts[Phase.JOIN, seat].time
        initiator = job.members[INITIATOR]
        if job.terms.scores:
            scored = max(scored, 1)
            self.book.record(Charge(job.number, "asked", initiator, scored, joined))
        else:
            self.book.record(Charge(job.number, "training", initiator, 1, joined))
        self.book.record(Charge(job.number, "scored", initiator, scored, joined))

    def _charge(self, use: Use, amount: int) -> None:
        key, window = _QUOTAS[use]
        limit, now = getattr(self.limits, key), self.now()
        charge = Charge(self.job.number, use, self.job.members[INITIATOR], amount, now)
        if amount and (left := self.book.record_within(charge, limit, now - window)) is not None:
            raise Refusal(
                Reason.QUOTA,
                f"It needs {amount:,} of `{key}`, and {left:,} of {limit:,} are left.",
            )
