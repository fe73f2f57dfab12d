"""A job holds a place only while it works. One that only waits may lose its thread as well."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from threading import Lock, Semaphore

from eth_account.signers.local import LocalAccount

from fedlda.jobs.history import History
from fedlda.jobs.phases import Phase
from fedlda.ledger.ledger import Call, Ledger

_WAITING_THREADS = 16
_SHORT_WAIT = 2  # seconds; to resume a job would cost more than to sit this out


class SetAside(BaseException):
    """Unwinds a waiting agent, as a kill would. It resumes from its journal once the job moves."""

    def __init__(self, history: History) -> None:
        super().__init__()
        self.history = history


class Lane:
    """Jobs that share places."""

    def __init__(self, places: int) -> None:
        self.places = Semaphore(places)
        self.most_threads = places + 2 * _WAITING_THREADS
        self._lock = Lock()
        self._waiting: dict[int, float] = {}  # since when, with the longest wait first

    @contextmanager
    def waiting(self, job: int) -> Iterator[None]:
        with self._lock:
            self._waiting[job] = time.monotonic()
        try:
            yield
        finally:
            with self._lock:
                del self._waiting[job]

    def crowds_out(self, job: int) -> bool:
        with self._lock:
            is_surplus = job in list(self._waiting)[:-_WAITING_THREADS]
            return is_surplus and time.monotonic() - self._waiting[job] > _SHORT_WAIT


class LedgerInLane(Ledger):
    """For one attempt at one job. Every agent waits through its ledger, so none needs to know."""

    def __init__(self, shared: Ledger, lane: Lane) -> None:
        super().__init__(shared.chain, shared.address, shared.contract)
        self._lane, self._has_place = lane, False

    def take_place(self) -> None:
        self._has_place = self._has_place or self._lane.places.acquire()

    def leave_place(self) -> None:
        if self._has_place:
            self._has_place = False
            self._lane.places.release()

    def wait(
        self,
        account: LocalAccount,
        number: int,
        until: Callable[[History], bool],
        send: Call | None = None,
    ) -> History:
        if send:
            return super().wait(account, number, until, send)

        def over(history: History) -> bool:
            if until(history) or not history.running:
                return True
            self.leave_place()
            # Past its deadline, a job may need us to send the block that shows it.
            in_time = self.now() <= history.deadline
            if self._lane.crowds_out(number) and in_time and not _waits_off_chain(account, history):
                raise SetAside(history)
            return False

        with self._lane.waiting(number):
            history = super().wait(account, number, over)
        self.take_place()
        return history


def _waits_off_chain(account: LocalAccount, history: History) -> bool:
    """For a model's verdict, or for a live job's requests. No post in this job would wake us."""
    ours = history.job.members.index(account.address) in history.awaited
    return ours and history.stage in (Phase.JOIN, Phase.MATCH)
