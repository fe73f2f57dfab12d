"""Numbers as people type them. Each cell is read twice: with a decimal point, and with a comma."""

import polars as pl

from fedlda.tables.blanks import is_blank

_CURRENCY = (
    r"(?i)(?:US|HK|NT|[ACRS])?\$|[\p{Sc}元円]"
    r"|\b(?:USD|EUR|GBP|CHF|CNY|RMB|JPY|INR|HKD|AUD|CAD|SGD|BRL|MXN|SEK|NOK|DKK|PLN|ZAR|AED)\b"
)
_DOLLARS = {"US": "USD", "HK": "HKD", "NT": "TWD", "A": "AUD", "C": "CAD", "R": "BRL", "S": "SGD"}
_CODES = {"€": "EUR", "£": "GBP", "₹": "INR", "元": "CNY", "RMB": "CNY", "円": "JPY"}
_CODES |= {f"{prefix}$": code for prefix, code in _DOLLARS.items()}
_SHARED = {"$": {*_DOLLARS.values(), "MXN"}, "¥": {"CNY", "JPY"}}
PERCENT = "[%‰％﹪]"
_CLOCK = r"^(?:(-?\d+) days?,? \+?)?(\d+):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))?$"
_MAYBE_THOUSANDS = r"^[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}$"
_SCALES = {"%": "e-2", "‰": "e-3", "万": "e4", "萬": "e4", "亿": "e8", "億": "e8"}
_SCALE = f"[{''.join(_SCALES)}]"
_WITH_UNIT = (
    r"^(?<amount>[+-]?[0-9][0-9.,' ]*?) ?(?<unit>[\p{L}°][\p{L}/]{0,11}|(?:[ck]?m|ft)[23])\.?$"
)
_YEARS_AND_MONTHS = (
    r"^(?<years>[0-9]+) ?(?:years?|yrs?|y|年),?(?: and| &)? ?"
    r"(?<months>[0-9]+) ?(?:months?|mths?|mons?|mos?|m|个月)$"
)


def currencies(sign: str) -> set[str]:
    """Those that a sign or a code may stand for."""
    return _SHARED.get(sign) or {_CODES.get(sign, sign)}


def read_plain(texts: pl.DataFrame) -> list[pl.Series]:
    """Those text columns that hold only blanks and numbers such as -1.5."""
    texts = texts.select(pl.selectors.string())
    cast = texts.select(pl.all().cast(pl.Float64, strict=False))
    return [
        numbers
        for cells, numbers in zip(texts, cast, strict=True)
        if numbers.null_count() == cells.null_count()
        or is_blank(cells.filter(numbers.is_null())).all()
    ]


def read_numbers(trimmed: pl.Series) -> pl.DataFrame:
    """Columns `point`, `comma` and `currency` (its signs); null where a cell has none."""
    plain = trimmed.cast(pl.Float64, strict=False)
    text = pl.col("text")
    swapped = text.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
    quick = pl.DataFrame({"text": trimmed, "point": plain}).with_columns(
        comma=pl.when(~text.str.contains(".", literal=True)).then(swapped),
        currency=pl.lit(None, pl.String),
    )
    unread = pl.col("point").is_null() & pl.col("comma").is_null()
    hard = quick.select((unread | text.str.contains(_MAYBE_THOUSANDS)).fill_null(False))[:, 0]
    if not hard.any():
        return quick.drop("text")
    cells = quick.filter(hard).select("text")
    slow = cells.join(_decorated(cells.unique()), "text", how="left", maintain_order="left")
    places = hard.arg_true()
    return pl.DataFrame(column.scatter(places, slow[column.name]) for column in quick.drop("text"))


def read_quantities(trimmed: pl.Series) -> pl.DataFrame:
    """Cells such as 12 kg: columns `point`, `comma` and `unit`. Years and months are months."""
    cells = trimmed.to_frame("text")
    distinct = cells.filter(pl.col("text").str.contains(r"^[+-]?\d.*\D")).unique()
    normal = distinct["text"].str.normalize("NFKC").str.to_lowercase()
    split = normal.str.extract_groups(_WITH_UNIT).struct.unnest()
    span = normal.str.extract_groups(_YEARS_AND_MONTHS).struct.unnest().cast(pl.Float64)
    in_months = 12 * pl.col("years") + pl.col("months")
    amounts = read_numbers(split["amount"])
    singular = pl.col("unit").str.replace(r"^(..+)s$", "${1}")
    scale = pl.when(singular.is_in(["year", "yr", "y", "年"])).then(12).otherwise(1)
    read = pl.DataFrame([*distinct, *split, *span, *amounts]).select(
        "text",
        point=pl.coalesce(in_months, scale * pl.col("point")),
        comma=pl.coalesce(in_months, scale * pl.col("comma")),
        unit=pl.when(in_months.is_not_null() | (scale == 12))
        .then(pl.lit("month"))
        .when(pl.coalesce("point", "comma").is_not_null())
        .then(singular.replace(["mth", "mon", "mo", "个月"], "month")),
    )
    return cells.join(read, "text", how="left", maintain_order="left").drop("text")


def _seconds(text: pl.Expr) -> pl.Expr:
    """A time of day or a duration, as typed files' are read."""
    clock = text.str.extract_groups(_CLOCK).struct
    days, hours, minutes, seconds = (clock[i].cast(pl.Float64, strict=False) for i in range(4))
    return 60 * (60 * (24 * days.fill_null(0) + hours) + minutes) + seconds.fill_null(0)


def _decorated(cells: pl.DataFrame) -> pl.DataFrame:
    text, bare, body = pl.col("text"), pl.col("bare"), pl.col("body")
    normal = text.str.normalize("NFKC").str.replace_many({"−": "-", "–": "-", "’": "'"})
    negative = bare.str.contains(r"^\(.*\)$|^-|-$")
    factor = pl.when(negative).then(-1.0).otherwise(1.0)
    exponent = bare.str.extract(_SCALE, 0).replace(_SCALES).fill_null("")

    def reading(mark: str, group: str) -> pl.Expr:
        whole = rf"[0-9]*|[1-9][0-9]{{0,2}}(?:[{group} '][0-9]{{2,3}})*[{group} '][0-9]{{3}}"
        fits = body.str.contains(rf"^(?:{whole})(?:[{mark}][0-9]*)?(?:[eE][+-]?[0-9]+)?$")
        digits = body.str.replace_all(f"[{group} ']", "").str.replace(",", ".", literal=True)
        return pl.when(fits).then((digits + exponent).cast(pl.Float64, strict=False) * factor)

    unsigned = bare.str.replace(r"^\((.*)\)$|^[+-](.*)$|^(.*)-$", "${1}${2}${3}")
    at_an_end = rf"^([(+-]?)(?:\s*(?:{_CURRENCY}))+|(?:\s*(?:{_CURRENCY}))+(\)?)$"
    return (
        cells.with_columns(
            bare=normal.str.replace_all(at_an_end, "${1}${2}").str.strip_chars(),
            currency=normal.str.extract_all(_CURRENCY).list.join(" ").str.to_uppercase(),
        )
        .with_columns(body=unsigned.str.replace(f"{_SCALE}$", "").str.strip_chars())
        .select(
            text,
            point=pl.coalesce(reading(".", ","), _seconds(text)),
            comma=pl.coalesce(reading(",", "."), _seconds(text)),
            currency="currency",
        )
    )
