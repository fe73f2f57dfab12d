"""Finding the jobs that name us, giving each a thread when it has work, and minding deadlines."""

import math
import time
from collections import Counter, defaultdict, deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from threading import Thread

from fedlda.agents.folder import MODEL, SUMMARY
from fedlda.errors import InputError, Reason, ServiceError
from fedlda.files import read_json
from fedlda.jobs.history import History
from fedlda.jobs.job import Job
from fedlda.jobs.phases import INITIATOR, Phase
from fedlda.ledger.node import Head
from fedlda.report.scoring_summary import ScoringSummary
from fedlda.service.continuity import check_continuity
from fedlda.service.duty import Duty, Station
from fedlda.service.log import cause_of, log
from fedlda.service.places import Lane, LedgerInLane, SetAside
from fedlda.tasks.formats import read_model

_LONGEST_REST = 10  # seconds between attempts at a job that runs
_LONGEST_REST_AFTER_END = 3600
_LONGEST_MARGIN = 300
_POLLS = 5  # of jobs that are set aside, in one round


def margin(job: Job) -> float:
    """The seconds before a deadline at which we give up on a post that we owe."""
    return min(job.terms.timeout / 4, _LONGEST_MARGIN)


@dataclass
class _Slot:
    duty: Duty
    next_check: float  # of its deadline, on the chain's clock
    lane: Lane | None = None  # of its thread
    thread: Thread | None = None
    aside: bool = False
    rest: int = 0  # seconds after the last failure
    rest_until: float = 0.0
    finished: bool = False

    @property
    def busy(self) -> bool:
        return bool(self.thread and self.thread.is_alive())


