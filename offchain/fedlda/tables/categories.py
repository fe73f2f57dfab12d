"""The categories of a text column, and whether it is text at all."""

from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from fedlda.encoding.columns import Column
from fedlda.errors import InputError, counted
from fedlda.limits import MAX_CATEGORIES
from fedlda.maths.arrays import Floats
from fedlda.tables import text
from fedlda.tables.blanks import is_blank

_NEARLY_ALL = 0.8
_SOME_NUMBERS = 4
_FEW = 20
_MANY_ROWS = 20
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\.?"
_DATE_LIKE = (
    rf"^(?:\p{{L}}+,? )?(?:\d+[-/ ]?{_MONTH}(?:$|[-/ ]?\d)|{_MONTH}[-/ ]\d)"
    r"|^(?:19|20)\d\d[-/ ]?[qwm]\d\d?$|^q[1-4][-/ ]?\d+$|^\d\d?\.? \p{L}+\.? (?:19|20)\d\d$"
    r"|^(?:\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/]\d\d?[-/]\d{2,4})(?:$|[ t:_-])"
)
_NUMBER = r"\d+(?:,\d{3})*(?:[.,]\d+)?"
_SHORT_NUMBER = r"^[+-]?[0-9.]{1,15}$"  # a float keeps its digits
_AMOUNT = r"""\d[\d.,]*\+? ?(?:[\p{L}°/]{2,12}\.?|m[23]|[bdghklmstwy'"°\p{Han}])"""
_AMOUNT_LIKE = (
    rf"^[<>≤≥~≈约]?=? ?[+-]?\p{{Sc}}?(?:{_NUMBER}|{_AMOUNT}(?:,?(?: and)? ?{_AMOUNT}){{0,2}})$"
    r"|^\p{L}{2,3}(?:\.? |\.)\d+(?:,\d{3})*(?:,\d{3}|\.\d\d)$"
)


@dataclass(frozen=True, repr=False)
class Spellings:
    """A column's different values, up to just past the limit in each piece."""

    values: list[str]
    different: int
    filled: int

    @property
    def series(self) -> pl.Series:
        return pl.Series(self.values, dtype=pl.String)

    def are_few(self) -> bool:
        return len(self.values) <= _FEW

    def are_truths(self) -> bool:
        return text.are_truths(text.canonical(self.series.filter(~is_blank(self.series))))

    def are_amounts(self) -> bool:
        """Though most cells are not, as in a column that is mostly dashes."""
        numbers = self.series.cast(pl.Float64, strict=False).count()
        return numbers > max(_SOME_NUMBERS, _NEARLY_ALL * sum(map(bool, self.values)))

    def likeness(self) -> str | None:
        """Do nearly all the values look like dates, or like amounts?"""
        values = self.series.filter(~is_blank(self.series)).str.normalize("NFKC").str.to_lowercase()
        most = max(_SOME_NUMBERS, _NEARLY_ALL * len(values))
        if values.str.contains(_DATE_LIKE).sum() > most:
            return "dates"
        # Amounts have a few units. Codes, such as 12AB, have many endings.
        units = values.str.replace_all(r"[^\p{L}]|s\b", "").n_unique()
        few_units = units <= max(3, min(8, len(values) / 4))
        return "amounts" if few_units and values.str.contains(_AMOUNT_LIKE).sum() > most else None


def spellings_of(trimmed: pl.Series) -> Spellings:
    blank = is_blank(trimmed, among_names=True)
    distinct = trimmed.unique(maintain_order=True)
    different = int((~is_blank(distinct, among_names=True)).sum())
    return Spellings(distinct.head(MAX_CATEGORIES + 1).to_list(), different, int((~blank).sum()))


def merge(pieces: Sequence[Spellings]) -> Spellings:
    values = list(dict.fromkeys(value for piece in pieces for value in piece.values))
    different, filled = sum(it.different for it in pieces), sum(it.filled for it in pieces)
    return Spellings(values, different, filled)


