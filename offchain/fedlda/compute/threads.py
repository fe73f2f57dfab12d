"""Heavy work on this machine's cores. The work releases the interpreter's lock."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

from fedlda.compute.executor import Held, Tracker
from fedlda.compute.tuning import TUNING, cores
from fedlda.maths.arrays import Indices
from fedlda.maths.cells import gather


@dataclass(frozen=True)
class _Span:
    """Rows that are gathered only when a task needs them, so the table is never held twice."""

    pieces: Sequence[Any]
    rows: Indices


def _run[Output](work: Callable[..., Output], *arguments: Any) -> Output:
    return work(*(gather(it.pieces, it.rows) if isinstance(it, _Span) else it for it in arguments))


@dataclass
class Threads:
    pool: ThreadPoolExecutor
    track: Tracker
    span_bytes: int = 1 << 23

    def map[Output](
        self, work: Callable[..., Output], *arguments: Sequence[Any], label: str = ""
    ) -> Iterator[Output]:
        return self.track(self.pool.map(partial(_run, work), *arguments), len(arguments[0]), label)

    def keep(self, work: Callable[..., object], *arguments: Sequence[Any]) -> list[Held]:
        return list(self.map(work, *arguments))

    def arrange(
        self, pieces: Sequence[Held], sizes: Sequence[int], rows: Indices, span_rows: int
    ) -> list[Held]:
        firsts = range(0, len(rows), span_rows)
        return [_Span(pieces, rows[first : first + span_rows]) for first in firsts]

    def call[Output](self, work: Callable[[list[Any]], Output], held: Sequence[Held]) -> Output:
        return work(list(held))


@contextmanager
def threads(track: Tracker) -> Iterator[Threads]:
    pool = ThreadPoolExecutor(cores(), "fedlda")
    try:
        with TUNING:
            yield Threads(pool, track)
    finally:
        pool.shutdown(cancel_futures=True)
