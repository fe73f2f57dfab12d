"""Where a member's heavy work runs."""

from contextlib import AbstractContextManager
from importlib.util import find_spec

from fedlda.compute.executor import Executor, Tracker, untracked
from fedlda.compute.threads import threads
from fedlda.errors import InputError


def open_executor(
    scheduler: str | None = None, track: Tracker = untracked
) -> AbstractContextManager[Executor]:
    if scheduler is None:
        return threads(track)
    if not all(find_spec(name) for name in ("dask", "distributed", "pandas", "pyarrow")):
        raise InputError(
            "`scheduler` needs Dask, which is not installed.",
            "Install the dask extra here and on the workers: pip install '.[dask]' in a clone.",
        )
    from fedlda.compute.cluster import cluster

    return cluster(scheduler, track)
