"""Heavy work on the member's own Dask cluster, which schedules, shuffles, spills and retries."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any
from uuid import uuid4

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
from dask.delayed import delayed
from distributed import Client, KilledWorker, wait
from distributed.client import ClosedClientError, FutureCancelledError

from fedlda.compute.executor import Held, Tracker
from fedlda.errors import ServiceError
from fedlda.maths.arrays import Floats, Indices
from fedlda.stopwatch import Stopwatch

WORKER_SECONDS = 60  # for which a cluster may have no worker
_CONNECT_SECONDS = 10
_LOOK_SECONDS = 1
_SETTINGS = {"distributed.admin.large-graph-warning-threshold": "100GB"}
_PLACE = "place"


@dataclass
class _Work:
    """Opaque to Dask, and sent once however many tasks share it."""

    work: Callable[..., Any]


def _run(shared: _Work, *arguments: Any) -> Any:
    return shared.work(*arguments)


def _placed(piece: Floats, places: Indices) -> Any:
    wanted = places >= 0
    frame = pd.DataFrame(piece[wanted]).rename(columns=str)
    return frame.assign(**{_PLACE: places[wanted].astype(np.int64)})


def _matrix(frame: Any) -> Floats:
    return np.ascontiguousarray(frame.sort_index().to_numpy(np.float64))


def _width(piece: Floats) -> int:
    return int(piece.shape[1])


def _failed(cause: object) -> ServiceError:
    return ServiceError(f"The Dask cluster failed: {cause}", "Check its workers, and run again.")


@contextmanager
def _as_own_trouble() -> Iterator[None]:
    """At once, or an agent would take it for a defect, and end a job that it can resume."""
    try:
        yield
    except (KilledWorker, FutureCancelledError, ClosedClientError, TimeoutError) as error:
        raise _failed(error) from None


@dataclass
class Cluster:
    client: Any
    track: Tracker
    span_bytes: int = 1 << 26

    def map[Output](
        self, work: Callable[..., Output], *arguments: Sequence[Any], label: str = ""
    ) -> Iterator[Output]:
        futures: list[Any] = self.keep(work, *arguments)

        def results() -> Iterator[Output]:
            while futures:
                with _as_own_trouble():
                    self._await(futures[0])
                    result = futures.pop(0).result()
                yield result

        return self.track(results(), len(futures), label)

    def _await(self, future: Any) -> None:
        """A scheduler with no workers would keep a task for ever."""
        deserted = Stopwatch(_LOOK_SECONDS + _CONNECT_SECONDS)
        while not future.done():
            with suppress(TimeoutError):
                wait([future], timeout=_LOOK_SECONDS)
                return
            if self._has_workers():
                deserted = Stopwatch(_LOOK_SECONDS + _CONNECT_SECONDS)
            elif deserted.read() > WORKER_SECONDS:
                raise _failed(f"it has had no worker for {WORKER_SECONDS} s.")

    def _has_workers(self) -> bool:
        try:
            return bool(self.client.nthreads())
        except OSError, AttributeError:  # a client that has lost its scheduler sets it to None
            return False

    def keep(self, work: Callable[..., object], *arguments: Sequence[Any]) -> list[Held]:
        # Everything goes into the graph, not straight to a worker, so a lost result is made again.
        shared = delayed(_Work(work), name=f"work-{uuid4().hex}", traverse=False)
        rows = zip(*arguments, strict=True)
        with _as_own_trouble():
            return list(self.client.compute([delayed(_run)(shared, *row) for row in rows]))

    def arrange(
        self, pieces: Sequence[Held], sizes: Sequence[int], rows: Indices, span_rows: int
    ) -> list[Held]:
        places = np.full(sum(sizes), -1, np.int32)
        places[rows] = np.arange(len(rows), dtype=np.int32)
        by_piece = np.split(places, np.cumsum(sizes)[:-1])
        width = next(self.map(_width, pieces[:1]))
        frame = dd.from_delayed(
            [delayed(_placed)(*pair) for pair in zip(pieces, by_piece, strict=True)],
            meta=_placed(np.empty((0, width)), places[:0]),
            verify_meta=False,
        )
        ordered = frame.set_index(_PLACE, divisions=[*range(0, len(rows), span_rows), len(rows)])
        return [delayed(_matrix)(span) for span in ordered.to_delayed()]

    def call[Output](self, work: Callable[[list[Any]], Output], held: Sequence[Held]) -> Output:
        return next(self.map(work, [list(held)]))


@contextmanager
def cluster(address: str, track: Tracker) -> Iterator[Cluster]:
    with dask.config.set(_SETTINGS):
        try:
            client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=True)
        except (OSError, ValueError, TypeError) as error:
            raise ServiceError(f"Cannot reach the Dask scheduler: {error}") from None
        try:
            with _as_own_trouble():
                client.wait_for_workers(1, timeout=WORKER_SECONDS)
            yield Cluster(client, track)
        finally:
            client.close()