class Watcher:
    """It reads only its own initiators' lists of jobs, so strangers' jobs cost it nothing."""

    def __init__(self, station: Station) -> None:
        self._station, self._ledger = station, station.workplace.ledger
        self._slots: dict[int, _Slot] = {}
        self._lanes: dict[object, Lane] = defaultdict(lambda: Lane(station.config.jobs_at_once))
        self._aside: deque[tuple[_Slot, History]] = deque()
        self._head: Head | None = None

    def look(self) -> None:
        failures: list[Exception] = []
        if (head := self._ledger.chain.head()) != self._head:
            if self._head and not self._ledger.chain.descends(head, self._head):
                check_continuity(self._station)
            for initiator in self._station.config.initiators:
                with self._noting(failures):
                    self._read_list(initiator)
            for number in self._station.book.duties():
                with self._noting(failures):
                    self._judge(number)
        self._start_due()
        if failures:
            raise failures[0]
        self._head = head

    def wake(self) -> None:
        """The jobs that are set aside take turns, so that any number of them costs the same."""
        for _ in range(min(len(self._aside), _POLLS)):
            slot, history = self._aside.popleft()
            try:
                slot.aside = self._ledger.now() <= history.deadline and self._ledger.stands_at(
                    history
                )
            finally:
                if slot.aside:
                    self._aside.append((slot, history))

    def mind_deadlines(self) -> None:
        failures: list[Exception] = []
        for slot in self._slots.copy().values():
            if slot.duty.running and self._ledger.now() >= slot.next_check:
                with self._noting(failures):
                    self._mind_deadline(slot)
        if failures:
            raise failures[0]

    def _mind_deadline(self, slot: _Slot) -> None:
        """Whatever holds us up, a job that we end ourselves names nobody as late."""
        duty, ledger = slot.duty, self._ledger
        history, now = self._history(duty.job.number), ledger.now()
        owed = duty.seat in history.awaited and history.stage is not Phase.JOIN
        if not history.running:
            slot.next_check = math.inf
        elif now < (last_call := history.deadline - margin(duty.job)):
            slot.next_check = last_call
        elif not owed:
            slot.next_check = now + margin(duty.job)
        elif ledger.stands_at(history):  # if not, our post may only lack its confirmations
            duty.log(f"We cannot make the deadline of {history.stage.title}, so we end the job.")
            ledger.complain(self._station.workplace.account, duty.job, (), Reason.OTHER)
            ledger.forget(duty.job.number)

    def join(self) -> None:
        for slot in self._slots.values():
            if slot.thread:
                slot.thread.join()

    def _read_list(self, initiator: str) -> None:
        book = self._station.book
        for number in self._ledger.jobs_of(initiator, book.seen(initiator)):
            if self._station.stopping.is_set():
                return
            history = self._history(number)
            if history.job.members[INITIATOR] != initiator:
                raise ServiceError(f"A reorganisation gave job {number} to another initiator.")
            book.see(initiator, number, history.job.terms.nonce, self._is_ours(history))

    def _history(self, number: int) -> History:
        try:
            return self._ledger.history(number)
        finally:
            self._ledger.forget(number)

    def _is_ours(self, history: History) -> bool:
        """Whether there is anything for us to do in a job that is new to the book."""
        station, job = self._station, history.job
        if station.workplace.account.address not in job.members[INITIATOR + 1 :]:
            return False
        seat = station.workplace.seat_in(job)
        if not history.joined(seat):
            return history.running or station.has_begun(job.number)
        if seat in job.participants:
            self._recount(history, seat)
        if history.running and not station.has_begun(job.number):
            log(f"Job {job.number}: Our key joined it from another folder, so it is left alone.")
        return station.has_begun(job.number)

    def _recount(self, history: History, seat: int) -> None:
        station, job, summary, model = self._station, history.job, None, None
        with suppress(InputError):
            model = read_model(station.folder(job.terms.scores or job.number) / MODEL)
        with suppress(InputError):
            summary = read_json(station.folder(job.number) / SUMMARY, ScoringSummary)
        station.quota(job).recount(history, seat, summary, model)

    def _judge(self, number: int) -> None:
        if number not in self._slots:
            duty = Duty(self._station, history := self._history(number))
            if duty.running:
                duty.judge()
            self._slots[number] = _Slot(duty, history.deadline - margin(duty.job))

    def _start_due(self) -> None:
        self._slots = {number: slot for number, slot in self._slots.items() if not slot.finished}
        threads = Counter(slot.lane for slot in self._slots.values() if slot.busy)
        for number, slot in sorted(self._slots.items()):
            if slot.busy or slot.aside or slot.finished or time.monotonic() < slot.rest_until:
                continue
            # Refusals and late audits have lanes of their own, so they never wait for a long job.
            duty = slot.duty
            lane = self._lanes[duty.job.members[INITIATOR], bool(duty.refusal), duty.running]
            if threads[lane] < lane.most_threads:
                threads[lane] += 1
                thread = Thread(target=self._attempt, args=[slot, lane], name=f"job {number}")
                thread.start()
                slot.thread, slot.lane = thread, lane

    def _attempt(self, slot: _Slot, lane: Lane) -> None:
        ledger, stopping = LedgerInLane(self._ledger, lane), self._station.stopping
        try:
            ledger.take_place()
            if not stopping.is_set():
                slot.duty.attempt(ledger)
                slot.finished = True
        except SetAside as aside:
            slot.duty.log("Many jobs only wait, so this one is set aside until it moves.")
            slot.aside = True
            self._aside.append((slot, aside.history))
        except Exception as error:
            longest = _LONGEST_REST if slot.duty.running else _LONGEST_REST_AFTER_END
            slot.rest = min(2 * slot.rest or 1, longest)
            slot.rest_until = time.monotonic() + slot.rest
            if not stopping.on(error):
                slot.duty.log(f"{cause_of(error)} We try again in {slot.rest} s.")
        finally:
            ledger.leave_place()

    @contextmanager
    def _noting(self, failures: list[Exception]) -> Iterator[None]:
        """So that trouble with one initiator or job holds up no other."""
        try:
            yield
        except Exception as error:
            self._station.stopping.on(error)
            failures.append(error)
