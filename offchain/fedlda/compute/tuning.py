"""How BLAS and the interpreter share this machine's cores while jobs run."""

import os
import sys
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

from threadpoolctl import threadpool_limits

_WIDE = 1500  # columns, from which BLAS's threads save more than they spin


def cores() -> int | None:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()


class _Tuning:
    """Settings of the whole process. They hold from the first job's start to the last job's end."""

    def __init__(self) -> None:
        self._lock, self._jobs, self._undo = threading.Lock(), 0, ExitStack()
        self._all_cores = threading.Lock()

    def __enter__(self) -> None:
        with self._lock:
            if not self._jobs:
                self._setter = self._undo.enter_context(ThreadPoolExecutor(1, "tuning"))
                # BLAS's own threads would spin against ours, and ours queue behind plain Python.
                self._undo.enter_context(self._blas_threads(1))
                self._undo.callback(sys.setswitchinterval, sys.getswitchinterval())
                sys.setswitchinterval(0.001)
            self._jobs += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._jobs -= 1
            if not self._jobs:
                self._undo.close()

    @contextmanager
    def _blas_threads(self, count: int | None) -> Iterator[None]:
        """threadpoolctl heeds only the first thread that sets a limit, so one thread sets all."""
        limit = self._setter.submit(threadpool_limits, count, "blas").result()
        try:
            yield
        finally:
            self._setter.submit(limit.__exit__, None, None, None).result()

    @contextmanager
    def dense_algebra(self, width: int) -> Iterator[None]:
        """Work on whole matrices is not cut into tasks. For wide ones, BLAS takes all the cores."""
        if width < _WIDE:
            yield
            return
        with self, self._all_cores, self._blas_threads(cores()):
            yield


TUNING = _Tuning()
