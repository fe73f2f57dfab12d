"""Time spent waiting, without the time for which this process was not running."""

import time


class Stopwatch:
    """Is read every so often. A longer gap than `step` means that we were suspended or starved."""

    def __init__(self, step: float) -> None:
        self._step, self._read_at, self._seconds = step, time.monotonic(), 0.0

    def read(self) -> float:
        now = time.monotonic()
        self._seconds += min(now - self._read_at, self._step)
        self._read_at = now
        return self._seconds

    def skip(self) -> None:
        """Leave out the time since the last reading."""
        self._read_at = time.monotonic()
