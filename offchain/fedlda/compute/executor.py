"""What an agent asks of the place where its heavy work runs."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Protocol

from fedlda.maths.arrays import Indices

# A value that stays where it was computed. Passed as an argument, it arrives as the value.
type Held = object


class Tracker(Protocol):
    def __call__[Output](
        self, results: Iterable[Output], total: int, label: str
    ) -> Iterator[Output]: ...


def untracked[Output](results: Iterable[Output], total: int, label: str) -> Iterator[Output]:
    return iter(results)


class Executor(Protocol):
    span_bytes: int  # how much of a matrix one task should take on

    def map[Output](
        self, work: Callable[..., Output], *arguments: Sequence[Any], label: str = ""
    ) -> Iterator[Output]:
        """As the built-in `map`. Work may run twice, and must then do the same."""

    def keep(self, work: Callable[..., object], *arguments: Sequence[Any]) -> list[Held]:
        """As `map`, but the results stay where they are."""

    def arrange(
        self, pieces: Sequence[Held], sizes: Sequence[int], rows: Indices, span_rows: int
    ) -> list[Held]:
        """The `rows` of the matrix that the pieces make up, in that order, cut into spans."""

    def call[Output](self, work: Callable[[list[Any]], Output], held: Sequence[Held]) -> Output:
        """One task that takes all the held values."""
