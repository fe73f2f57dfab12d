"""Whether each column holds numbers, dates or categories, in three steps.

`survey` looks at the cells of one piece. `decide_columns` judges what all the pieces showed.
`convert` then turns each piece into numbers.
"""

import re
from collections import Counter
from collections.abc import Sequence, Set
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from fedlda.compute.executor import Executor, Held
from fedlda.encoding.columns import Column, Kind, Notation
from fedlda.errors import InputError, counted
from fedlda.limits import MAX_MAGNITUDE
from fedlda.maths.arrays import Floats
from fedlda.maths.cells import by_rows
from fedlda.tables import categories, dates, text
from fedlda.tables.blanks import is_blank
from fedlda.tables.numbers import read_numbers, read_quantities
from fedlda.tables.options import Options
from fedlda.tables.selection import Selection
from fedlda.tables.sheet import Cell, Lines
from fedlda.tables.sources import naming

_CURRENCY, _UNIT = "currency ", "unit "
_COMPACT_DATES = (19000101, 99991231)


@dataclass
class Findings:
    """Cells counted by kind, and the first cell with each trait. Pieces' findings add up."""

    counts: Counter[str] = field(default_factory=Counter)  # number, date, quantity, truth, other
    firsts: dict[str, Cell] = field(default_factory=dict)

    def __add__(self, later: "Findings") -> "Findings":
        return Findings(self.counts + later.counts, later.firsts | self.firsts)

    def note(self, trait: str, flags: pl.Series, cells: pl.Series, lines: Lines) -> None:
        if flags.any():
            self.firsts[trait] = lines.cell(cells, flags.arg_true()[0])

    def each(self, prefix: str) -> dict[str, Cell]:
        traits = (trait for trait in self.firsts if trait.startswith(prefix))
        return {trait.removeprefix(prefix): self.firsts[trait] for trait in traits}


@dataclass(frozen=True, repr=False)
class Surveyed:
    cells: Floats  # NaN in a text column, until it is converted
    texts: dict[int, pl.Series]
    readings: dict[int, dict[str, Floats]]

    def __sizeof__(self) -> int:
        texts = sum(int(cells.estimated_size()) for cells in self.texts.values())
        return self.cells.nbytes + 2 * texts

    def text(self, place: int) -> pl.Series:
        texts = self.texts.get(place)
        if texts is None:  # another piece showed that these numbers are codes
            texts = text.as_text(pl.Series(self.cells[:, place]))
        return texts.str.strip_chars().fill_null("")


def survey(
    columns: Sequence[pl.Series], chosen: Selection, lines: Lines
) -> tuple[Surveyed, list[Findings]]:
    findings, numeric, texts, readings = [], [], {}, {}
    for i, (place, cells) in enumerate(zip(chosen.features, columns, strict=True)):
        values, found = None, Findings()
        if cells.dtype == pl.String:
            texts[i] = cells
            if place not in chosen.categorical:
                found, readings[i] = _survey_text(cells, lines)
        elif cells.dtype in (pl.Date, pl.Datetime):
            values = dates.from_native(cells)
            found.counts["date"] = values.count()
        else:
            values = _as_floats(cells, chosen.missing.get(place, ()))
            found = _survey_numbers(values, cells, lines)
        findings.append(found)
        numeric.append(pl.repeat(np.nan, len(cells), eager=True) if values is None else values)
    matrix = by_rows([column.to_numpy() for column in numeric], len(lines.numbers))
    return Surveyed(matrix, texts, readings), findings


def _as_floats(cells: pl.Series, missing: Sequence[str]) -> pl.Series:
    if cells.dtype == pl.Duration:
        return cells.dt.total_microseconds() / 1e6
    if cells.dtype == pl.Time:
        return cells.to_physical() / 1e9
    numbers = cells.cast(pl.Float64)
    if not missing:
        return numbers
    # -999.9 is another number in 32 bits than in 64.
    width = cells.dtype if cells.dtype.is_float() else pl.Float64
    declared = pl.Series(missing).cast(pl.Float64, strict=False).cast(width).cast(pl.Float64)
    return numbers.set(numbers.is_in(declared.drop_nulls().to_list()).fill_null(False), None)


