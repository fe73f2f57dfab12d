"""Phases, notices and progress bars on standard error."""

import sys
import threading
import time
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from fedlda.agents.workplace import Observer
from fedlda.cli.output import printable, say, with_flags
from fedlda.jobs.history import History
from fedlda.jobs.phases import Phase

if TYPE_CHECKING:
    from rich.progress import Progress

_LONG_SECONDS = 0.4


class Console(Observer):
    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._shown: set[Phase] = set()
        self._bars: Progress | None = None

    def notice(self, text: str) -> None:
        with self._lock:
            if self._bars:
                self._bars.console.print(
                    printable(with_flags(text)), markup=False, emoji=False, highlight=False
                )
            else:
                say(text, err=True)

    def follow(self, history: History) -> None:
        phases = history.job.turns
        with self._lock:
            for number, phase in enumerate(phases, 1):
                if phase <= history.stage and phase not in self._shown:
                    self._shown.add(phase)
                    self.notice(f"[{number}/{len(phases)}] {phase.title}: {phases[phase].doing}")

    def track[Output](self, results: Iterable[Output], total: int, label: str) -> Iterator[Output]:
        began, task, bars = time.monotonic(), None, None
        try:
            for done, result in enumerate(results, 1):
                if label and sys.stderr.isatty() and time.monotonic() - began > _LONG_SECONDS:
                    with self._lock:
                        bars = bars or self._open_bars()
                        task = (
                            bars.add_task(printable(label), total=total) if task is None else task
                        )
                        bars.update(task, completed=done)
                yield result
        finally:
            if bars and task is not None:
                with self._lock:
                    bars.remove_task(task)
                    if not bars.tasks:
                        bars.stop()
                        self._bars = None

    def _open_bars(self) -> Progress:
        from rich import console, progress

        if not self._bars:
            self._bars = progress.Progress(
                progress.TextColumn("{task.description}", markup=False),
                progress.BarColumn(),
                progress.TaskProgressColumn(),
                progress.TimeRemainingColumn(),
                console=console.Console(stderr=True),
                transient=True,
                redirect_stdout=False,
            )
            self._bars.start()
        return self._bars
