"""What counts as blank: in numbers, dates, text, labels and IDs alike."""

from collections.abc import Sequence
from string import ascii_letters

import polars as pl

_MARKS = ("N/A", "#N/A", "<NA>", "NaN", "NULL", "Null", "(null)", "\\N", "?", ".", "--")
_ALWAYS = [
    *{spelling for mark in _MARKS for spelling in (mark, mark.lower(), mark.upper())},
    *("", "NaT", "0000-00-00", "0000-00-00 00:00:00"),
]
# These can be names: NA is North America, and None is an answer. SAS and Stata write .A to .Z.
_UNLESS_NAMES = ["NA", "na", "Na", "None", "._", *(f".{letter}" for letter in ascii_letters)]
BLANKS = frozenset(_ALWAYS + _UNLESS_NAMES)


def is_blank(trimmed: pl.Series, *, among_names: bool = False) -> pl.Series:
    return trimmed.is_in(_ALWAYS if among_names else _ALWAYS + _UNLESS_NAMES).fill_null(True)


def without_missing(texts: pl.Series, missing: Sequence[str]) -> pl.Series:
    """Null in place of each value that the user declared missing. `*END` matches any ending."""
    if not missing:
        return texts
    values = [value.strip().lower() for value in missing]
    whole = [value.removesuffix(".0") for value in values]
    folded = texts.str.strip_chars().str.to_lowercase()
    declared = folded.is_in([*whole, *(f"{value}.0" for value in whole)])
    for value in values:
        if value.startswith("*") and value.strip("*"):
            declared |= folded.str.ends_with(value[1:])
    return texts.set(declared.fill_null(False), None)