def _survey_numbers(numbers: pl.Series, cells: pl.Series, lines: Lines) -> Findings:
    """`numbers` are the values of `cells`."""
    found = Findings()
    low, high = numbers.min(), numbers.max()  # NaN is skipped, unless there is nothing else
    if not isinstance(low, float) or not isinstance(high, float) or np.isnan(low):
        return found
    found.counts["number"] = numbers.count()
    if max(-low, high) > MAX_MAGNITUDE:
        found.note("infinite", numbers.fill_nan(None).abs() > MAX_MAGNITUDE, cells, lines)
    earliest, latest = _COMPACT_DATES
    if earliest <= low <= high <= latest:
        undated = np.isnan(dates.from_compact(numbers.to_numpy())) & ~np.isnan(numbers.to_numpy())
        found.note("undated", pl.Series(undated), cells, lines)
    else:
        extreme = numbers.arg_min() if low < earliest else numbers.arg_max()
        found.firsts["undated"] = lines.cell(cells, extreme or 0)
    return found


def _survey_text(cells: pl.Series, lines: Lines) -> tuple[Findings, dict[str, Floats]]:
    """Also gives each reading that some cell has: `point`, `comma`, `dmy`, `mdy`."""
    trimmed = cells.str.strip_chars()
    trimmed = trimmed.set(is_blank(trimmed), None)
    read = read_numbers(trimmed)
    point, comma = read["point"], read["comma"]
    numbers = point.fill_null(comma)
    found, readings = _survey_numbers(numbers, cells, lines), []
    found.note("number", numbers.is_not_null(), cells, lines)
    _note_each(found, _CURRENCY, read["currency"].set(numbers.is_null(), None), cells, lines)

    rest = trimmed.set(numbers.is_not_null(), None)
    if rest.count():
        found.note("not number", rest.is_not_null(), cells, lines)
        days = dates.read_dates(rest)
        dated = days["dmy"].is_not_null() | days["mdy"].is_not_null()
        if dated.any():
            found.counts["date"] = int(dated.sum())
            found.note("date", dated, cells, lines)
            found.note("no century", dated & days["no_century"], cells, lines)
            found.note("short month", dated & rest.str.contains(dates.SHORT_MONTH), cells, lines)
            _note_readings(found, days["dmy"], days["mdy"], cells, lines)
            readings += [days["dmy"], days["mdy"]]
            rest = rest.set(dated, None)
    if rest.count():
        found.note("not date", rest.is_not_null(), cells, lines)
        amounts = read_quantities(rest)
        if quantities := amounts["unit"].count():
            _note_each(found, _UNIT, amounts["unit"], cells, lines)
            point, comma = point.fill_null(amounts["point"]), comma.fill_null(amounts["comma"])
            found.note("infinite", point.fill_null(comma).abs() > MAX_MAGNITUDE, cells, lines)
        found.note("other", rest.is_not_null() & amounts["unit"].is_null(), cells, lines)
        truths = int(rest.str.contains("^(?i:true|false)$").sum())
        other = rest.count() - quantities - truths
        found.counts.update(quantity=quantities, truth=truths, other=other)

    if point.count() or comma.count():
        _note_readings(found, point, comma, cells, lines)
        for mark in ",." if "point or comma" in found.firsts else "":
            either = (point != comma) & trimmed.str.contains(mark, literal=True)
            found.note(f"open {mark}", either, cells, lines)
        readings += [point, comma]
    return found, {reading.name: reading.to_numpy() for reading in readings}


def _note_each(
    found: Findings, prefix: str, names: pl.Series, cells: pl.Series, lines: Lines
) -> None:
    for name in names.drop_nulls().unique(maintain_order=True).head(2):  # two show a mixture
        found.note(prefix + name, names == name, cells, lines)


def _note_readings(
    found: Findings, one: pl.Series, other: pl.Series, cells: pl.Series, lines: Lines
) -> None:
    found.note(one.name, one.is_not_null() & other.is_null(), cells, lines)
    found.note(other.name, other.is_not_null() & one.is_null(), cells, lines)
    found.note(f"{one.name} or {other.name}", one != other, cells, lines)


@dataclass(frozen=True)
class Evidence:
    """What all the pieces of a table showed."""

    origin: str
    selection: Selection
    findings: list[Findings]
    open_marks: str  # as in `Sheet`


