"""Finding the jobs that name us, and giving each a thread."""

import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from threading import Thread

from fedlda.agents.folder import SUMMARY
from fedlda.errors import InputError, ServiceError
from fedlda.files import read_json
from fedlda.jobs.history import History
from fedlda.jobs.phases import INITIATOR, Phase
from fedlda.ledger.node import Head
from fedlda.report.summary import ScoringSummary
from fedlda.service.duty import Duty, Station
from fedlda.service.log import cause_of, log

_LONGEST_REST = 10  # seconds between attempts at a job that runs
_LONGEST_REST_AFTER_END = 3600


@dataclass
class _Slot:
    duty: Duty
    refused: bool  # when it was judged
    thread: Thread | None = None
    rest: int = 0  # seconds after the last failure
    rest_until: float = 0.0
    finished: bool = False

    @property
    def busy(self) -> bool:
        return bool(self.thread and self.thread.is_alive())

    @property
    def holds_a_place(self) -> bool:
        """A running job keeps its place between attempts, as it does at the other members."""
        return self.busy or bool(self.thread and self.duty.running)

    @property
    def lane(self) -> tuple[str, bool, bool]:
        """Each has its own places, so a refusal or a late audit never waits for a long job."""
        return self.duty.job.members[INITIATOR], self.refused, self.duty.running


class Watcher:
    """It reads only its own initiators' lists of jobs, so strangers' jobs cost it nothing."""

    def __init__(self, station: Station) -> None:
        self._station, self._ledger = station, station.workplace.ledger
        self._slots: dict[int, _Slot] = {}
        self._head: Head | None = None

    def look(self) -> None:
        failures: list[Exception] = []
        if (head := self._ledger.chain.head()) != self._head:
            for initiator in self._station.config.initiators:
                with _noting(failures):
                    self._read_list(initiator)
            for number in self._station.book.duties():
                with _noting(failures):
                    self._judge(number)
        self._start_due()
        if failures:
            raise failures[0]
        self._head = head

    def join(self) -> None:
        for slot in self._slots.values():
            if slot.thread:
                slot.thread.join()

    def _read_list(self, initiator: str) -> None:
        book = self._station.book
        for number in self._ledger.jobs_of(initiator, book.seen(initiator)):
            if self._station.stopping.is_set():
                return
            history = self._ledger.history(number)
            if history.job.members[INITIATOR] != initiator:
                self._ledger.forget(number)
                raise ServiceError(f"A reorganisation gave job {number} to another initiator.")
            ours = self._is_ours(history)
            book.see(initiator, number, history.job.terms.nonce, ours)
            if not ours:
                self._ledger.forget(number)

    def _is_ours(self, history: History) -> bool:
        """Whether there is anything for us to do in a job that is new to the book."""
        station, job = self._station, history.job
        if station.account.address not in job.members[INITIATOR + 1 :]:
            return False
        seat = job.members.index(station.account.address)
        if (Phase.JOIN, seat) not in history.posts:
            return history.running or station.has_begun(job.number)
        if seat in job.participants:
            station.quota(job).recount(history, seat, self._rows_scored(job.number))
        if history.running and not station.has_begun(job.number):
            log(f"Job {job.number}: Our key joined it from another folder, so it is left alone.")
        return station.has_begun(job.number)

    def _rows_scored(self, number: int) -> int:
        with suppress(InputError):
            return read_json(self._station.folder(number) / SUMMARY, ScoringSummary).rows
        return 0

    def _judge(self, number: int) -> None:
        if number not in self._slots:
            duty = Duty(self._station, self._ledger.history(number))
            if duty.running:
                duty.judge()
            self._slots[number] = _Slot(duty, refused=bool(duty.refusal))

    def _start_due(self) -> None:
        """Every member takes an initiator's jobs oldest first, so they all choose the same ones."""
        self._slots = {number: slot for number, slot in self._slots.items() if not slot.finished}
        taken = Counter(slot.lane for slot in self._slots.values() if slot.holds_a_place)
        for number, slot in sorted(self._slots.items()):
            if slot.busy or slot.finished or time.monotonic() < slot.rest_until:
                continue
            if not slot.holds_a_place:
                if taken[slot.lane] >= self._station.config.jobs_at_once:
                    continue
                taken[slot.lane] += 1
            thread = Thread(target=self._attempt, args=[slot], name=f"job {number}")
            thread.start()
            slot.thread = thread

    def _attempt(self, slot: _Slot) -> None:
        try:
            slot.duty.attempt()
        except Exception as error:
            longest = _LONGEST_REST if slot.duty.running else _LONGEST_REST_AFTER_END
            slot.rest = min(2 * slot.rest or 1, longest)
            slot.rest_until = time.monotonic() + slot.rest
            if not self._station.stopping.on(error):
                slot.duty.log(f"{cause_of(error)} We try again in {slot.rest} s.")
        else:
            slot.finished = True
        finally:
            self._ledger.forget(slot.duty.job.number)


@contextmanager
def _noting(failures: list[Exception]) -> Iterator[None]:
    """So that trouble with one initiator or job holds up no other."""
    try:
        yield
    except Exception as error:
        failures.append(error)
