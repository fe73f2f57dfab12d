"""The contract, as the members of a job use it."""

import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from eth_account.signers.local import LocalAccount

from fedlda.errors import InputError, Reason, ServiceError
from fedlda.jobs.history import History
from fedlda.jobs.job import Job
from fedlda.jobs.phases import Phase
from fedlda.jobs.terms import Terms, encode_method
from fedlda.ledger import abi
from fedlda.ledger.abi import Contract, Revert
from fedlda.ledger.chain import STUCK, Chain
from fedlda.ledger.node import PATIENCE, Head
from fedlda.version import FORMAT

DEPLOY_GAS = 3_500_000
CALL_GAS = 300_000
WORD_GAS = 25_000
MEMBER_GAS = 50_000
MEMBER_BUDGET = 4_000_000  # more than any one member uses in a job
_FRESH_SECONDS = 0.025
_RACES = ("WrongPhase", "NotDue", "Ended", "NotLate")


@dataclass(frozen=True)
class _Reading:
    history: History
    head: Head  # the block that it was read up to


def _said(history: History) -> set[object]:
    posts = history.posts.values()
    return {history.job, *((post.phase, post.sender, post.cid, post.words) for post in posts)}


class Ledger:
    def __init__(self, connection: Chain, address: str, contract: Contract = abi.CURRENT) -> None:
        self.chain, self.address, self.contract = connection, address, contract
        self._lock = threading.Lock()
        self._readings: dict[int, _Reading] = {}
        self._tip: Head | None = None
        self._asked = (0.0, 0)
        self._lead = 0.0  # of the chain's clock over ours

    @classmethod
    def deploy(cls, connection: Chain, account: LocalAccount) -> "Ledger":
        sent = connection.confirmed(
            lambda: connection.transact(account, None, abi.BYTECODE, DEPLOY_GAS)
        )
        return cls(connection, sent["contractAddress"])

    def is_genuine(self) -> bool:
        return self.chain.code(self.address) == self.contract.runtime

    def verified(self) -> "Ledger":
        if not self.is_genuine():
            raise InputError(
                f"{self.address} on the chain at {self.chain.name} is not the fedlda contract.",
                "Check `contract` and `rpc`.",
            )
        return self

    def create(
        self,
        account: LocalAccount,
        participants: Sequence[str],
        coordinator: str,
        auditor: str | None,
        terms: Terms,
    ) -> int:
        if self.contract.version != FORMAT:
            raise InputError(
                f"{self.address} is a contract of format {self.contract.version}.",
                "For new jobs, `fedlda deploy` again.",
            )
        members = participants, coordinator, auditor or abi.NOBODY
        enforced = int(terms.timeout), terms.scores or 0
        data = self.contract.encode("create", *members, *enforced, encode_method(terms))
        gas = CALL_GAS + MEMBER_GAS * (len(participants) + 3)
        try:
            sent = self.chain.confirmed(
                lambda: self.chain.transact(account, self.address, data, gas)
            )
        except Revert as error:
            raise InputError(error.message) from None
        return int(self.contract.event(sent["logs"][0])[1]["job"])

    def _view(self, function: str, *arguments: object) -> Any:
        answer = self.chain.call(self.address, self.contract.encode(function, *arguments))
        return self.contract.decode(function, answer)

    def phase(self, number: int) -> Phase:
        """The contract's own word."""
        return Phase(self._view("phase", number))

    def jobs_of(self, initiator: str, skip: int = 0) -> list[int]:
        """The jobs that it has created, oldest first, but for the first `skip`."""
        numbers: list[int] = []
        while page := self._view("jobsOf", initiator, skip + len(numbers)):
            numbers += page
        return numbers

    def model_digest(self, number: int, party: str) -> bytes:
        return bytes(self._view("modelDigest", number, party))

    def history(self, number: int) -> History:
        """As of the newest block that has its confirmations."""
        began = time.monotonic()
        while True:
            with self._lock:
                if reading := self._read(number):
                    self._readings[number] = reading
                    return reading.history
            if time.monotonic() - began > PATIENCE:
                raise ServiceError(f"Job {number} does not have its confirmations yet.")
            self.chain.pause(began)

    def now(self) -> float:
        """The chain's time, also while it makes no blocks."""
        return time.time() + self._lead

    def _newest(self) -> Head:
        asked_at, mined = self._asked
        if self._tip and mined == self.chain.mined and time.monotonic() - asked_at < _FRESH_SECONDS:
            return self._tip
        self._asked = time.monotonic(), self.chain.mined
        tip = self.chain.head()
        if tip != self._tip:
            # The first block that we see may be old, and says only how late it is at least.
            lead = tip.time - time.time()
            self._lead = lead if self._tip else max(lead, 0)
        self._tip = tip
        return tip

    def _read(self, number: int) -> _Reading | None:
        head, old = self._newest(), self._readings.get(number)
        if self.chain.confirmations:
            head = self.chain.head(max(head.number - self.chain.confirmations, 0))
        if old and (head == old.head or head.number < old.head.number):
            return old
        if old and (old.head.hash == head.parent or self.chain.head(old.head.number) == old.head):
            history, first, last = old.history, old.head.number + 1, head.number
        else:
            record = self._record(number)
            history, first, last = None, record["firstBlock"], record["lastBlock"]
        topics = [None, f"0x{number:064x}"]
        for log in self.chain.logs(self.address, topics, first, min(last, head.number)):
            if history is None:
                history = self.contract.begin_history(self.chain.id, log)
            else:
                history = self.contract.extend_history(history, log)
        if history is None:
            if first <= head.number:
                raise ServiceError(f"The node at {self.chain.name} has no logs of job {number}.")
            return None
        if old and not _said(old.history) <= _said(history):
            raise ServiceError(
                "The chain was reorganised, and undid posts that we had acted on.",
                "Run again to resume, with a larger `confirmations`.",
            )
        return _Reading(replace(history, now=head.time), head)

    def _record(self, number: int) -> dict[str, Any]:
        try:
            return dict(self._view("jobOf", number))
        except Revert as error:
            raise InputError(error.message, "Check the job's number and `contract`.") from None

    def result_hash(self, number: int) -> bytes:
        return bytes(self._record(number)["resultHash"])

    def wait(
        self,
        account: LocalAccount,
        number: int,
        until: Callable[[History], bool],
        send: tuple[bytes, int] | None = None,
    ) -> History:
        """Until the condition holds or the job ends; meanwhile, see that `send` is on the chain."""
        began, nudged = time.monotonic(), 0.0
        while True:
            mined, history = self.chain.mined, self.history(number)
            if until(history) or not history.running:
                return history
            if self._needs_a_block(history) and time.monotonic() - nudged > 1:
                nudged = time.monotonic()
                self._try(account, self.contract.encode("expire", number), CALL_GAS, rehearse=False)
            elif send:
                self._try(account, *send)
            self.chain.pause(began, mined)

    def _needs_a_block(self, history: History) -> bool:
        """On a chain that mines on demand, a deadline passes only when somebody says so."""
        now, shown = self.now(), self._tip.time if self._tip else 0
        return now > history.deadline + 2 and (shown <= history.deadline or now - shown > STUCK)

    def _try(self, account: LocalAccount, data: bytes, gas: int, rehearse: bool = True) -> None:
        try:
            self.chain.transact(account, self.address, data, gas, rehearse=rehearse)
        except Revert as error:
            if rehearse and error.name not in _RACES:  # a lost race soon shows in the history
                raise

    def post(
        self, account: LocalAccount, job: Job, phase: Phase, cid: bytes, words: tuple[bytes, ...]
    ) -> History:
        key = phase, job.members.index(account.address)
        send = abi.encode_post(job.number, phase, cid, words), CALL_GAS + WORD_GAS * len(words)
        return self.wait(account, job.number, lambda history: key in history.posts, send)

    def complain(
        self, account: LocalAccount, job: Job, accused: Sequence[int], reason: Reason
    ) -> History:
        data = self.contract.encode(
            "complain", job.number, [job.members[a] for a in accused], reason
        )
        return self.wait(account, job.number, lambda _: False, (data, CALL_GAS))

    def attest(self, account: LocalAccount, job: Job, passed: bool, certificate: bytes) -> History:
        """Auditor: put its verdict on an ended job, unless there is one already."""
        data = self.contract.encode("attest", job.number, passed, certificate)
        began = time.monotonic()
        while not (history := self.history(job.number)).verdict:
            self._try(account, data, CALL_GAS)
            self.chain.pause(began)
        return history