def decide_columns(
    evidence: Evidence, options: Options, executor: Executor, surveyed: Sequence[Held]
) -> tuple[dict[int, Column], list[str]]:
    """The columns to keep, by their place among those read, and notices."""
    chosen, plan, notices = evidence.selection, {}, []
    places, trained = list(chosen.features), options.trained or [None] * len(chosen.features)
    numeric = [it for it in evidence.findings if it.counts["number"] == it.counts.total()]
    marks = {mark for it in numeric for mark in ("point", "comma") if mark in it.firsts}
    for i, (place, found, known) in enumerate(zip(places, evidence.findings, trained, strict=True)):
        name, missing = chosen.features[place], chosen.missing.get(place, ())
        kind, before = (known.kind, known.notation) if known else (_kind_of(found), None)
        if place in chosen.categorical or kind == "category":
            plan[i] = Column(name, "category", notation=Notation(missing=missing))
        elif kind == "date":
            order = _date_order(name, found, options, before or Notation())
            plan[i] = Column(name, kind, notation=Notation(order, missing=missing))
            if cell := found.firsts.get("short month"):
                notices.append(f"In column {name!r}, {cell} is read as a month and a year.")
        else:
            unit = _unit(name, found, before)
            mark = _decimal_mark(name, found, options, before, marks, evidence.open_marks)
            currency = _currency(name, found, before.currency if before else None)
            plan[i] = Column(name, kind, notation=Notation(mark, currency, unit, missing))
            if unit and not known:
                cell = found.firsts[_UNIT + unit]
                notices.append(f"In column {name!r}, {cell} is read as a number, in {unit!r}.")

    texts = [i for i, column in plan.items() if column.kind == "category"]
    spellings = list(executor.map(partial(_spellings_of, texts), surveyed)) if texts else []
    for at, i in enumerate(texts):
        name, spelled = plan[i].name, categories.merge([piece[at] for piece in spellings])
        forced = places[i] in chosen.categorical
        if not forced:
            notices += _check_is_text(evidence.origin, name, evidence.findings[i], spelled)
        with naming(evidence.origin):
            if known := trained[i]:
                kept, said = known.categories, categories.compare(known, spelled)
            else:
                kept, said = categories.choose(name, spelled, forced)
        plan[i] = Column(name, "category", kept, plan[i].notation)
        if not kept:
            del plan[i]
        if said:
            notices.append(f"Column {name!r} {said}.")
    return plan, notices


def _spellings_of(places: list[int], piece: Surveyed) -> list[categories.Spellings]:
    return [categories.spellings_of(piece.text(place)) for place in places]


def _kind_of(found: Findings) -> Kind:
    counts, total = found.counts, found.counts.total()
    if 2 * counts["date"] > total:
        return "date"
    if total and counts["quantity"] == total and len(found.each(_UNIT)) == 1:
        return "number"
    if (total and 2 * counts["number"] <= total) or counts["truth"]:
        return "category"
    compact = counts["number"] and not found.firsts.keys() & {"undated", "not number"}
    return "date" if compact else "number"


def _check_is_text(
    origin: str, name: str, found: Findings, spelled: categories.Spellings
) -> list[str]:
    """Refuse amounts and dates that could not be read. A few different ones can be categories."""
    mostly_numbers = 2 * found.counts["number"] > found.counts.total()
    if spelled.are_amounts() or (mostly_numbers and not spelled.are_truths()):
        _refuse_unreadable(name, found)
    if not (likeness := spelled.likeness()):
        return []
    units = list(found.each(_UNIT).values())
    cells = [*units[:2], *filter(None, map(found.firsts.get, ("other", "number")))][:2]
    examples = " and ".join(map(str, cells or [found.firsts["not number"]]))
    cause = f"Column {name!r} looks like {likeness}, but not in one form that is read: {examples}."
    if spelled.are_few():
        return [f"{cause} Its values are taken as categories."]
    form = "as 2024-01-31" if likeness == "dates" else "as plain numbers in one unit"
    raise InputError(
        f"{origin}: {cause}",
        f"Write them {form}, and name any value that means blank with `missing`. Or leave the "
        "column out with `drop`, or name it in `categorical` if it holds codes.",
    )


def _unit(name: str, found: Findings, before: Notation | None) -> str | None:
    units = found.each(_UNIT)
    unit = before.unit if before else None
    if not before and found.counts["quantity"] == found.counts.total():
        unit = next(iter(units), None)
    if not unit:
        _refuse_unreadable(name, found)
        return None
    others = [cell for its, cell in units.items() if its != unit]
    others += filter(None, map(found.firsts.get, ("other", "date", "undated", "number")))
    if cell := next(iter(others), found.firsts.get("infinite")):
        raise _error(name, cell, f"is not an amount in {unit!r}, as the column's were in training")
    return unit


