"""What an agent works with."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

from fedlda.compute.executor import Executor, Output, untracked
from fedlda.jobs.history import History
from fedlda.store.blocks import BlockStore

if TYPE_CHECKING:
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

    def track(self, results: Iterable[Output], total: int, label: str) -> Iterator[Output]:
        return untracked(results, total, label)


@dataclass(frozen=True)
class Workplace:
    ledger: "Ledger"
    store: BlockStore
    executor: Executor
    observer: Observer
