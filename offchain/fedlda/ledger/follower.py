"""One job's events, read from a node whose replies may be short, stale or undone.

The events count only when they add up to the contract's own record at the same block.
"""

import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from operator import itemgetter
from typing import Any

from fedlda.errors import InputError, ServiceError
from fedlda.jobs.history import History, Post
from fedlda.jobs.job import Job
from fedlda.jobs.phases import Phase
from fedlda.ledger.abi import Contract, Revert
from fedlda.ledger.node import LOG_RANGE, Doubt, Head, Node
from fedlda.stopwatch import Stopwatch

_CLOCK_SLACK = 2  # seconds
_NEWS_SECONDS = 2  # for which a job that somebody has just created may be unknown to our node


@dataclass(frozen=True)
class _Step:
    """The job after one of its events."""

    history: History
    block: int
    block_hash: bytes
    stopped: bool  # by a complaint, or by a missed deadline that was put on record


@dataclass(frozen=True)
class Reading:
    history: History
    undone: Mapping[tuple[Phase, int], Post]  # posts that we saw, and that the chain has lost


def _adds_up(steps: Sequence[_Step], record: Mapping[str, Any]) -> bool:
    if not steps:
        return False
    step = steps[-1]
    history, job = step.history, step.history.job
    begun = [phase for phase in job.turns if phase <= history.stage]
    owed = [(phase, seat) for phase in begun if phase < history.stage for seat in job.due(phase)]
    return (
        all(phase in history.deadlines for phase in begun)
        and all(key in history.posts for key in owed)
        and (step.stopped if record["stage"] > Phase.DONE else history.stage == record["stage"])
        and sum(1 << seat for seat in history.awaited) == record["awaited"]
        and (history.deadline, step.block) == (record["deadline"], record["lastBlock"])
        and bool(history.verdict) == bool(record.get("verdict"))
    )


class Follower:
    """Safe to share between threads."""

    def __init__(
        self,
        node: Node,
        address: str,
        contract: Contract,
        number: int,
        record_at: Callable[[Head], Mapping[str, Any]],
    ) -> None:
        self._node, self._address, self._contract, self._number = node, address, contract, number
        self._record_at, self._lock = record_at, threading.Lock()
        self._tip: Head | None = None  # the block up to which `_steps` are known to be all
        self._steps: Sequence[_Step] = ()
        self._reading: Reading | None = None
        self._job: Job | None = None
        self._seen: dict[tuple[Phase, int], Post] = {}

    def read(self) -> Reading | None:
        """As of the newest block that has its confirmations; None if the job is not in it yet."""
        node, span, unknown_for = self._node, LOG_RANGE, None

        def attempt() -> None:
            nonlocal span, unknown_for
            if (tip := node.tip()) == self._tip:
                return
            try:
                steps = self._steps_until(tip, span)
            except Revert as error:
                unknown_for = unknown_for or Stopwatch(_NEWS_SECONDS)
                if not node.embedded and unknown_for.read() < _NEWS_SECONDS:
                    raise Doubt(error.message) from None
                raise self._unknown(error) from None
            if steps is None:
                span = max(span // 4, 1)  # some nodes cut a long range short, and do not say so
                raise Doubt(f"its logs of job {self._number} disagree with the contract")
            self._reading = self._confirmed(steps, tip)
            self._tip, self._steps = tip, steps

        with self._lock:
            node.ask(attempt)
            return self._reading

    def _steps_until(self, tip: Head, span: int) -> Sequence[_Step] | None:
        node, old = self._node, self._tip
        if node.embedded and old:  # it has no replicas, and a call is slow on it
            return [self._steps, *self._growing(self._steps, old.number + 1, tip.number, span)][-1]
        record = self._record_at(tip)
        if old and node.descends(tip, old):
            known, first = self._steps, old.number + 1
        else:
            known, first = (), record["firstBlock"]
        for steps in chain([known], self._growing(known, first, record["lastBlock"], span)):
            # A stopped job's record does not tell its last phase, so all its blocks are read.
            if record["stage"] <= Phase.DONE and _adds_up(steps, record):
                break
        if not _adds_up(steps, record):
            return None
        last = steps[-1]
        if steps[-1:] != self._steps[-1:] and node.block(last.block, tip).hash != last.block_hash:
            return None  # they are the logs of another fork
        if not old:
            self._check_clock(last.history, node.block(record["firstBlock"], tip))
        return steps

    def _growing(
        self, known: Sequence[_Step], first: int, last: int, span: int
    ) -> Iterator[Sequence[_Step]]:
        """The steps as they would be if the logs so far were all, each time that more are found."""
        topics, logs = [None, f"0x{self._number:064x}"], list[Any]()
        for found in filter(None, self._node.logs(self._address, topics, first, last, span)):
            logs = sorted(logs + found, key=itemgetter("blockNumber", "logIndex"))
            yield self._extended(known, logs)

    def _extended(self, known: Sequence[_Step], logs: Sequence[Any]) -> list[_Step]:
        contract, steps = self._contract, list(known)
        for log in logs:
            name = contract.event(log)[0]
            if steps:
                history = contract.extend_history(steps[-1].history, log)
            elif name == "Created":
                history = contract.begin_history(self._node.id, log)
            else:
                break
            stopped = name in ("Complained", "Expired") or bool(steps and steps[-1].stopped)
            steps.append(_Step(history, log["blockNumber"], log["blockHash"], stopped))
        return steps

    def _check_clock(self, history: History, created: Head) -> None:
        counted = history.deadlines[Phase.JOIN] - history.job.terms.timeout
        if abs(counted - created.time) > _CLOCK_SLACK:
            raise InputError(
                f"On the chain at {self._node.name}, the contract's clock read {counted} in a "
                f"block whose time is {created.time}, so deadlines would be wrong.",
                "Contracts must count seconds. FISCO BCOS counts milliseconds by default.",
            )

    def _confirmed(self, steps: Sequence[_Step], tip: Head) -> Reading | None:
        head = self._node.block(max(tip.number - self._node.confirmations, 0), tip)
        if not (settled := [step for step in steps if step.block <= head.number]):
            return None
        history = replace(settled[-1].history, now=head.time)
        self._job = self._job or history.job
        if history.job != self._job or any(map(self._contradicts, history.posts.values())):
            raise ServiceError(
                "The chain was reorganised, and replaced posts that we had acted on.",
                "Run again, with a larger `confirmations`.",
            )
        self._seen |= history.posts
        undone = {key: post for key, post in self._seen.items() if key not in history.posts}
        return Reading(history, undone)

    def _contradicts(self, post: Post) -> bool:
        seen = self._seen.get((post.phase, post.sender), post)
        return (seen.cid, seen.words) != (post.cid, post.words)

    def _unknown(self, error: Revert) -> Exception:
        if self._job:
            return ServiceError(
                f"The chain was reorganised, and undid the creation of job {self._number}.",
                "Create a new job, and use a larger `confirmations`.",
            )
        return InputError(error.message, "Check the job's number and `contract`.")
