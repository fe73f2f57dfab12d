"""What the cells of one piece of a table look like. `inference` judges all pieces together."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from fedlda.limits import MAX_MAGNITUDE
from fedlda.maths.arrays import Floats
from fedlda.maths.cells import by_rows
from fedlda.tables import dates, text
from fedlda.tables.blanks import is_blank
from fedlda.tables.numbers import PERCENT, read_numbers, read_quantities
from fedlda.tables.selection import Selection
from fedlda.tables.sheet import Cell, Lines

CURRENCY, UNIT = "currency ", "unit "
COMPACT_DATES = (19000101, 99991231)
_NAMES = 32  # more than the spellings of any one currency
_KINDS = ("number", "date", "quantity", "truth", "other")

# For each trait, which cells have it. Or, for `CURRENCY` and `UNIT`, the one that each cell names.
type Traits = dict[str, pl.Series]
type Readings = dict[str, Floats]  # those of point, comma, dmy and mdy that some cell has


@dataclass
class Findings:
    """Cells counted by kind, and the first cell with each trait. Pieces' findings add up."""

    counts: Counter[str] = field(default_factory=Counter)
    firsts: dict[str, Cell] = field(default_factory=dict)

    def __add__(self, later: Findings) -> Findings:
        return Findings(self.counts + later.counts, later.firsts | self.firsts)

    @classmethod
    def of(cls, traits: Traits, cells: pl.Series, lines: Lines) -> Findings:
        found = cls(Counter({kind: int(traits[kind].sum()) for kind in _KINDS if kind in traits}))
        for trait, values in traits.items():
            if values.dtype == pl.String:
                for name in values.drop_nulls().unique(maintain_order=True).head(_NAMES):
                    found.firsts[trait + name] = lines.cell(cells, values.index_of(name) or 0)
            elif values.any():
                found.firsts[trait] = lines.cell(cells, values.arg_max() or 0)
        return found

    @classmethod
    def of_one(cls, traits: Iterable[tuple[str, bool | str | None]], cell: Cell) -> Findings:
        had = [trait if value is True else f"{trait}{value}" for trait, value in traits if value]
        return cls(Counter(kind for kind in had if kind in _KINDS), dict.fromkeys(had, cell))

    def each(self, prefix: str) -> dict[str, Cell]:
        traits = (trait for trait in self.firsts if trait.startswith(prefix))
        return {trait.removeprefix(prefix): self.firsts[trait] for trait in traits}


@dataclass(frozen=True, repr=False)
class Surveyed:
    cells: Floats  # NaN in a text column, until it is converted
    texts: dict[int, pl.Series]
    readings: dict[int, Readings]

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
        traits: Traits = {}
        values = None
        if cells.dtype == pl.String:
            texts[i] = cells
            if place not in chosen.categorical:
                traits, readings[i] = survey_text(cells)
        elif cells.dtype in (pl.Date, pl.Datetime):
            values = dates.from_native(cells)
            traits = {"date": values.is_not_null()}
        else:
            values = _as_floats(cells, chosen.missing.get(place, ()))
            traits = survey_numbers(values)
        findings.append(Findings.of(traits, cells, lines))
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


def survey_numbers(numbers: pl.Series) -> Traits:
    low, high = numbers.min(), numbers.max()  # NaN is skipped, unless there is nothing else
    if not isinstance(low, float) or not isinstance(high, float) or np.isnan(low):
        return {}
    filled = numbers <= high  # which NaN is not
    traits = {"number": filled, "undated": filled, "bare": filled & (numbers != 0)}
    if max(-low, high) > MAX_MAGNITUDE:
        traits["infinite"] = filled & (numbers.abs() > MAX_MAGNITUDE)
    if high >= COMPACT_DATES[0] and low <= COMPACT_DATES[1]:
        traits["undated"] = filled & pl.Series(np.isnan(dates.from_compact(numbers.to_numpy())))
    return traits


def survey_text(cells: pl.Series) -> tuple[Traits, Readings]:
    trimmed = cells.str.strip_chars()
    trimmed = trimmed.set(is_blank(trimmed), None)
    read = read_numbers(trimmed)
    point, comma = read["point"], read["comma"]
    numbers = point.fill_null(comma)
    traits, readings = survey_numbers(numbers), []
    traits[CURRENCY] = read["currency"].set(numbers.is_null(), None)
    if "bare" in traits:
        traits["percent"] = numbers.is_not_null() & trimmed.str.contains(PERCENT)
        traits["bare"] &= ~traits["percent"]  # 0 is 0 with or without the sign

    rest = trimmed.set(numbers.is_not_null(), None)
    if rest.count():
        days = dates.read_dates(rest)
        dated = days["dmy"].is_not_null() | days["mdy"].is_not_null()
        traits["not number"] = rest.is_not_null()
        if dated.any():
            traits["date"] = dated
            traits["no century"] = dated & days["no_century"]
            traits["short month"] = dated & rest.str.contains(dates.SHORT_MONTH)
            traits |= _proofs(days["dmy"], days["mdy"])
            readings += [days["dmy"], days["mdy"]]
            rest = rest.set(dated, None)
    if rest.count():
        amounts = read_quantities(rest)
        point, comma = point.fill_null(amounts["point"]), comma.fill_null(amounts["comma"])
        traits["not date"] = rest.is_not_null()
        traits["infinite"] = point.fill_null(comma).abs() > MAX_MAGNITUDE
        traits[UNIT], traits["quantity"] = amounts["unit"], amounts["unit"].is_not_null()
        traits["truth"] = rest.str.contains("^(?i:true|false)$")
        traits["other"] = ~traits["truth"] & ~traits["quantity"]

    if point.count() or comma.count():
        traits |= _proofs(point, comma)
        for mark in ",." if traits["point or comma"].any() else "":
            traits[f"open {mark}"] = (point != comma) & trimmed.str.contains(mark, literal=True)
        readings += [point, comma]
    return traits, {reading.name: reading.to_numpy() for reading in readings}


def _proofs(one: pl.Series, other: pl.Series) -> Traits:
    """The cells that have only one of two readings, and those whose readings differ."""
    return {
        one.name: one.is_not_null() & other.is_null(),
        other.name: other.is_not_null() & one.is_null(),
        f"{one.name} or {other.name}": one != other,
    }
