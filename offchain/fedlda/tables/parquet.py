"""Parquet files, and frames: tables that declare their types."""

import os
from functools import partial
from pathlib import Path
from urllib.parse import unquote

import polars as pl

from fedlda.errors import InputError
from fedlda.tables.sheet import Sheet

MAGIC = b"PAR1"
_SUFFIXES = (".parquet", ".pq", ".parq")

# Otherwise Polars cannot open a file with a zone such as +05:30. `sheet_of` moves those to UTC.
os.environ.setdefault("POLARS_IGNORE_TIMEZONE_PARSE_ERROR", "1")


def is_parquet(path: Path) -> bool:
    if path.suffix.lower() in _SUFFIXES:
        return True
    with path.open("rb") as file:
        return file.read(len(MAGIC) + 1) == MAGIC + b"\x15"  # the first page's header follows


def scan(file: Path | bytes, root: Path | None = None) -> pl.LazyFrame:
    """Each folder named key=value between `root` and the file adds a column."""
    opened = partial(pl.scan_parquet, file, glob=False, hive_partitioning=False)
    own = opened().collect_schema()
    # Spark's timestamps would be read as nanoseconds, which end in the year 2262.
    for name, kind in own.items():
        if isinstance(kind, pl.Datetime) and kind.time_unit == "ns":
            own[name] = pl.Datetime("us", kind.time_zone)
    casts = pl.ScanCastOptions(datetime_cast="nanosecond-downcast")
    keys = _partition_keys(file, root) if isinstance(file, Path) and root else []
    if not (added := [key for key in keys if unquote(key) not in own]):
        return opened(schema=own, cast_options=casts)
    assert isinstance(file, Path)
    # Polars reads the keys of the whole path, and would take the code 007 for the number 7.
    types = {key: own.get(key, pl.String) for key in _partition_keys(file, Path(file.anchor))}
    cells = opened(schema=own, cast_options=casts, hive_partitioning=True, hive_schema=types)
    return cells.select(pl.selectors.by_name(*own, *added)).rename({k: unquote(k) for k in added})


def _partition_keys(file: Path, root: Path) -> list[str]:
    folders = file.parent.relative_to(root).parts
    return [folder.split("=")[0] for folder in folders if "=" in folder]


def sheet_of(cells: pl.LazyFrame, header: list[str] | None = None, start: int = 0) -> Sheet:
    """`header` gives the order of the columns, and `start` the rows that come before these."""
    schema = cells.collect_schema()
    header = header or schema.names()
    if set(header) != set(schema):
        odd = min(set(header) ^ set(schema))
        raise InputError(f"Its columns differ from those of the folder's first file, in {odd!r}.")
    places = {name: place for place, name in enumerate(schema)}

    def column(name: str) -> pl.Expr:
        kind, cells = schema[name], pl.nth(places[name])
        if isinstance(kind, pl.Datetime) and (kind.time_zone or "").startswith(("+", "-")):
            return cells.to_physical().cast(pl.Datetime(kind.time_unit, "UTC"))
        return cells

    ordered = cells.select(column(name).alias(str(i)) for i, name in enumerate(header))
    return Sheet(header, ordered, start + 1, typed=True)
