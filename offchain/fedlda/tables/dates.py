"""Dates in the usual spellings, as days since 1970. Each is read twice: day first, month first."""

import re
from datetime import UTC, datetime

import polars as pl

from fedlda.maths.arrays import Floats

_MONTH_NAMES = (
    *("january", "february", "march", "april", "may", "june"),
    *("july", "august", "september", "october", "november", "december"),
)
_MONTHS = {
    spelling: str(number)
    for number, name in enumerate(_MONTH_NAMES, 1)
    for spelling in (name, name[:3], name[:4])
}
_TIME = (
    r"^(?<date>.*?)(?:(?:t|:|,?\s+)(?<hour>\d{1,2}):(?<minute>\d\d)(?::(?<second>\d\d(?:\.\d+)?))?"
    r"\s*(?<half>[ap]m)?\s*(?:z|utc|(?<zone>[+-]\d\d):?(?<zone_minute>\d\d)?)?)?$"
)
_YEAR, _DAY = r"(?<year>\d{4}|\d\d)", r"(?<day>\d{1,2})(?:st|nd|rd|th)?"
_WEEKDAY = r"^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
SHORT_MONTH = r"^(?<month>[a-zA-Z]{3})(?:-| ?')?(?<year>\d\d)$"  # Mar-19 is March 2019
_FIXED_ORDER = [
    r"^(?<year>\d{4})[-/.年] ?(?<month>\d{1,2}|[a-z]+)(?:[-/.月] ?(?<day>\d{1,2})日?|月)?$",
    rf"{_WEEKDAY}{_DAY}\.?[-/ ]?(?<month>[a-z]+)[.,]?[-/ ]?{_YEAR}$",
    rf"{_WEEKDAY}(?<month>[a-z]+)\.?[-/ ](?:{_DAY},?[-/ ])?(?<year>\d{{4}})$",
    r"^(?<month>\d{1,2})[-/](?<year>\d{4})$",
    SHORT_MONTH,
]
_OPEN_ORDER = rf"^(?<day>\d{{1,2}})[-/.](?<month>\d{{1,2}})[-/.]{_YEAR}$"
# Spreadsheets read 30 to 68 as 19xx, and most other programs as 20xx.
_DISPUTED_YEARS = (30, 68)
_ISO = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d{1,6})?)?(Z|[+-]\d\d:\d\d)?)?")
_NO_END = 99991231  # the usual placeholder
_SECONDS = 86_400


def read_dates(trimmed: pl.Series) -> pl.DataFrame:
    """Columns `dmy` and `mdy`, null where a cell has no such reading, and `no_century`."""
    cells = trimmed.to_frame("text")
    distinct = cells.drop_nulls().unique().filter(pl.col("text").str.contains(r"\d\d"))
    split = pl.col("text").str.normalize("NFKC").str.to_lowercase().str.extract_groups(_TIME)
    parts = distinct.with_columns(split=split).unnest("split")

    shapes = [*_FIXED_ORDER, _OPEN_ORDER]
    days = parts.select("date").unique()
    days = days.with_columns(
        pl.col("date").str.extract_groups(shape).alias(str(i)) for i, shape in enumerate(shapes)
    )

    def field(name: str) -> pl.Expr:
        having = [i for i, shape in enumerate(shapes) if f"<{name}>" in shape]
        return pl.coalesce(pl.col(str(i)).struct[name] for i in having)

    short = field("year").str.len_bytes() == 2
    written = field("year").cast(pl.Int32, strict=False)
    year = (
        pl.when(short)
        .then(written + 1900 + 100 * (written < _DISPUTED_YEARS[0]))
        .otherwise(written)
    )
    month, day = field("month").replace(_MONTHS), field("day").fill_null("1")
    is_open = pl.col(str(len(_FIXED_ORDER))).struct["year"].is_not_null()

    def count(month: pl.Expr, day: pl.Expr) -> pl.Expr:
        date = pl.format("{}-{}-{}", year, month, day).str.to_date("%Y-%m-%d", strict=False)
        return date.cast(pl.Float64)

    days = days.select(
        "date",
        dmy=count(month, day),
        mdy=pl.when(is_open).then(count(day, month)).otherwise(count(month, day)),
        no_century=short & written.is_between(*_DISPUTED_YEARS),
    )
    read = parts.join(days, "date").select(
        "text", "no_century", pl.col("dmy", "mdy") + _time_of_day()
    )
    return cells.join(read, "text", how="left", maintain_order="left").drop("text")


def iso_days(text: str) -> float | None:
    """What `read_dates` gives for one such as 2024-01-31, without a column's cost. Else None."""
    try:
        moment = datetime.fromisoformat(text if _ISO.fullmatch(text) else "")
    except ValueError:
        return None
    days, seconds = divmod(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp(), _SECONDS)
    return days + seconds / _SECONDS


def _time_of_day() -> pl.Expr:
    def number(name: str) -> pl.Expr:
        return pl.col(name).cast(pl.Float64, strict=False).fill_null(0)

    half, hour = pl.col("half"), number("hour")
    hour = pl.when(half.is_null()).then(hour).otherwise(hour % 12 + 12 * (half == "pm"))
    west = pl.col("zone").str.starts_with("-").fill_null(False)
    zone = 60 * number("zone") + number("zone_minute") * (1 - 2 * west.cast(pl.Int8))
    seconds = 60 * (60 * hour + number("minute") - zone) + number("second")
    return pl.when((hour <= 24) & (number("minute") < 60)).then(seconds / _SECONDS)


def from_compact(numbers: Floats) -> Floats:
    """Days from numbers such as 20240131; NaN where a number is no such date."""
    x = pl.Series(numbers)
    plausible = (x.is_between(19000101, 21001231) & (x == x.floor())) | (x == _NO_END)
    text = x.set(~plausible, None).cast(pl.Int64).cast(pl.String)
    return text.str.to_date("%Y%m%d", strict=False).cast(pl.Float64).to_numpy()


def from_native(cells: pl.Series) -> pl.Series:
    if cells.dtype == pl.Date:
        return cells.cast(pl.Float64)
    return cells.dt.epoch("ms") / (1000 * _SECONDS)
