"""Giving each file its options, and reading several files at once."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from fedlda.compute.executor import Executor
from fedlda.errors import InputError
from fedlda.tables.options import Options
from fedlda.tables.sources import Source, name_of
from fedlda.tables.table import Table, read_table

LISTS = ("columns", "drop", "categorical")


def options_for(name: str, names: Sequence[str], base: Options, **given: Sequence[str]) -> Options:
    """A value that starts with `NAME:` is for that file alone. Any other is for every file."""
    chosen: dict[str, Any] = {}
    for option, values in given.items():
        own = [v.removeprefix(f"{name}:") for v in values if v.startswith(f"{name}:")]
        common = [v for v in values if not v.startswith(tuple(f"{other}:" for other in names))]
        if option in LISTS:
            chosen[option] = (*common, *own)
        elif own or common:
            chosen[option] = (own or common)[-1]
    return replace(base, shared=len(names) > 1, **chosen)


def options_for_one(
    source: Source, ids: Sequence[str], label: str | None, given: Mapping[str, Sequence[str]]
) -> Options:
    return options_for(name_of(source), [name_of(source)], Options(tuple(ids), label), **given)


@contextmanager
def reading(
    sources: Sequence[Source], options: Sequence[Options], executor: Executor
) -> Iterator[Callable[[], list[Table]]]:
    """The tables are read in the background until the function that this yields is called."""

    def finish() -> list[Table]:
        tables = [table.result() for table in pending]
        for name in (name for table in tables for name in table.named):
            if not any(table.named.get(name) for table in tables):
                raise InputError(
                    f"No file that it applies to has the column {name!r}.",
                    "Check `columns`, `drop` and `categorical`.",
                )
        return tables

    pool = ThreadPoolExecutor(len(sources))
    try:
        pairs = zip(sources, options, strict=True)
        pending = [pool.submit(read_table, source, chosen, executor) for source, chosen in pairs]
        yield finish
    finally:
        pool.shutdown(wait=False)
