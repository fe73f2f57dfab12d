"""The service's part in one job: judge it by the policy, then play it or end it."""

from copy import copy
from dataclasses import dataclass, replace
from pathlib import Path

from fedlda.agents.coordinator import coordinate
from fedlda.agents.desk import Desks
from fedlda.agents.erasure import erase_if_ended
from fedlda.agents.folder import ENDING, MODEL, SECRET
from fedlda.agents.unexpected import OWN_TROUBLE
from fedlda.agents.workplace import Workplace
from fedlda.errors import InputError, JobFailed, Reason, Refusal
from fedlda.jobs.history import History
from fedlda.jobs.job import Job
from fedlda.jobs.phases import INITIATOR, Phase
from fedlda.ledger.ledger import Ledger
from fedlda.service.book import Book
from fedlda.service.config import Config
from fedlda.service.feed import Feed
from fedlda.service.halting import Stopping
from fedlda.service.log import cause_of, log
from fedlda.service.quotas import DAY, JobQuota
from fedlda.tables.options import Options
from fedlda.tables.table import Table
from fedlda.tasks.certifying import audit_to_verdict
from fedlda.tasks.formats import read_scoring_model
from fedlda.tasks.organisation import hold_data

_LONGEST_RETRY_DAYS = 30


@dataclass(frozen=True)
class Station:
    """What all of a service's jobs share."""

    config: Config
    workplace: Workplace
    book: Book
    feed: Feed | None
    stopping: Stopping
    desks: Desks | None = None  # of a coordinator that has a port

    def folder(self, number: int) -> Path:
        return self.config.out / str(number)

    def has_begun(self, number: int) -> bool:
        return any((self.folder(number) / name).exists() for name in (SECRET, ENDING))

    def quota(self, job: Job) -> JobQuota:
        return JobQuota(self.book, self.config.limits, job, self.workplace.ledger.now)


class Duty:
    def __init__(self, station: Station, history: History) -> None:
        job, self.running = history.job, history.running  # as far as we have seen
        self.station, self.job, self.seat = station, job, station.workplace.seat_in(job)
        self.role, self.out = job.role(self.seat), station.folder(job.number)
        self.refusal: Refusal | None = None
        self._table: Table | None = None

    def log(self, text: str) -> None:
        log(f"Job {self.job.number}: {text}")

    def judge(self) -> None:
        """Jobs are judged oldest first, so that every partner's quota admits the same ones."""
        try:
            self._check_policy()
            if self.role == "participant":
                self._check_model()
                self.station.quota(self.job).admit()
        except Refusal as refusal:
            self.refusal = refusal

    def _check_policy(self) -> None:
        config, job = self.station.config, self.job
        try:
            job.require_playable()
            if job.members[INITIATOR] not in config.initiators:
                raise InputError("Its initiator is no longer in `initiators`.")
            if self.role not in config.roles:
                raise InputError(f"It names us as {self.role}, which is not in `roles`.")
            if job.terms.timeout < config.least_timeout:
                raise InputError(f"Its timeout, {job.terms.timeout} s, is under `least_timeout`.")
            if self.role == "coordinator" and job.terms.asks and not config.listen:
                raise InputError("It is a live job, and we have no `listen`.")
            if self.role == "participant":
                config.consent.check(job, self.seat)
                if job.terms.scores and job.terms.timeout > config.limits.open_days * DAY:
                    raise InputError(f"Its timeout, {job.terms.timeout} s, is past `open_days`.")
        except InputError as error:
            raise Refusal(Reason.POLICY, error.message) from None

    @property
    def _model_folder(self) -> Path | None:
        trained = self.job.terms.scores
        return self.station.folder(trained) if trained else None

    def _check_model(self) -> None:
        if folder := self._model_folder:
            try:
                read_scoring_model(folder / MODEL)
            except (InputError, OSError) as error:
                raise Refusal(Reason.MODEL, cause_of(error)) from None

    def attempt(self, ledger: Ledger) -> None:
        """See the job to its end. After any error that this raises, it can be called again."""
        if not self.refusal:
            self.refusal = self._play(ledger)
        if self.refusal:
            self._end(ledger, self.refusal)
        history = ledger.history(self.job.number)
        if history.running:  # our folder records an end that a reorganisation has undone
            history = ledger.complain(self.station.workplace.account, self.job, (), Reason.OWN_DATA)
        self._finish(history)

    def _play(self, ledger: Ledger) -> Refusal | None:
        """Gives the cause, if we cannot go on."""
        history = ledger.history(self.job.number)
        self.running, resumes = history.running, self.station.has_begun(self.job.number)
        if not (history.running or resumes):
            return None
        doing = "Resuming" if resumes else "Taking part"
        self.log(f"{doing} as {self.role}, for {self.job.members[INITIATOR]}.")
        self.log(f"Terms: {self.job.terms.describe()}.")
        try:
            self._take_part(replace(self.station.workplace, ledger=ledger), history)
        except JobFailed as failure:
            if failure.hint:  # we are the one that complained, and this is our evidence
                self.log(failure.message)
        except Exception as error:
            given_up = ledger.now() > history.deadline + _LONGEST_RETRY_DAYS * DAY
            if self.station.stopping.on(error) or (isinstance(error, OWN_TROUBLE) and not given_up):
                raise
            reason = Reason.OWN_DATA if isinstance(error, InputError) else Reason.OTHER
            return Refusal(error.reason if isinstance(error, Refusal) else reason, cause_of(error))
        return None

    def _take_part(self, workplace: Workplace, history: History) -> None:
        station = self.station
        if self.role == "coordinator":
            coordinate(workplace, history, self.out, station.desks)
        elif self.role == "auditor":
            certificate = audit_to_verdict(workplace, history, self.out)
            self.log(f"Our verdict is {certificate.verdict}.")
        else:
            table = station.config.table
            assert table and station.feed
            consent = replace(station.config.consent, quota=station.quota(self.job))
            hold_data(
                workplace,
                history,
                table.file,
                table.options,
                consent,
                self.out,
                self._model_folder,
                read=self._read,
                portfolio=station.feed.portfolio,
            )

    def _read(self, options: Options) -> Table:
        """Every attempt gets the table of the first, whatever has become of the file."""
        assert self.station.feed
        self._table = self._table or self.station.feed.table(options)
        return copy(self._table)

    def _end(self, ledger: Ledger, refusal: Refusal) -> None:
        job, account = self.job, self.station.workplace.account
        self.log(f"We cannot take part ({refusal.reason.name.lower()}). {refusal.message}")
        posts = ledger.history(job.number).posts
        turns = [phase for phase in job.turns if self.seat in job.due(phase)]
        if all((phase, self.seat) in posts for phase in turns):  # the others can finish without us
            ledger.wait(account, job.number, lambda _: False)
        else:
            ledger.complain(account, job, (), refusal.reason)

    def _finish(self, history: History) -> None:
        station, job = self.station, self.job
        if self.role == "participant":
            try:
                erase_if_ended(history, self.seat, self.out)
            except InputError as error:
                self.log(f"Our secret for it is not erased. {error.message}")
            station.quota(job).conclude(history, self.seat)
            if history.phase is Phase.DONE and not job.terms.scores:
                if station.feed and self._table:
                    station.feed.trained_on(job.number, self._table)
                station.book.trained(job.members[INITIATOR], job.number)
        station.book.finish(job.number, history.ended_at if history.stage > Phase.JOIN else None)
        log(history.describe())
