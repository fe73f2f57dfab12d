"""What a column's cells look like, and what the column therefore is."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl

from fedlda.encoding.columns import Column, Kind, Notation
from fedlda.errors import InputError
from fedlda.limits import MAX_MAGNITUDE
from fedlda.maths.arrays import Floats
from fedlda.tables.dates import from_compact, read_dates
from fedlda.tables.numbers import is_blank, read_numbers
from fedlda.tables.options import Options

_CURRENCY = "currency "


@dataclass(frozen=True)
class Lines:
    origin: str
    unit: str
    numbers: pl.Series

    def place(self, row: int) -> str:
        return f"{self.unit} {self.numbers[row]}"


@dataclass(frozen=True)
class Cell:
    origin: str
    place: str
    text: str

    def __str__(self) -> str:
        # Enough to find the cell, and too little to be a row.
        return f"{self.text[:24]!r} on {self.place}"


@dataclass
class Findings:
    """Cells counted by kind, and the first cell with each trait. Pieces' findings add up."""

    counts: Counter[str] = field(default_factory=Counter)
    firsts: dict[str, Cell] = field(default_factory=dict)

    def __add__(self, later: "Findings") -> "Findings":
        return Findings(self.counts + later.counts, later.firsts | self.firsts)

    def note(self, trait: str, flags: pl.Series, cells: pl.Series, lines: Lines) -> None:
        if flags.any():
            row = flags.arg_true()[0]
            self.firsts[trait] = Cell(lines.origin, lines.place(row), str(cells[row]))


def survey_numbers(numbers: pl.Series, cells: pl.Series, lines: Lines) -> Findings:
    """`numbers` are the values of `cells`."""
    found = Findings()
    low, high = numbers.min(), numbers.max()  # NaN is skipped, unless there is nothing else
    if not isinstance(low, float) or not isinstance(high, float) or np.isnan(low):
        return found
    found.counts["number"] = numbers.count()
    if max(-low, high) > MAX_MAGNITUDE:
        found.note("infinite", numbers.fill_nan(None).abs() > MAX_MAGNITUDE, cells, lines)
    if 19000101 <= low <= high <= 21001231:
        undated = np.isnan(from_compact(numbers.to_numpy())) & ~np.isnan(numbers.to_numpy())
        found.note("undated", pl.Series(undated), cells, lines)
    else:
        extreme = numbers.arg_min() if low < 19000101 else numbers.arg_max()
        row = extreme or 0
        found.firsts["undated"] = Cell(lines.origin, lines.place(row), str(cells[row]))
    return found


def survey_text(cells: pl.Series, lines: Lines) -> tuple[Findings, dict[str, Floats]]:
    """Also gives each reading that some cell has: `point`, `comma`, `dmy`, `mdy`."""
    trimmed = cells.str.strip_chars()
    trimmed = trimmed.set(is_blank(trimmed), None)
    read = read_numbers(trimmed)
    numbers = read.select(pl.coalesce("point", "comma"))[:, 0]
    found = survey_numbers(numbers, cells, lines)
    _note_readings(found, read["point"], read["comma"], cells, lines)
    for mark in ",." if "point or comma" in found.firsts else "":
        either = (read["point"] != read["comma"]) & trimmed.str.contains(mark, literal=True)
        found.note(f"open {mark}", either, cells, lines)
    currencies = read["currency"].set(numbers.is_null(), None)
    for currency in currencies.drop_nulls().unique():
        found.note(_CURRENCY + currency, currencies == currency, cells, lines)

    rest = trimmed.set(numbers.is_not_null(), None)
    found.note("not number", rest.is_not_null(), cells, lines)
    readings = [read["point"], read["comma"]] * bool(numbers.count())
    if rest.count():
        dates = read_dates(rest)
        dated = dates["dmy"].is_not_null() | dates["mdy"].is_not_null()
        found.counts.update(date=int(dated.sum()), other=rest.count() - int(dated.sum()))
        found.note("not date", rest.is_not_null() & ~dated, cells, lines)
        found.note("no century", dated & dates["no_century"], cells, lines)
        _note_readings(found, dates["dmy"], dates["mdy"], cells, lines)
        readings += [dates["dmy"], dates["mdy"]] * bool(dated.any())
    return found, {reading.name: reading.to_numpy() for reading in readings}


