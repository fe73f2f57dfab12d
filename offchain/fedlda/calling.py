"""What the Python functions share: their arguments, the kind of frame they return, and a log."""

import logging
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import polars as pl

from fedlda.agents.workplace import Observer
from fedlda.tables import frames
from fedlda.tables.options import Names
from fedlda.tables.sources import Frame, Source

type TableLike = Any  # a path, a pandas frame or a Polars frame


class Log(Observer):
    def notice(self, text: str) -> None:
        logging.getLogger("fedlda").info("%s", text)

    def warn(self, text: str) -> None:
        logging.getLogger("fedlda").warning("%s", text)


def sources_of(
    tables: Sequence[TableLike], names: Sequence[str], label: str | None = None
) -> list[Source]:
    def source(table: TableLike, name: str) -> Source:
        if isinstance(table, str | PathLike):
            return Path(table)
        if isinstance(table, pl.DataFrame | pl.LazyFrame):
            return Frame(name, table.lazy().collect())
        if frames.is_pandas(table):
            return Frame(name, _from_pandas(table, label))
        raise TypeError(
            f"A table is a path, or a pandas or Polars frame, not {type(table).__name__}."
        )

    return list(map(source, tables, names, strict=False))  # there may be names to spare


def _from_pandas(table: Any, label: str | None) -> pl.DataFrame:
    """Nullable and categorical columns arrive as text, which would change the labels' type."""
    frame = frames.from_pandas(table)
    if label not in table.columns or frame[str(label)].dtype not in (pl.String, pl.Categorical):
        return frame
    values = table[label].astype(object).to_numpy(na_value=None).tolist()
    if (kinds := {*map(type, values)} - {type(None)}) and kinds <= {int, float, bool}:
        return frame.with_columns(pl.Series(label, values, strict=False))
    return frame


def like(first: TableLike, frame: pl.DataFrame) -> TableLike:
    return frames.to_pandas(frame) if frames.is_pandas(first) else frame


def as_list(names: Names) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def known_options(options: Mapping[str, Any], known: type) -> dict[str, Any]:
    if unknown := options.keys() - known.__annotations__.keys():
        raise TypeError(f"Unexpected keyword argument {min(unknown)!r}.")
    return dict(options)
