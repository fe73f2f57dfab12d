"""Timing whole processes side by side."""

import os
import re
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import psutil


@dataclass(frozen=True)
class Running:
    processes: Sequence[subprocess.Popen[str]]
    log: Path  # where its eigenvalues go
    timed: int = 1  # the clock stops when so many of the first processes have ended
    standing: Sequence[subprocess.Popen[str]] = ()  # they stay on, and count towards memory


type Contender = Callable[[], AbstractContextManager[Running]]


@dataclass(frozen=True)
class Figure:
    seconds: float
    gigabytes: float
    working: float  # the seconds that it says it took after its imports, or else all of them


def command(out: Path, *words: object, env: Mapping[str, str] | None = None) -> Contender:
    """`out` is cleared before each run."""

    @contextmanager
    def start() -> Iterator[Running]:
        shutil.rmtree(out, ignore_errors=True)
        os.sync()
        log = out.with_suffix(".log")
        with log.open("w") as file:
            arguments = list(map(str, words))
            with subprocess.Popen(
                arguments, stdout=file, stderr=file, env=env, text=True
            ) as process:
                yield Running([process], log)

    return start


def _resident(processes: Sequence[subprocess.Popen[str]]) -> int:
    total = 0
    for process in processes:
        with suppress(psutil.Error):
            parent = psutil.Process(process.pid)
            total += sum(
                one.memory_info().rss for one in (parent, *parent.children(recursive=True))
            )
    return total


def once(contender: Contender, sample: bool = False) -> tuple[Figure, list[float]]:
    """Also gives the eigenvalues, unless they are noisy: a table's exact ones are compared."""
    with contender() as running:
        began, peak, timed = time.perf_counter(), 0, running.processes[: running.timed]
        while sample and any(process.poll() is None for process in timed):
            peak = max(peak, _resident([*running.processes, *running.standing]))
            time.sleep(0.02)
        for process in timed:
            process.wait()
        seconds = time.perf_counter() - began
        failed = [process.args for process in running.processes if process.wait()]
    said = running.log.read_text()
    if failed:
        raise SystemExit(f"{failed[0]!r} failed:\n{said[-2000:]}")
    found = "is protected" not in said and re.search(r"^eigenvalues:? (.*)$", said, re.I | re.M)
    own = re.search(r"^seconds ([\d.]+)$", said, re.M)
    figure = Figure(seconds, peak / 1e9, float(own[1]) if own else seconds)
    return figure, list(map(float, found[1].split())) if found else []


def race(contenders: Mapping[str, Contender], repeats: int) -> dict[str, Figure]:
    """A first round warms the caches and samples memory; then the contenders take turns."""
    warm = {name: once(contender, sample=True) for name, contender in contenders.items()}
    answers = {name: values for name, (_, values) in warm.items() if values}
    for name, values in answers.items():
        if not np.allclose(values, next(iter(answers.values())), rtol=1e-5, atol=1e-7):
            raise SystemExit(f"{name} disagrees on the eigenvalues: {answers}")
    rounds = []
    for _ in range(repeats):
        rounds.append({name: once(contender)[0] for name, contender in contenders.items()})
        took = (f"{name} {figure.seconds:.1f} s" for name, figure in rounds[-1].items())
        print(f"Round {len(rounds)}: {', '.join(took)}", file=sys.stderr, flush=True)
    return {
        name: Figure(
            statistics.median(one[name].seconds for one in rounds),
            warm[name][0].gigabytes,
            statistics.median(one[name].working for one in rounds),
        )
        for name in contenders
    }
