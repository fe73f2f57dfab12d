"""Runs of row blocks: the unit of work that goes to a thread or a worker."""

from collections.abc import Iterator
from dataclasses import dataclass

from fedlda.compute.executor import Executor
from fedlda.wire.manifest import BLOCK_ROWS

_LEAST_TASKS = 8


@dataclass(frozen=True)
class Span:
    start: int
    stop: int

    @property
    def rows(self) -> slice:
        return slice(self.start, self.stop)

    def blocks(self) -> Iterator[tuple[int, slice]]:
        """Each block's number in the job, and its rows within the span."""
        for offset in range(0, self.stop - self.start, BLOCK_ROWS):
            yield (self.start + offset) // BLOCK_ROWS, slice(offset, offset + BLOCK_ROWS)


def spans_of(executor: Executor, rows: int, width: int) -> list[Span]:
    blocks = min(executor.span_bytes // (8 * max(width, 1)), rows // _LEAST_TASKS) // BLOCK_ROWS
    step = max(blocks, 1) * BLOCK_ROWS
    return [Span(start, min(start + step, rows)) for start in range(0, rows, step)]
