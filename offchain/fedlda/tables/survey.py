"""What the cells of one piece of a table look like. `inference` judges all pieces together."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from fedlda.limits import MAX_MAGNITUDE
from fedlda.maths.arrays import Floats
from fedlda.maths.cells import by_rows
from fedlda.tables import dates, text
from fedlda.tables.blanks import is_blank
from fedlda.tables.numbers import read_numbers, read_quantities
from fedlda.tables.selection import Selection
from fedlda.tables.sheet import Cell, Lines

CURRENCY, UNIT = "currency ", "unit "
COMPACT_DATES = (19000101, 99991231)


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
    earliest, latest = COMPACT_DATES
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
    _note_each(found, CURRENCY, read["currency"].set(numbers.is_null(), None), cells, lines)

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
            _note_each(found, UNIT, amounts["unit"], cells, lines)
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