def _note_readings(
    found: Findings, one: pl.Series, other: pl.Series, cells: pl.Series, lines: Lines
) -> None:
    found.note(one.name, one.is_not_null() & other.is_null(), cells, lines)
    found.note(other.name, other.is_not_null() & one.is_null(), cells, lines)
    found.note(f"{one.name} or {other.name}", one != other, cells, lines)


def decimal_marks(findings: Iterable[Findings]) -> set[str]:
    """The marks that a file's numeric columns prove to be in use."""
    numeric = [found for found in findings if found.counts["number"] == found.counts.total()]
    return {mark for found in numeric for mark in ("point", "comma") if mark in found.firsts}


def judge(
    name: str,
    found: Findings,
    options: Options,
    trained: Column | None,
    marks: set[str],
    open_marks: str,
) -> Column:
    """The column as this file writes it. Its categories, if it has any, come later."""
    kind, before = (trained.kind, trained.notation) if trained else (_kind_of(found), Notation())
    if kind == "number":
        refuse_unreadable(name, found)
        mark = _settle(name, found, ("point", "comma"), options.decimal, "`decimal`")
        mark = mark or (next(iter(marks)) if len(marks) == 1 else None)
        if not mark and trained and open_marks:
            mark = before.reading or "point"
        for symbol in "" if mark else ",." if before.reading else open_marks:
            if cell := found.firsts.get(f"open {symbol}"):
                hint = "Pass `decimal` point or `decimal` comma."
                raise _error(name, cell, "may hold decimals or thousands", hint)
        currency = _currency(name, found, before.currency)
        return Column(name, kind, notation=Notation("comma" if mark == "comma" else None, currency))
    if kind == "date":
        return Column(name, kind, notation=Notation(_date_order(name, found, options, before)))
    return Column(name, kind)


def _kind_of(found: Findings) -> Kind:
    counts = found.counts
    if 2 * counts["date"] > counts.total():
        return "date"
    if counts.total() and 2 * counts["number"] <= counts.total():
        return "category"
    compact = counts["number"] and not found.firsts.keys() & {"undated", "not number"}
    return "date" if compact else "number"


def _currency(name: str, found: Findings, currency: str | None) -> str | None:
    for trait, cell in found.firsts.items():
        if trait.startswith(_CURRENCY):
            currency = currency or trait.removeprefix(_CURRENCY)
            if trait != _CURRENCY + currency:
                raise _error(name, cell, f"is in another currency than {currency}")
    return currency


def _date_order(name: str, found: Findings, options: Options, before: Notation) -> Any:
    firsts = found.firsts
    if cell := firsts.get("not date") or firsts.get("undated"):
        raise _error(name, cell, "is not a date")
    if cell := firsts.get("no century"):
        raise _error(name, cell, "could be in either century", "Save years with four digits.")
    order = (
        _settle(name, found, ("dmy", "mdy"), options.date_order, "`date_order`") or before.reading
    )
    if not order and (cell := firsts.get("dmy or mdy")):
        cause = "is ambiguous: no date in the column shows whether the day or month comes first"
        raise _error(name, cell, cause, "Pass `date_order` dmy or mdy.")
    return order


def refuse_unreadable(name: str, found: Findings) -> None:
    if cell := found.firsts.get("not number"):
        hint = "Mend the cell or blank it. If the column holds codes, name it in `categorical`."
        raise _error(name, cell, "is not a number", hint)
    if cell := found.firsts.get("infinite"):
        raise _error(name, cell, f"is infinite, or past {MAX_MAGNITUDE:g}")


def _settle(
    name: str, found: Findings, readings: tuple[str, str], given: str | None, option: str
) -> str | None:
    """The reading that the user gave, or that the column's cells prove."""
    proofs = {reading: found.firsts[reading] for reading in readings if reading in found.firsts}
    if given:
        for reading, cell in proofs.items():
            if reading != given:
                raise _error(name, cell, f"does not fit {option} {given}")
        return given
    if len(proofs) > 1:
        one, other = proofs.values()
        raise _error(name, other, f"is written the other way round from {one}")
    return next(iter(proofs), None)


def _error(name: str, cell: Cell, cause: str, hint: str = "") -> InputError:
    hint = hint or "Mend the cell, or leave the column out with `drop`."
    return InputError(f"{cell.origin}: In column {name!r}, {cell} {cause}.", hint)
