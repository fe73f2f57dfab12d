"""A few JSON records for a model, each read as a file of that one row would be, but quickly."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import polars as pl

from fedlda.compute.executor import Executor
from fedlda.crypto.tags import cmac_all
from fedlda.encoding.columns import Column
from fedlda.encoding.model import Model
from fedlda.errors import InputError
from fedlda.limits import MAX_MAGNITUDE
from fedlda.maths.arrays import Floats, Ring
from fedlda.tables import categories, conversion, dates, ids, text
from fedlda.tables.blanks import without_missing
from fedlda.tables.inference import with_notation
from fedlda.tables.options import Options
from fedlda.tables.partition import Partition
from fedlda.tables.selection import select
from fedlda.tables.sheet import Cell, Lines
from fedlda.tables.survey import Findings, survey_numbers, survey_text
from fedlda.tables.table import Table

_MAX_TEXT = 1_000  # characters in one value
_REMEMBERED = 1 << 18  # values, over all the columns
_LAYOUTS = 64
_PLAIN_NUMBER = re.compile(r"-?[0-9]{1,15}(\.[0-9]+)?")
_SURROGATE = re.compile("[\ud800-\udfff]")  # JSON can spell half a character

type _Outcome = float | str  # a cell, or why there is none


@dataclass(frozen=True, repr=False)
class Records:
    cells: Floats  # (rows, columns); NaN throughout a bad row
    ids: list[tuple[object, ...]]  # as given, with None for one that is absent
    errors: list[str | None]  # a message may quote the value, so it is not for a log
    keys: list[str]  # what each ID is matched by; empty for a bad row

    def tags(self, key: bytes) -> Ring:
        """One for each row. That of a bad row is nobody's."""
        keys = [one.encode() for one in self.keys]
        return cmac_all(key, b"".join(keys), np.array(list(map(len, keys)), np.int64))


class RecordReader:
    """Several threads may share one."""

    def __init__(self, model: Model) -> None:
        self.columns = model.columns
        self._options = Options(model.ids, exact_ids=model.exact_ids, trained=tuple(self.columns))
        room = _REMEMBERED // max(len(self.columns), 1)
        self._readers = [_ColumnReader(column, self._options, room) for column in self.columns]
        self._layout = lru_cache(_LAYOUTS)(self._find_layout)

    def read(self, records: Sequence[Mapping[str, object]]) -> Records:
        errors: list[str | None] = []
        given, rows = [], []
        for record in records:
            id_names, names, error = self._layout(tuple(record))
            given.append(tuple(record[name] for name in id_names) or (None,) * self._id_count)
            rows.append([record[name] for name in names] or [None] * len(self.columns))
            errors.append(error)
        keys = self._keys(given, errors)
        columns = [
            reader.read(values, errors)
            for reader, values in zip(self._readers, zip(*rows, strict=True), strict=False)
        ]
        cells = np.array(columns, np.float64).reshape(len(self.columns), len(rows)).T.copy()
        for row, error in enumerate(errors):
            if error:
                cells[row], keys[row] = np.nan, ""
        return Records(cells, given, errors, keys)

    def table(self, given: list[tuple[object, ...]], cells: Floats, executor: Executor) -> Table:
        """From the IDs and cells of good records. Every row is kept, repeats too. IDs are text."""
        rows, keys = len(given), self._keys(given, [None] * len(given))
        parts = ([one[at] for one in given] for at in range(self._id_count))
        partition = Partition(
            pl.DataFrame({str(at): _as_texts(part) for at, part in enumerate(parts)}),
            pl.Series(keys, dtype=pl.String),
            Lines("records", "record", pl.int_range(1, rows + 1, eager=True)),
        )
        return Table(
            name="records",
            typed=False,
            options=self._options,
            executor=executor,
            partitions=executor.keep(lambda held: held, [partition]),
            cells=executor.keep(np.asarray, [cells]),
            sizes=[rows],
            columns=self.columns,
            id_names=list(self._options.ids),
            classes=[],
            label_type="text",
            labels=np.empty(0, np.uint8),
            usable=np.ones(rows, bool),
            notices=[],
            named={},
        )

    @property
    def _id_count(self) -> int:
        return len(self._options.ids)

    def _find_layout(self, titles: tuple[str, ...]) -> tuple[list[str], list[str], str | None]:
        """The keys that hold the IDs and the columns, as far as there are any, and what lacks."""
        id_names: list[str] = []
        try:
            only_ids = select(titles, Options(self._options.ids, trained=()))
            id_names = [titles[place] for place in only_ids.ids]
            features = select(titles, self._options).features
        except InputError as error:
            return id_names, [], error.message
        return id_names, [titles[place] for place in features], None

    def _keys(self, given: list[tuple[object, ...]], errors: list[str | None]) -> list[str]:
        keys, hard, exact = [""] * len(given), [], self._options.exact_ids
        for row, parts in enumerate(given):
            for name, part in zip(self._options.ids, parts, strict=True):
                errors[row] = errors[row] or _fault_in(name, part)
            if errors[row]:
                continue
            keys[row] = ids.plain_key([_spelled(part) or "" for part in parts], exact) or ""
            if not keys[row]:
                hard.append(row)
        if hard:
            texts = [_as_texts(part) for part in zip(*(given[row] for row in hard), strict=True)]
            lost = zip(*map(ids.lost_digits, texts), strict=True)
            for row, key, its in zip(hard, ids.id_keys(texts, exact), lost, strict=True):
                keys[row] = key
                if key is None:
                    errors[row] = "The ID is blank."
                elif any(its):
                    errors[row] = "The ID has lost its digits as a float. Send it as text."
        return keys


