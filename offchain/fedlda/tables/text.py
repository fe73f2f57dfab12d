"""Cells as text: IDs, labels and categories, and keeping a spreadsheet from running them."""

from collections.abc import Iterable
from contextlib import suppress
from functools import cache

import numpy as np
import polars as pl

from fedlda.maths.arrays import Indices
from fedlda.tables.dates import from_native

EXACT = 10**15  # a float, like a spreadsheet, keeps 15 digits
_PADDED_INTEGER = r"^(0[0-9]+|[0-9]+\.0*|[1-9][0-9]{0,2}(,[0-9]{3})+(\.0*)?)$"
_TYPOGRAPHY = {
    "‘": "'",
    "’": "'",
    "“": '"',
    "”": '"',
    "–": "-",
    "‐": "-",
    "\u200b": "",
    "\ufeff": "",
}
_TIMESTAMP = r"^(\d{4}-\d\d-\d\d)[ t](\d\d:\d\d:\d\d)(\.0*)?$"
_UUID = r"^(.{8})(.{4})(.{4})(.{4})(.{12})$"
_DAYS = (-719_162, 2_932_897)  # the years 1 to 9999
_TRUTHS = {"true": "1", "false": "0"}
_FORMULA = r"'*\s*[=+\-@\t\r]"
_PLAIN_NUMBER = r"^[+-]?\d+(\.\d+)?$"


def as_text(cells: pl.Series) -> pl.Series:
    """As a person would type them: 7, not 7.0. A float too large to be exact gets an exponent."""
    if cells.dtype == pl.Binary:
        return _bytes_as_text(cells)
    if cells.dtype == pl.Duration:
        return as_text(cells.dt.total_microseconds() / 1e6)
    if not cells.dtype.is_float():
        return cells.cast(pl.String)
    x = pl.first().fill_nan(None)
    exact = 2**24 if cells.dtype == pl.Float32 else EXACT
    digits = x.abs().log10().floor()
    return cells.to_frame().select(
        pl.when(x.is_finite() & (x.abs() >= exact))
        .then(pl.format("{}E+{}", x / 10**digits, digits.cast(pl.Int64, strict=False)))
        .when(x.is_finite() & (x == x.floor()))
        .then(x.cast(pl.Int64, strict=False).cast(pl.String))
        .otherwise(x.cast(pl.String))
    )[:, 0]


def has_impossible_date(cells: pl.Series) -> bool:
    """Such a date has no spelling."""
    return cells.dtype in (pl.Date, pl.Datetime) and not from_native(cells).is_between(*_DAYS).all()


def _bytes_as_text(cells: pl.Series) -> pl.Series:
    """Parquet stores a UUID as 16 bytes, and older writers store text as bytes."""
    with suppress(pl.exceptions.PolarsError):
        return cells.cast(pl.String)
    return cells.bin.encode("hex").str.replace(_UUID, "${1}-${2}-${3}-${4}-${5}")


@cache
def _beyond_lowercase() -> dict[str, str]:
    letters = (chr(point) for point in range(0x80, 0x20000))
    return {c: c.casefold() for c in letters if c == c.lower() != c.casefold()}


def canonical(texts: pl.Series) -> pl.Series:
    """One spelling for each value: trimmed, NFKC, case folded, and 007 = 7 = 7.0."""
    if (texts.str.len_bytes() != texts.str.len_chars()).any():
        texts = texts.str.normalize("NFKC").str.to_lowercase().str.replace_many(_beyond_lowercase())
        texts = texts.str.normalize("NFKC").str.replace_many(_TYPOGRAPHY)
    texts = texts.str.strip_chars().str.to_lowercase().str.replace_all("  +", " ")
    if texts.str.contains(":", literal=True).any():  # files spell a timestamp's zeros differently
        texts = texts.str.replace(_TIMESTAMP, "${1} ${2}").str.strip_suffix(" 00:00:00")
    padded = texts.str.contains(_PADDED_INTEGER)
    if not padded.any():
        return texts
    digits = texts.filter(padded).str.replace_all(r",|\.0*$", "").str.strip_chars_start("0")
    return texts.scatter(padded.arg_true(), digits.str.pad_start(1, "0"))


def are_truths(keys: Iterable[str]) -> bool:
    """Are these canonical values all yes or no, however each is written?"""
    return set(keys) <= {"", *_TRUTHS, *_TRUTHS.values()}


def truths_as_digits(keys: pl.Series) -> pl.Series:
    """One part of a table may hold true and false where another holds 1 and 0."""
    return keys.replace(_TRUTHS)


def all_digits(texts: pl.Series) -> bool:
    """As most IDs are. Nulls do not count. This is several times quicker than a pattern."""
    codes = np.frombuffer(_joined(texts), np.uint8)
    if not len(codes) or texts.str.len_bytes().min() == 0:
        return False
    return bool(ord("0") <= codes.min() and codes.max() <= ord("9"))


def _joined(texts: pl.Series) -> bytes:
    joined: bytes = texts.str.join("").cast(pl.Binary).item()
    return joined


def end_to_end(keys: pl.Series) -> tuple[bytes, Indices]:
    return _joined(keys), keys.str.len_bytes().to_numpy().astype(np.int64)


def defuse(texts: pl.Series) -> pl.Series:
    """A leading apostrophe keeps a cell text in a spreadsheet. `restore` takes it off again."""
    if texts.dtype not in (pl.String, pl.Categorical, pl.Enum):
        return texts
    texts = texts.cast(pl.String)
    risky = texts.str.contains(f"^{_FORMULA}") & ~texts.str.contains(_PLAIN_NUMBER)
    return ("'" + texts).zip_with(risky, texts).alias(texts.name) if risky.any() else texts


def restore(texts: pl.Series) -> pl.Series:
    if texts.str.starts_with("=").any():  # how some exports keep an ID's leading zeros
        texts = texts.str.replace(r'^="([^"]*)"$', "${1}")
    if texts.str.starts_with("'").any():
        texts = texts.str.replace(f"^'({_FORMULA})", "${1}")
    return texts
