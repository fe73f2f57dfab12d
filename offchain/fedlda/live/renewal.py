"""Keeping a live job open: the next is created while the last still serves."""

import secrets
import time
from dataclasses import replace
from threading import Thread

from fedlda.errors import Reason
from fedlda.jobs.job import Job
from fedlda.jobs.phases import INITIATOR
from fedlda.jobs.terms import NONCE_BYTES, Terms
from fedlda.live.form import Form
from fedlda.live.line import Line
from fedlda.live.metrics import Metrics
from fedlda.live.playing import LiveJob
from fedlda.live.record import Begun, Record
from fedlda.live.settings import Settings
from fedlda.service.duty import Station
from fedlda.service.log import cause_of, log
from fedlda.tasks.creation import scoring_terms
from fedlda.tasks.score import Choices, created_with, trained_job

_LONGEST_PAUSE = 300  # seconds between renewals that fail
_LONGEST_REST = 10  # seconds between attempts at one job
_PROMPT_SECONDS = 60  # a job that has not opened by then waits for somebody who is absent


class Renewal:
    """One thread calls `look`, and the port's reads `lines`."""

    def __init__(
        self, station: Station, record: Record, settings: Settings, metrics: Metrics
    ) -> None:
        self._station, self._record, self._metrics = station, record, metrics
        self._ledger, self._settings = station.workplace.ledger, settings
        self._jobs: dict[LiveJob, Thread] = {}  # oldest first; replaced whole, and never changed
        self._stale = 0  # jobs up to this number are to be renewed, whatever their age
        self._opening: LiveJob | None = None
        self._began, self._pause, self._not_before = 0.0, 0, 0.0
        self._knows_all = False
        self.closing = False  # once set, our jobs are closed, none opens, and then we stop
        self._urls: dict[str, str] = {}  # by the coordinator's address

    @property
    def lines(self) -> list[Line]:
        """Those that may be open, the newest first."""
        return [it.line for it in reversed(self._jobs) if it.line and not it.line.closed]

    @property
    def expects_a_line(self) -> bool:
        failing = self.closing or time.monotonic() < self._not_before
        return not failing and not (
            self._opening and time.monotonic() > self._began + _PROMPT_SECONDS
        )

    def url_of(self, job: Job) -> str:
        """A new model may bring another coordinator, while the last job still serves."""
        return self._urls.get(job.members[job.coordinator], self._settings.scoring.coordinator)

    def now(self) -> float:
        return self._ledger.now()

    def renew(self, settings: Settings) -> None:
        """At once, and with these from now on."""
        job = trained_job(self._ledger, self._station.workplace.account, settings.form.model).job
        self._urls[job.members[job.coordinator]] = settings.scoring.coordinator
        self._settings, self._pause, self._not_before = settings, 0, 0.0
        self._stale = max((job.number for job in self._jobs), default=0)

    def look(self) -> None:
        if not self._knows_all:
            self._resume()
        self._jobs = {job: thread for job, thread in self._jobs.items() if thread.is_alive()}
        if (job := self._opening) and not job.is_opening:
            self._opening = None
            self._judge(opened=bool(job.line and job.line.has_answered))
        if job := self._opening:
            # It may wait for days, to no purpose.
            if job.form.model != self._settings.form.model or (self.closing and not job.line):
                account, history = self._station.workplace.account, self._ledger.history(job.number)
                self._ledger.complain(account, history.job, (), Reason.OTHER)
        elif self.closing:
            if not self._jobs:
                self._station.stopping.set()
        elif time.monotonic() >= self._not_before and self._is_due():
            try:
                self._create()
            except Exception:
                self._judge(opened=False)
                raise

    def join(self) -> None:
        for thread in self._jobs.values():
            thread.join()

    def _judge(self, opened: bool) -> None:
        self._pause = 0 if opened else min(2 * self._pause or 1, _LONGEST_PAUSE)
        self._not_before = time.monotonic() + self._pause
        if not opened:
            self._metrics.failed_renewals.inc()
            log(f"The next job did not open. We try again in {self._pause} s.")

    def _is_due(self) -> bool:
        if not (lines := self.lines):
            return True
        line, settings = lines[0], self._settings
        # Past half of the timeout, the coordinator may close the job by itself.
        life = min(settings.scoring.renew_hours * 3600, line.job.terms.timeout / 3)
        old = line.job.number <= self._stale or self._ledger.now() > line.opened_at + life
        return old or line.runs_low or line.form.model != settings.form.model

    def _resume(self) -> None:
        """Take up the jobs on record, one of which we may have been stopped in creating."""
        playing = {job.number for job in self._jobs}
        for begun in self._record.unfinished():
            if begun.number is None:
                initiator = self._station.workplace.account.address
                if not (found := created_with(self._ledger, initiator, begun.nonce, begun.since)):
                    self._record.finish(begun)
                    continue
                self._record.keep(begun := replace(begun, number=found.job.number))
            if begun.number not in playing:
                log(f"Job {begun.number}: Resuming.")
                self._start(begun)
        self._knows_all = True

    def _create(self) -> None:
        ledger, account, settings = self._ledger, self._station.workplace.account, self._settings
        scoring, trained = settings.scoring, trained_job(ledger, account, settings.form.model)
        begun = Begun(secrets.token_hex(NONCE_BYTES), trained.now, settings.form.model)
        job = trained.job
        asked = Terms(joint=True, scores=job.number, asks=scoring.asks, timeout=scoring.timeout)
        terms = replace(scoring_terms(job, asked), nonce=begun.nonce)
        participants = job.members[INITIATOR + 1 : job.parties]
        self._record.keep(begun)
        self._knows_all = False
        number = ledger.create(account, participants, *Choices().checkers(job), terms)
        self._record.keep(begun := replace(begun, number=number))
        log(f"Job {number}: Created. Terms: {terms.describe()}.")
        self._start(begun)
        self._knows_all = True

    def _start(self, begun: Begun) -> None:
        form = self._settings.form
        form = form if form.model == begun.model else Form(begun.model, form.reasons)
        job = LiveJob(self._station, self._record, begun, form)
        thread = Thread(target=self._see_through, args=[job], name=f"job {job.number}")
        thread.start()
        self._jobs, self._opening, self._began = self._jobs | {job: thread}, job, time.monotonic()

    def _see_through(self, job: LiveJob) -> None:
        stopping, rest = self._station.stopping, 0
        while not stopping.wait(rest):
            try:
                job.play()
                return
            except Exception as error:
                rest = min(2 * rest or 1, _LONGEST_REST)
                if not stopping.on(error):
                    log(f"Job {job.number}: {cause_of(error)} We try again in {rest} s.")
