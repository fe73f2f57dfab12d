"""pandas frames in and out, column by column, so that neither pandas nor PyArrow is required."""

from typing import Any

import numpy as np
import polars as pl

from fedlda.errors import InputError


def is_pandas(table: object) -> bool:
    return any(kind.__module__.startswith("pandas") for kind in type(table).__mro__) and hasattr(
        table, "columns"
    )


def from_pandas(frame: Any) -> pl.DataFrame:
    """A named index counts as columns, since it often holds the IDs."""
    levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
    frame = frame.reset_index(levels) if levels else frame
    names = [str(name) for name in frame.columns]
    if len(set(names)) < len(names):
        raise InputError("Two columns of a frame have the same name.", "Rename one.")
    return pl.DataFrame([_series(frame.iloc[:, i]).alias(name) for i, name in enumerate(names)])


def _series(column: Any) -> pl.Series:
    kind = column.dtype.kind
    if kind == "M":
        return pl.Series(column.to_numpy("datetime64[us]"))
    if kind == "m":
        return pl.Series(column.to_numpy("timedelta64[us]"))
    if kind in "iufb" and isinstance(column.dtype, np.dtype):
        return pl.Series(column.to_numpy())
    if kind == "f":
        return pl.Series(column.to_numpy(np.float64, na_value=np.nan))
    if getattr(column.dtype, "storage", None) == "pyarrow":
        return pl.Series(column)
    # As text, nullable integers keep every digit.
    texts = column.astype("string").to_numpy(object, na_value=None).tolist()
    return pl.Series(texts, dtype=pl.Categorical if column.dtype == "category" else pl.String)


def to_pandas(frame: pl.DataFrame) -> Any:
    import pandas

    return pandas.DataFrame({column.name: column.to_numpy() for column in frame})
