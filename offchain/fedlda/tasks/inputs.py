"""Giving each file its options, and reading several files at once."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from numbers import Real
from typing import Any

from fedlda.compute.executor import Executor
from fedlda.errors import InputError
from fedlda.limits import MAX_TOTAL_WIDTH
from fedlda.tables.options import ColumnOptions, Options
from fedlda.tables.sources import Source, name_of
from fedlda.tables.table import Table, read_table

_LISTS = ("columns", "drop", "categorical", "missing")
_SWITCHES = ("curves",)


def options_for(name: str, names: Sequence[str], base: Options, /, **keywords: object) -> Options:
    """`base` with the keywords of `ColumnOptions`, as the file called `name` is to be read.

    A value that starts with `NAME:` is for that file alone. Any other is for every file.
    """
    chosen: dict[str, Any] = {}
    for keyword, given in keywords.items():
        if keyword not in ColumnOptions.__annotations__:
            known = ", ".join(ColumnOptions.__annotations__)
            raise InputError(f"There is no file option {keyword!r}.", f"They are {known}.")
        if given is None:
            continue
        if keyword in _SWITCHES:
            if not isinstance(given, bool):
                raise InputError(f"`{keyword}` is true or false, not {given!r}.")
            chosen[keyword] = given
            continue
        values = _as_texts(keyword, given)
        own = [v.removeprefix(f"{name}:") for v in values if v.startswith(f"{name}:")]
        common = [v for v in values if not v.startswith(tuple(f"{other}:" for other in names))]
        if keyword in _LISTS:
            chosen[keyword] = (*common, *own)
        elif own or common:
            chosen[keyword] = (own or common)[-1]
    return replace(base, shared=len(names) > 1, **chosen)


def _as_texts(keyword: str, given: object) -> list[str]:
    values = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    if isinstance(given, bool | Mapping) or not all(isinstance(v, str | Real) for v in values):
        raise InputError(f"`{keyword}` takes text, or a list of texts, not {given!r}.")
    return list(map(str, values))


def options_for_one(
    source: Source, ids: Sequence[str], label: str | None, keywords: Mapping[str, object]
) -> Options:
    return options_for(name_of(source), [name_of(source)], Options(tuple(ids), label), **keywords)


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
                    "Check `columns`, `drop`, `categorical` and `missing`.",
                )
        # Encoding a wide table takes long, so do not leave this to the job's own check.
        if (width := sum(len(table.columns) for table in tables)) > MAX_TOTAL_WIDTH:
            raise InputError(
                f"The parties have {width:,} columns in all; the limit is {MAX_TOTAL_WIDTH:,}.",
                "Leave columns out with `drop` or `columns`.",
            )
        return tables

    pool = ThreadPoolExecutor(len(sources))
    try:
        pairs = zip(sources, options, strict=True)
        pending = [pool.submit(read_table, source, chosen, executor) for source, chosen in pairs]
        yield finish
    finally:
        pool.shutdown(wait=False)
