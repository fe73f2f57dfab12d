"""The command line that both soaks share."""

import argparse
import signal
import sys
from collections import Counter
from collections.abc import Callable, Iterable
from pathlib import Path
from tempfile import TemporaryDirectory


def run_soak(
    soak: Callable[[Path, int, int], Counter[str]],
    description: str | None,
    unit: str,
    default: int,
    kept: str,
    always_shown: Iterable[str] = (),
) -> tuple[Counter[str], int]:
    """Prints the counts. Gives them, and how many of the `unit` were asked for."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument(f"--{unit}", type=int, default=default)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--keep", type=Path, help=f"a new folder, to keep {kept} in")
    given = parser.parse_args()
    times = getattr(given, unit)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    with TemporaryDirectory(prefix="fedlda-") as scratch:
        counts = soak((given.keep or Path(scratch)).resolve(), times, given.seed)
    print("\n| what | count |\n|---|--:|")
    for name in sorted({*counts, *always_shown}):
        print(f"| {name} | {counts[name]:,} |")
    return counts, times
