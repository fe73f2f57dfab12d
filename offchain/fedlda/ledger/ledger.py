"""The contract, as the members of a job use it."""

import secrets
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from eth_abi.exceptions import DecodingError
from eth_account.signers.local import LocalAccount

from fedlda.errors import InputError, Reason, ServiceError
from fedlda.jobs.history import History, Post
from fedlda.jobs.job import Job
from fedlda.jobs.phases import Phase
from fedlda.jobs.terms import NONCE_BYTES, Terms, encode_method
from fedlda.ledger import abi
from fedlda.ledger.abi import Contract, Revert
from fedlda.ledger.chain import STUCK, Chain, Wait
from fedlda.ledger.follower import Follower, Reading
from fedlda.ledger.node import LOG_RANGE, Doubt, Head, Unusable

DEPLOY_GAS = 3_500_000
CALL_GAS = 300_000
WORD_GAS = 25_000
MEMBER_GAS = 50_000
MEMBER_BUDGET = 4_000_000  # more than any one member uses in a job
_TIME_TO_MEND = 3600  # seconds before a deadline at which a member gives up on its node
_PAGE = 256  # jobs in one search of the logs
_RACES = ("WrongPhase", "NotDue", "Ended", "NotLate")


class Unconfirmed(ServiceError):
    """A job was created, and then the chain failed us."""

    def __init__(self, job: int, cause: str) -> None:
        super().__init__(
            f"Job {job} was created, but we cannot confirm it. {cause}",
            f"Check the node, and look at `fedlda status {job}` before you create another.",
        )
        self.args, self.job = (job, cause), job


class Call(NamedTuple):
    data: bytes
    gas: int = CALL_GAS


def _posting(job: Job, phase: Phase, cid: bytes, words: tuple[bytes, ...]) -> Call:
    return Call(abi.encode_post(job.number, phase, cid, words), CALL_GAS + WORD_GAS * len(words))