def _blanked(values: pl.Series) -> pl.Series:
    return values.set(is_blank(values, among_names=True), "")


def choose(name: str, spelled: Spellings, forced: bool) -> tuple[tuple[str, ...], str]:
    """One spelling of each category, or none if the column is left out; and what to tell."""
    values = _blanked(spelled.series).unique(maintain_order=True)
    keys = text.canonical(values)
    if spelled.are_truths():
        keys = text.truths_as_digits(keys)
    kept = values.filter(keys.is_first_distinct()).sort()
    many = len(values) > MAX_CATEGORIES
    different = spelled.different if many else (kept != "").sum()
    if not forced and different > (0.5 if many else _NEARLY_ALL) * spelled.filled:
        return (), "is left out: its text is nearly all different"
    if many:
        raise InputError(
            f"Column {name!r} has over {MAX_CATEGORIES:,} categories, the limit.",
            "Group them, or leave the column out with `drop`.",
        )
    merged = len(values) - len(kept)
    said = f"has {counted(merged, 'other spelling')} of its categories" if merged else ""
    return tuple(kept), said


def compare(known: Column, spelled: Spellings) -> str:
    """What to tell of new rows' categories."""
    values = spelled.series
    codes = _codes_of(known, values)
    unseen = values.filter(codes.is_null())
    if len(unseen) == len(values) and spelled.filled >= _MANY_ROWS:
        raise InputError(
            f"Column {known.name!r} has none of the categories that it had in training.",
            "Is it coded in another way now? model.json lists them.",
        )
    guessed = _codes_of(known, values, guess=False).is_null() & codes.is_not_null()
    said = [
        f"has {_shown(value)}, taken as training's {_shown(known.categories[int(code)])}"
        for value, code in zip(values.filter(guessed)[:3], codes.filter(guessed), strict=False)
    ]
    if len(unseen):
        listed = ", ".join(map(_shown, unseen[:3])) + (", ..." if len(unseen) > 3 else "")
        count = counted(len(unseen), "category")
        said.append(f"has {count} unseen in training ({listed}), taken as the training average")
    return ", and ".join(said)


def _shown(value: str) -> str:
    return repr(value[:24]) if value else "blank"


def encode(column: Column, trimmed: pl.Series) -> Floats:
    """Each value's place among the column's categories, or NaN."""
    distinct = trimmed.unique()
    codes = _codes_of(column, distinct)
    return trimmed.replace_strict(distinct, codes, return_dtype=pl.Float64).to_numpy()


def _loosely(texts: pl.Series) -> pl.Series:
    return text.truths_as_digits(text.canonical(_blanked(texts)))


def _as_resaved(texts: pl.Series) -> pl.Series:
    """What pandas or a spreadsheet makes of them: 1.50 is 1.5, and None is blank."""
    keys = _loosely(texts.set(is_blank(texts), ""))
    numbers = keys.set(~keys.str.contains(_SHORT_NUMBER), None).cast(pl.Float64, strict=False)
    return numbers.cast(pl.String).fill_null(keys)


def _codes_of(column: Column, values: pl.Series, guess: bool = True) -> pl.Series:
    def lookup(known: pl.Series, new: pl.Series) -> pl.Series:
        codes = {key: float(code) for code, key in enumerate(known)}
        return new.replace_strict(codes, default=None, return_dtype=pl.Float64)

    # Ever looser, since a model may hold "?" and "", or "1.1" and "1.10", as different categories.
    known = pl.Series(column.categories, dtype=pl.String)
    codes = lookup(text.canonical(known), text.canonical(values))
    codes = codes.fill_null(lookup(_loosely(known), _loosely(values)))
    if guess and column.notation.binding and codes.has_nulls():
        keys = _as_resaved(known)
        codes = codes.fill_null(lookup(keys.set(keys.is_duplicated(), None), _as_resaved(values)))
    return codes
