"""What one member's agents work with, in any job."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

from fedlda.compute.executor import Executor, untracked
from fedlda.jobs.history import History
from fedlda.jobs.job import Job
from fedlda.store.blocks import BlockStore

if TYPE_CHECKING:
    from eth_account.signers.local import LocalAccount

    from fedlda.ledger.ledger import Ledger


class Observer:
    """Is told how things go. This one says nothing."""

    def notice(self, text: str) -> None:
        pass

    def warn(self, text: str) -> None:
        """A notice of something in the data that changes the model or the scores."""
        self.notice(text)

    def follow(self, history: History) -> None:
        pass

    def track[Output](self, results: Iterable[Output], total: int, label: str) -> Iterator[Output]:
        return untracked(results, total, label)


@dataclass(frozen=True, repr=False)
class Workplace:
    account: LocalAccount
    ledger: Ledger
    store: BlockStore
    executor: Executor
    observer: Observer

    def seat_in(self, job: Job) -> int:
        return job.members.index(self.account.address)