class Ledger:
    """Safe to share between threads and jobs."""

    def __init__(self, connection: Chain, address: str, contract: Contract = abi.CURRENT) -> None:
        self.chain, self.address, self.contract = connection, address, contract
        self._followers: dict[int, Follower] = {}

    @classmethod
    def deploy(cls, connection: Chain, account: LocalAccount) -> Ledger:
        sent = connection.confirmed(
            lambda: connection.transact(account, None, abi.BYTECODE, DEPLOY_GAS)
        )
        return cls(connection, sent["contractAddress"])

    def is_genuine(self) -> bool:
        return self.chain.code(self.address) == self.contract.runtime

    def verified(self) -> Ledger:
        if not self.is_genuine():
            raise InputError(
                f"{self.address} on the chain at {self.chain.name} is not the fedlda contract.",
                "Check `contract` and `rpc`.",
            )
        return self

    def for_new_jobs(self) -> Ledger:
        if self.contract.runtime != abi.CURRENT.runtime:
            raise InputError(
                f"{self.address} is an older contract.", "For new jobs, `fedlda deploy` again."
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
        self.for_new_jobs()
        terms = replace(terms, nonce=terms.nonce or secrets.token_hex(NONCE_BYTES))
        auditor, timeout, scores = auditor or abi.NOBODY, int(terms.timeout), terms.scores or 0
        data = self.contract.encode(
            "create", participants, coordinator, auditor, timeout, scores, encode_method(terms)
        )
        gas, number = CALL_GAS + MEMBER_GAS * (len(participants) + 3), 0

        def number_in(receipt: Any) -> int:
            return int(self.contract.event(receipt["logs"][0])[1]["job"])

        def send() -> Any:
            nonlocal number
            number = 0  # if we send again, the first job has been undone
            receipt = self.chain.transact(account, self.address, data, gas)
            number = number_in(receipt)
            return receipt

        try:
            number = number_in(self.chain.confirmed(send))
            self.history(number)  # refuses a chain whose clock would make its deadlines wrong
        except Revert as error:
            raise InputError(error.message) from None
        except ServiceError as error:
            raise (Unconfirmed(number, error.message) if number else error) from None
        return number

    def _view(self, function: str, *arguments: object, at: Head | None = None) -> Any:
        data = self.contract.encode(function, *arguments)

        def request() -> Any:
            answer = self.chain.call(self.address, data, block=at.number if at else None)
            try:
                return self.contract.decode(function, answer)
            except DecodingError:
                raise Doubt(f"its answer to {function} is empty or cut short") from None

        return self.chain.ask(request)

    def phase(self, number: int) -> Phase:
        """The contract's own word."""
        return Phase(self._view("phase", number))

    def jobs_of(self, initiator: str, skip: int = 0) -> list[int]:
        """The jobs that it has created, oldest first, but for the first `skip`."""
        numbers: list[int] = []
        while page := self._view("jobsOf", initiator, skip + len(numbers)):
            numbers += page
        return numbers

    def trains(self, number: int) -> bool:
        return not self._view("jobOf", number)["scores"]

    def training_jobs_of(self, initiator: str) -> Iterator[int]:
        numbers = self.jobs_of(initiator)
        for start in range(0, len(numbers), _PAGE):
            page = numbers[start : start + _PAGE]
            told = self._trains_by_logs(page)
            for number in page:  # a node may leave logs out, and then we ask the contract
                if told[number] if number in told else self.trains(number):
                    yield number

    def _trains_by_logs(self, numbers: Sequence[int]) -> dict[int, bool]:
        """Empty where they lie so far apart that a call for each job costs less."""
        first, last = (self._view("jobOf", numbers[end])["firstBlock"] for end in (0, -1))
        if last - first > LOG_RANGE * len(numbers):
            return {}
        topics = [self.contract.topic("Created"), [f"0x{number:064x}" for number in numbers]]

        def request() -> dict[int, bool]:
            ranges = self.chain.logs(self.address, topics, first, last, last - first + 1)
            events = (self.contract.event(log)[1] for logs in ranges for log in logs)
            return {event["job"]: not event["scores"] for event in events}

        return self.chain.ask(request)

    def stands_at(self, history: History) -> bool:
        """Whether nobody has posted in the job, or ended it, since. That takes one call."""
        record = self._view("jobOf", history.job.number)
        awaited = sum(1 << seat for seat in history.awaited)
        return bool(record["stage"] == history.stage and record["awaited"] == awaited)

    def model_digest(self, number: int, party: str) -> bytes:
        return bytes(self._view("modelDigest", number, party))

    def history(self, number: int) -> History:
        """As of the newest block that has its confirmations. While it runs, it never goes back."""
        wait = Wait(self.chain, self.chain.confirmations)
        while (reading := self._read(number)).undone and reading.history.running:
            wait.go_on(
                f"has lost posts of job {number}, and their senders have not sent them again."
            )
        return reading.history

    def _read(self, number: int) -> Reading:
        if not (follower := self._followers.get(number)):
            fresh = Follower(
                self.chain,
                self.address,
                self.contract,
                number,
                lambda tip: self._view("jobOf", number, at=tip),
            )
            follower = self._followers.setdefault(number, fresh)
        wait = Wait(self.chain, self.chain.confirmations)
        while not (reading := follower.read()):
            wait.go_on(f"has not given job {number} its `confirmations`.")
        return reading

    def forget(self, number: int) -> None:
        """Free what is held of a job. It is read afresh if it is asked for again."""
        self._followers.pop(number, None)

    def now(self) -> float:
        return self.chain.now()

    def result_hash(self, number: int) -> bytes:
        try:
            return bytes(self._view("jobOf", number)["resultHash"])
        except Revert as error:
            raise InputError(error.message, "Check the job's number and `contract`.") from None

    def wait(
        self,
        account: LocalAccount,
        number: int,
        until: Callable[[History], bool],
        send: Call | None = None,
    ) -> History:
        """Until the condition holds or the job ends; meanwhile, see that `send` is on the chain.

        If a reorganisation undoes posts, each member sends its own again before anyone goes on.
        A member that only waits sits out its node's failure for as long as the deadline is far off.
        """
        quiet_since, posts, nudged = time.monotonic(), 0, 0.0
        idle_until = 0
        while True:
            try:
                mined, reading = self.chain.mined, self._read(number)
            except Unusable:
                if send or self.now() >= idle_until:
                    raise
                continue
            history = reading.history
            idle_until = history.deadline - _TIME_TO_MEND
            if len(history.posts) != posts:  # others tend to follow soon
                quiet_since, posts = time.monotonic(), len(history.posts)
            if (not reading.undone and until(history)) or not history.running:
                return history
            if self._needs_a_block(history) and time.monotonic() - nudged > 1:
                nudged = time.monotonic()
                self._try(account, Call(self.contract.encode("expire", number)), rehearse=False)
            elif own := self._to_repeat(account, reading):
                self._try(account, _posting(history.job, own.phase, own.cid, own.words))
            elif send:
                self._try(account, send)
            self.chain.pause(quiet_since, mined)

    @staticmethod
    def _to_repeat(account: LocalAccount, reading: Reading) -> Post | None:
        stage, members = reading.history.stage, reading.history.job.members
        due = (post for post in reading.undone.values() if post.phase is stage)
        return next((post for post in due if members[post.sender] == account.address), None)

    def _needs_a_block(self, history: History) -> bool:
        """On a chain that mines on demand, a deadline passes only when somebody says so."""
        if (now := self.now()) <= history.deadline + 2:
            return False
        shown = self.chain.tip().time
        return shown <= history.deadline or now - shown > STUCK

    def _try(self, account: LocalAccount, call: Call, rehearse: bool = True) -> None:
        try:
            self.chain.transact(account, self.address, call.data, call.gas, rehearse=rehearse)
        except Revert as error:
            if rehearse and error.name not in _RACES:  # a lost race soon shows in the history
                raise

    def post(
        self, account: LocalAccount, job: Job, phase: Phase, cid: bytes, words: tuple[bytes, ...]
    ) -> History:
        key = phase, job.members.index(account.address)
        send = _posting(job, phase, cid, words)
        return self.wait(account, job.number, lambda history: key in history.posts, send)

    def complain(
        self, account: LocalAccount, job: Job, accused: Sequence[int], reason: Reason
    ) -> History:
        data = self.contract.encode(
            "complain", job.number, [job.members[a] for a in accused], reason
        )
        return self.wait(account, job.number, lambda _: False, Call(data))

    def attest(self, account: LocalAccount, job: Job, passed: bool, certificate: bytes) -> History:
        """Auditor: put its verdict on an ended job, unless there is one already."""
        data = self.contract.encode("attest", job.number, passed, certificate)
        wait = Wait(self.chain, self.chain.confirmations)
        while not (history := self.history(job.number)).verdict:
            self._try(account, Call(data))
            wait.go_on("does not show our verdict.")
        return history
