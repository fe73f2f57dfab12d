"""Numbers as people type them. Each cell is read twice: with a decimal point, and with a comma."""

import polars as pl

_BLANKS = ["", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "?", "\\n"]
_CURRENCY = r"(?i)(?:US|HK|[ACR])?\$|[\p{Sc}元]|\b(?:USD|EUR|GBP|CHF|CNY|RMB|JPY|INR|HKD)\b"
_SAME_CURRENCY = {"元": "¥", "CNY": "¥", "RMB": "¥", "JPY": "¥", "USD": "$", "US$": "$", "EUR": "€"}
_CLOCK = r"^(?:(-?\d+) days?,? \+?)?(\d+):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))?$"
_MAYBE_THOUSANDS = r"^[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}$"


def is_blank(trimmed: pl.Series) -> pl.Series:
    return (trimmed.str.to_lowercase().is_in(_BLANKS) | (trimmed == "None")).fill_null(True)


def read_numbers(trimmed: pl.Series) -> pl.DataFrame:
    """Columns `point`, `comma` and `currency`; null where a cell has no such reading."""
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
    divisor = pl.when(bare.str.contains("%", literal=True)).then(100.0).otherwise(1.0)

    def reading(mark: str, group: str) -> pl.Expr:
        whole = rf"[0-9]*|[1-9][0-9]{{0,2}}(?:[{group} '][0-9]{{2,3}})*[{group} '][0-9]{{3}}"
        fits = body.str.contains(rf"^(?:{whole})(?:[{mark}][0-9]*)?(?:[eE][+-]?[0-9]+)?$")
        digits = body.str.replace_all(f"[{group} ']", "").str.replace(",", ".", literal=True)
        return pl.when(fits).then(digits.cast(pl.Float64, strict=False) * factor / divisor)

    unsigned = bare.str.replace(r"^\((.*)\)$|^[+-](.*)$|^(.*)-$", "${1}${2}${3}")
    at_an_end = rf"^([(+-]?)\s*(?:{_CURRENCY})|(?:{_CURRENCY})(\)?)$"
    return (
        cells.with_columns(
            bare=normal.str.replace(at_an_end, "${1}${2}").str.strip_chars(),
            currency=normal.str.extract(_CURRENCY, 0).str.to_uppercase().replace(_SAME_CURRENCY),
        )
        .with_columns(body=unsigned.str.strip_suffix("%").str.strip_chars())
        .select(
            text,
            point=pl.coalesce(reading(".", ","), _seconds(text)),
            comma=pl.coalesce(reading(",", "."), _seconds(text)),
            currency="currency",
        )
    )
