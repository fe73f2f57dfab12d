"""Whether each column holds numbers, dates or categories, from the surveys of all its pieces."""

import re
from collections.abc import Sequence, Set
from dataclasses import dataclass
from functools import partial
from typing import Any

from msgspec.structs import replace

from fedlda.compute.executor import Executor, Held
from fedlda.encoding.columns import Column, Kind, Notation
from fedlda.errors import InputError, counted
from fedlda.limits import MAX_MAGNITUDE
from fedlda.tables import categories
from fedlda.tables.numbers import currencies
from fedlda.tables.options import Options
from fedlda.tables.selection import Selection
from fedlda.tables.sheet import Cell
from fedlda.tables.sources import naming
from fedlda.tables.survey import CURRENCY, UNIT, Findings, Surveyed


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
    marks = _marks_shown(evidence.findings, trained)
    for i, (place, found, known) in enumerate(zip(places, evidence.findings, trained, strict=True)):
        name, missing = chosen.features[place], chosen.missing.get(place, ())
        kind, before = (known.kind, known.notation) if known else (_kind_of(found), None)
        notation = Notation(missing=missing, binding=before.binding if before else True)
        coded = place in chosen.coded and kind == "number" and not known
        if place in chosen.categorical or kind == "category" or coded:
            plan[i] = Column(name, "category", notation=notation)
            continue
        column = Column(name, kind, notation=notation)
        plan[i] = with_notation(column, found, before, options, marks, evidence.open_marks)
        if kind == "date" and (cell := found.firsts.get("short month")):
            notices.append(f"In column {name!r}, {cell} is read as a month and a year.")
        if not known and (unit := plan[i].notation.unit):
            cell = found.firsts[UNIT + unit]
            notices.append(f"In column {name!r}, {cell} is read as a number, in {unit!r}.")

    texts = [i for i, column in plan.items() if column.kind == "category"]
    spellings = list(executor.map(partial(_spellings_of, texts), surveyed)) if texts else []
    for at, i in enumerate(texts):
        name, spelled = plan[i].name, categories.merge([piece[at] for piece in spellings])
        forced = places[i] in chosen.categorical
        if not forced and places[i] not in chosen.coded:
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


def with_notation(
    column: Column,
    found: Findings,
    before: Notation | None,
    options: Options,
    marks: Set[str],
    open_marks: str,
) -> Column:
    """How these numbers or dates are to be read. `before` is how they were in training."""
    name = column.name
    if column.kind == "date":
        order = _date_order(name, found, options, before or Notation())
        return Column(name, "date", notation=replace(column.notation, reading=order))
    notation = replace(
        column.notation,
        unit=_unit(name, found, before),
        reading=_decimal_mark(name, found, options, before, marks, open_marks),
        currency=_currency(name, found, before.currency if before else None),
        percent=_percent(name, found, before),
    )
    return Column(name, "number", notation=notation)


def _marks_shown(findings: Sequence[Findings], trained: Sequence[Column | None]) -> set[str]:
    """The decimal marks that numeric columns prove, other than those that they had in training."""
    marks = set[str]()
    for found, known in zip(findings, trained, strict=True):
        had = known and known.notation.binding and (known.notation.reading or "point")
        if found.counts["number"] == found.counts.total():
            marks |= {mark for mark in ("point", "comma") if mark in found.firsts and mark != had}
    return marks


def _spellings_of(places: list[int], piece: Surveyed) -> list[categories.Spellings]:
    return [categories.spellings_of(piece.text(place)) for place in places]


def _kind_of(found: Findings) -> Kind:
    counts, total = found.counts, found.counts.total()
    if 2 * counts["date"] > total:
        return "date"
    if total and counts["quantity"] == total and len(found.each(UNIT)) == 1:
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
    units = list(found.each(UNIT).values())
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
    units = found.each(UNIT)
    unit = before.unit if before else None
    if not before and found.counts["quantity"] == found.counts.total():
        unit = next(iter(units), None)
    if not unit:
        _refuse_unreadable(name, found)
        return None
    others = [cell for its, cell in units.items() if its != unit]
    others += filter(None, map(found.firsts.get, ("other", "truth", "date", "undated", "number")))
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
    """Only a cell such as 1,234 depends on this. It is refused where the signs are in doubt."""
    mark = _proven_reading(name, found, ("point", "comma"), options.decimal, "`decimal`")
    doubtful = ""
    if not mark and len(marks) == 1 and not (before and before.binding):
        (mark,) = marks
    elif not mark and before:
        mark = before.reading or "point"
        # Was the file saved in another way than in training?
        if (before.binding and marks - {mark}) or (mark == "comma" and not open_marks):
            doubtful = ",."
    elif not mark:
        doubtful = open_marks
    for symbol in doubtful:
        if cell := found.firsts.get(f"open {symbol}"):
            hint = "Pass `decimal` point or `decimal` comma."
            raise _error(name, cell, "may hold decimals or thousands", hint)
    return "comma" if mark == "comma" else None


def _currency(name: str, found: Findings, currency: str | None) -> str | None:
    """The most telling of the signs, which must all be able to mean one currency."""
    currency = "USD" if currency == "$" else currency  # training never showed another dollar
    for signs, cell in found.each(CURRENCY).items():
        for sign in signs.split():
            if not currency or currencies(sign) < currencies(currency):
                currency = sign
            elif currencies(sign).isdisjoint(currencies(currency)):
                raise _error(name, cell, f"is in another currency than {currency}")
    return currency


def _percent(name: str, found: Findings, before: Notation | None) -> bool:
    """Beside 12.5%, a bare 12.5 could be the same amount or a hundred times as much."""
    if before and not before.binding:
        return False
    percent = before.percent if before else "percent" in found.firsts
    if cell := found.firsts.get("bare" if percent else "percent"):
        others = "the column in training" if before else found.firsts["percent"]
        cause = f"has {'no' if percent else 'a'} percent sign, unlike {others}"
        raise _error(name, cell, cause, "Write the whole column in one way.")
    return percent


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
    origin = cell.origin and f"{cell.origin}: "
    return InputError(f"{origin}In column {name!r}, {cell} {cause}.", hint)