def _decimal_mark(
    name: str,
    found: Findings,
    options: Options,
    before: Notation | None,
    marks: Set[str],
    open_marks: str,
) -> Any:
    """`marks` are those that the file's numeric columns prove to be in use."""
    mark = _proven_reading(name, found, ("point", "comma"), options.decimal, "`decimal`")
    mark = mark or (next(iter(marks)) if len(marks) == 1 else None)
    if not mark and before and open_marks:
        mark = before.reading or "point"
    if not mark:
        for symbol in ",." if before and before.reading else open_marks:
            if cell := found.firsts.get(f"open {symbol}"):
                hint = "Pass `decimal` point or `decimal` comma."
                raise _error(name, cell, "may hold decimals or thousands", hint)
    return "comma" if mark == "comma" else None


def _currency(name: str, found: Findings, currency: str | None) -> str | None:
    for its, cell in found.each(_CURRENCY).items():
        currency = currency or its
        if its != currency:
            raise _error(name, cell, f"is in another currency than {currency}")
    return currency


def _date_order(name: str, found: Findings, options: Options, before: Notation) -> Any:
    firsts = found.firsts
    if cell := firsts.get("not date") or firsts.get("undated"):
        raise _error(name, cell, "is not a date", _if_blank(name, cell.text))
    if cell := firsts.get("no century"):
        raise _error(name, cell, "could be in either century", "Save years with four digits.")
    order = _proven_reading(name, found, ("dmy", "mdy"), options.date_order, "`date_order`")
    order = order or before.reading
    if not order and (cell := firsts.get("dmy or mdy")):
        cause = "is ambiguous: no date in the column shows whether the day or month comes first"
        raise _error(name, cell, cause, "Pass `date_order` dmy or mdy.")
    return order


def _proven_reading(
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


def _refuse_unreadable(name: str, found: Findings) -> None:
    if cell := found.firsts.get("not number"):
        cause = "is not a number"
        if more := found.counts.total() - found.counts["number"] - 1:
            cause += f" ({counted(more + 1, 'such cell')} in all)"
        value = re.sub(r"^[+-]?\d[\d.,]*(?=\D+$)", "*", cell.text.strip())
        hint = f"{_if_blank(name, value)} If it holds codes, name it in `categorical`."
        raise _error(name, cell, cause, hint)
    if cell := found.firsts.get("infinite"):
        cause = f"is infinite, or past {MAX_MAGNITUDE:g}"
        raise _error(name, cell, cause, _if_blank(name, cell.text))


def _if_blank(name: str, value: str) -> str:
    return (
        f"Mend such cells, or pass `missing` {f'{name}={value.strip()[:24]}'!r} to take them as "
        "blank, or leave the column out with `drop`."
    )


def _error(name: str, cell: Cell, cause: str, hint: str = "") -> InputError:
    hint = hint or "Mend the cell, or leave the column out with `drop`."
    return InputError(f"{cell.origin}: In column {name!r}, {cell} {cause}.", hint)


def convert(plan: dict[int, Column], piece: Surveyed) -> Floats:
    """A piece's cells as numbers, days and category codes."""
    cells = piece.cells
    plain = all(c.kind == "number" and not c.notation.missing for c in plan.values())
    if plain and len(plan) == cells.shape[1] and not piece.texts:
        return cells
    cells = cells.take(np.array(list(plan), np.intp), axis=1)
    for i, (place, column) in enumerate(plan.items()):
        readings, reading = piece.readings.get(place, {}), column.notation.reading
        if column.kind == "category":
            cells[:, i] = categories.encode(column, piece.text(place))
            continue
        if column.kind == "date":
            numbers = readings.get("point", cells[:, i])
            days = readings.get(reading or "dmy", cells[:, i])
            compact = numbers >= _COMPACT_DATES[0]  # such as 20240131, and far too large for days
            cells[:, i] = np.where(compact, dates.from_compact(numbers), days)
        elif readings:
            cells[:, i] = readings[reading or "point"]
        if column.notation.missing:
            cells[_is_declared(column, cells[:, i]), i] = np.nan
    return cells


def _is_declared(column: Column, values: Floats) -> Any:
    """Which values are declared missing, however the file spells them."""
    declared, reading = pl.Series(column.notation.missing), column.notation.reading
    numbers = read_numbers(declared)
    if column.kind == "date":
        written = dates.read_dates(declared)[reading or "dmy"].to_numpy()
        days = np.r_[written, dates.from_compact(numbers["point"].to_numpy())]
        return np.isin(np.floor(values), np.floor(days))
    own = numbers[reading or "point"].fill_null(numbers["point"])
    return np.isin(values, own.to_numpy())