class _ColumnReader:
    """Plain numbers and ISO dates pass straight through. The rest go a file's way, once each."""

    def __init__(self, column: Column, options: Options, room: int) -> None:
        self._column, self._options, self._room = column, options, room
        notation = column.notation
        self._takes_numbers = column.kind == "number" and not (notation.unit or notation.percent)
        self._takes_texts = self._takes_numbers and notation.reading != "comma"
        declared = column.kind != "category" and notation.missing
        self._blanks = set(conversion.declared_blank(column).tolist() if declared else ())
        self._seen: dict[tuple[type, object], _Outcome] = {}

    def read(self, values: Sequence[Any], errors: list[str | None]) -> list[float]:
        """Adds to `errors`."""
        plain = self._takes_numbers and not self._blanks and {*map(type, values)} <= {int, float}
        if plain and max(map(abs, values), default=0) <= MAX_MAGNITUDE:
            return list(values)
        values = [value if value == value else None for value in values]  # NaN is no good as a key
        outcomes = list(map(self._at_once, values))
        if None in outcomes:
            pairs = list(zip(values, outcomes, strict=True))
            new = self._learn([value for value, outcome in pairs if outcome is None])
            outcomes = [new[type(value), value] if it is None else it for value, it in pairs]
        for row, outcome in enumerate(outcomes):
            if isinstance(outcome, str):
                errors[row], outcomes[row] = errors[row] or outcome, math.nan
        return outcomes  # type: ignore[return-value]

    def _at_once(self, value: Any) -> _Outcome | None:
        if self._takes_texts and type(value) is str and _PLAIN_NUMBER.fullmatch(value):
            value = float(value)
        if self._column.kind == "number" and type(value) in (int, float):
            if value in self._blanks:
                return math.nan
            if self._takes_numbers and abs(value) <= MAX_MAGNITUDE:
                return float(value)
        if self._column.kind == "date" and type(value) is str and (days := dates.iso_days(value)):
            return math.nan if math.floor(days) in self._blanks else days
        if fault := _fault_in(self._column.name, value):
            return fault
        return self._seen.get((type(value), value))

    def _learn(self, values: list[Any]) -> dict[tuple[type, object], _Outcome]:
        column = self._column
        distinct = list(dict.fromkeys((type(value), value) for value in values))
        is_text = {one: column.kind == "category" or one[0] not in (int, float) for one in distinct}
        new: dict[tuple[type, object], _Outcome] = {}
        if texts := [one for one in distinct if is_text[one]]:
            cells = _as_texts([value for _, value in texts])
            cells = without_missing(cells, column.notation.missing)
            new.update(zip(texts, self._convert(cells), strict=True))
        if numbers := [one for one in distinct if not is_text[one]]:
            cells = pl.Series([float(value) for _, value in numbers])
            new.update(zip(numbers, self._convert(cells), strict=True))
        if len(self._seen) + len(new) > self._room:
            self._seen = {}
        if len(new) <= self._room:
            self._seen.update(new)
        return new

    def _convert(self, cells: pl.Series) -> list[_Outcome]:
        """The cells are surveyed together, and each is judged alone, so none sways another."""
        column = self._column
        if column.kind == "category":
            return list(categories.encode(column, cells.str.strip_chars().fill_null("")).tolist())
        if cells.dtype == pl.String:
            (traits, readings), typed = survey_text(cells), np.full(len(cells), np.nan)
        else:
            traits, readings, typed = survey_numbers(cells), {}, cells.to_numpy()
        outcomes: list[_Outcome] = []
        converted: dict[Column, Floats] = {}
        for row, (cell, *its) in enumerate(zip(cells, *traits.values(), strict=True)):
            found = Findings.of_one(zip(traits, its, strict=True), Cell("", "", str(cell)))
            try:
                # A record has no separator to hint at a decimal mark, so both marks are open.
                read = with_notation(column, found, column.notation, self._options, set(), ",.")
            except InputError as error:
                outcomes.append(error.message)
                continue
            if _is_the_other_way_round(read, column):
                cause = "is written the other way round from the column in training"
                outcomes.append(f"In column {column.name!r}, {cell!r} {cause}.")
                continue
            if read not in converted:
                converted[read] = conversion.amounts(read, typed, readings)
            outcomes.append(float(converted[read][row]))
        return outcomes


def _is_the_other_way_round(read: Column, trained: Column) -> bool:
    """A caller that sends 13/02 for 02/13 will send 01/02 too, and no other cell would show it."""
    settled = trained.kind == "number" or trained.notation.reading is not None
    return settled and read.notation.reading != trained.notation.reading


def _fault_in(name: str, value: object) -> str | None:
    """What JSON can hold, and a cell cannot."""
    if isinstance(value, str):
        if len(value) > _MAX_TEXT:
            return f"Column {name!r} holds over {_MAX_TEXT:,} characters, the limit."
        return f"Column {name!r} holds broken Unicode." if _SURROGATE.search(value) else None
    if isinstance(value, int | float):
        too_large = abs(value) > MAX_MAGNITUDE
        return f"Column {name!r} holds a number past {MAX_MAGNITUDE:g}." if too_large else None
    return None if value is None else f"Column {name!r} holds a list or a record."


def _spelled(value: object) -> str | None:
    """As a file would have it. None for null, and for a float that `as_text` must spell."""
    if isinstance(value, float):
        return str(int(value)) if value.is_integer() and abs(value) < text.EXACT else None
    return None if value is None else str(value).lower() if isinstance(value, bool) else str(value)


def _as_texts(values: Sequence[object]) -> pl.Series:
    texts = text.restore(pl.Series(list(map(_spelled, values)), dtype=pl.String))
    floats = [value if isinstance(value, float) else None for value in values]
    return (
        texts.fill_null(text.as_text(pl.Series(floats, dtype=pl.Float64))) if any(floats) else texts
    )
