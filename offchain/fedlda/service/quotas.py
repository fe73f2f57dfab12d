"""What one job takes from its initiator's quotas at a participant."""

from collections.abc import Callable
from dataclasses import dataclass

from fedlda.encoding.model import Model
from fedlda.errors import Reason, Refusal
from fedlda.jobs.history import History
from fedlda.jobs.job import Job
from fedlda.jobs.phases import INITIATOR, Phase
from fedlda.limits import MAX_ROWS
from fedlda.report.scoring_summary import ScoringSummary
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
        """Before joining."""
        if not self.job.terms.scores:
            self._charge("training", 1)

    def allow(self, asks: int) -> int:
        """The charges count for as long as the job may run, until they are settled."""
        self._charge("asked", asks, lasting=self._longest)
        return self._charge("scored", asks, least=1, lasting=self._longest)

    def settle(self, asked: int, found: int) -> None:
        for use, amount in (("asked", asked), ("scored", found)):
            self.book.lower(self.job.number, use, amount, self.now())

    def give_parts(self, rows: int) -> None:
        self._charge("scored", rows)

    def give_bands(self, components: int, budget: float) -> int | None:
        """Each model counts once, however many jobs send its bands."""
        now = self.now()
        return self.book.record_bands(self._of(self._bands, components, now), budget, now - _YEAR)

    def conclude(self, history: History, seat: int) -> None:
        """Once the job has ended, what it never used is given back."""
        number = self.job.number
        if not history.joined(seat):
            self.book.refund(number, "training")
        if not self._sent_bands(history, seat):
            self.book.refund(number, self._bands)
        if self.job.terms.scores:  # stopped in Match, its charges stand
            most = MAX_ROWS if Phase.MATCH in history.deadlines else 0
            self.settle(most, most)

    def recount(
        self, history: History, seat: int, summary: ScoringSummary | None, model: Model | None
    ) -> None:
        """Charge a job that the chain shows us to have joined, though the book lacks it."""
        terms, joined = self.job.terms, history.posts[Phase.JOIN, seat].time
        listed = (Phase.TAGS, seat) in history.posts
        if model and model.features and self._sent_bands(history, seat):
            self.book.record(self._of(self._bands, model.components, joined))
        if not terms.scores:
            self.book.record(self._of("training", 1, joined))
        elif Phase.MATCH in history.deadlines or (history.running and listed):
            until = self.now() + self._longest if history.running else history.ended_at
            if summary:
                asked, found = summary.asked or summary.rows, summary.rows
            elif terms.asks or history.phase is Phase.FAILED:
                asked = found = terms.asks or 0
            else:  # a batch that we have yet to finish; `settle` will lower this to its counts
                asked, found = self.limits.asked_ids_per_day, self.limits.scored_rows_per_day
            self.book.record(self._of("asked", asked, until))
            self.book.record(self._of("scored", found, until))

    @property
    def _longest(self) -> int:
        """From our listing to the last answer: the rest of Tags, and all of Match."""
        return 2 * self.job.terms.timeout

    @property
    def _bands(self) -> str:
        return f"{BANDS}{self.job.terms.scores or self.job.number}"

    def _sent_bands(self, history: History, seat: int) -> bool:
        if self.job.terms.scores:
            return (Phase.TAGS, seat) in history.posts
        # The initiator can end the job just ahead of our post, and still fetch what that names.
        return self.job.terms.sends_bands and Phase.REDUCE in history.deadlines

    def _of(self, use: str, amount: int, time: float) -> Charge:
        return Charge(self.job.number, use, self.job.members[INITIATOR], amount, time)

    def _charge(self, use: Use, amount: int, least: int | None = None, lasting: int = 0) -> int:
        """As much of the `amount` as is left, if that is at `least` so much; by default, all."""
        key, window = _QUOTAS[use]
        limit, now, least = getattr(self.limits, key), self.now(), least or amount
        charge = self._of(use, amount, now + lasting)
        if (granted := self.book.record_within(charge, least, limit, now - window)) < least:
            raise Refusal(
                Reason.QUOTA,
                f"It needs {least:,} of `{key}`, and {granted:,} of {limit:,} are left.",
            )
        return granted
