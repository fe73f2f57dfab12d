"""The first look at one piece of a table: its IDs, its labels, and what its cells look like."""

import sys
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from fedlda.errors import InputError
from fedlda.limits import MAX_CLASSES
from fedlda.maths.arrays import Codes, Floats, Ring
from fedlda.tables import dates, text
from fedlda.tables.numbers import is_blank
from fedlda.tables.options import Options, Selection, select
from fedlda.tables.partition import Partition
from fedlda.tables.sources import Piece, naming
from fedlda.tables.survey import Findings, Lines, survey_numbers, survey_text

_CACHED_ROWS = 3000


@dataclass(frozen=True, repr=False)
class Overview:
    """What the agent learns of a piece: no ID and no feature."""

    selection: Selection
    id_names: list[str]
    findings: list[Findings]
    left_out: Counter[str]
    notices: tuple[str, ...]
    open_marks: str
    key_hashes: Ring
    label_names: list[str]
    labels: Codes


@dataclass(frozen=True, repr=False)
class Scanned:
    partition: Partition
    cells: Floats  # NaN in a text column, until it is settled
    texts: dict[int, pl.Series]
    readings: dict[int, dict[str, Floats]]
    overview: Overview

    def __sizeof__(self) -> int:
        """A cluster decides by this what to move and what to spill."""
        texts = sum(int(cells.estimated_size()) for cells in self.texts.values())
        return sys.getsizeof(self.partition) + self.cells.nbytes + 2 * texts


def scan(options: Options, piece: Piece) -> Scanned:
    with naming(piece.origin):
        sheet = piece.read(options)
        chosen = select(sheet.header, options)
        places = [*chosen.ids, *([] if chosen.label is None else [chosen.label]), *chosen.features]
        frame = sheet.cells.select(str(place) for place in dict.fromkeys(places)).collect()

        def as_text(place: int) -> pl.Series:
            cells = frame[str(place)]
            if cells.dtype.is_nested() or cells.dtype == pl.Object:
                name = sheet.header[place]
                raise InputError(f"Column {name!r} holds lists or records.", "Use `drop`.")
            return text.as_text(cells) if sheet.typed else text.restore(text.as_text(cells))

        numbers = pl.int_range(len(frame), dtype=pl.UInt32, eager=True) + sheet.first_line
        lines = Lines(piece.origin, sheet.unit, numbers)
        spelled = [as_text(place) for place in chosen.ids]
        _refuse_lost_digits(spelled, lines)
        keys = text.id_keys(spelled, options.exact_ids)
        ids = (
            frame.select(map(str, chosen.ids)) if sheet.typed else pl.DataFrame(_numbered(spelled))
        )
        labels = None if chosen.label is None else as_text(chosen.label).str.strip_chars()

        keep, left_out = _rows_to_keep(frame, keys, labels if options.trained is None else None)
        if not keep.all():
            frame, ids, keys = frame.filter(keep), ids.filter(keep), keys.filter(keep)
            lines = replace(lines, numbers=numbers.filter(keep))
            labels = None if labels is None else labels.filter(keep)

        findings, numeric, texts, readings = [], [], {}, {}
        for i, place in enumerate(chosen.features):
            cells, values, found = frame[str(place)], None, Findings()
            if place in chosen.categorical:
                texts[i] = as_text(place)
            elif cells.dtype in (pl.Date, pl.Datetime):
                values = dates.from_native(cells)
                found.counts["date"] = values.count()
            elif cells.dtype.is_numeric() or cells.dtype in (pl.Null, pl.Time, pl.Duration):
                values = _as_floats(cells)
                found = survey_numbers(values, cells, lines)
            else:
                texts[i] = as_text(place)
                found, readings[i] = survey_text(texts[i], lines)
            findings.append(found)
            numeric.append(pl.repeat(np.nan, len(frame), eager=True) if values is None else values)

        id_names = [sheet.header[place].strip() for place in chosen.ids]
        overview = Overview(
            chosen,
            id_names,
            findings,
            left_out,
            sheet.notices,
            sheet.open_marks,
            keys.hash().to_numpy(),
            *_number_labels(labels, options),
        )
        matrix = _by_rows(numeric, len(frame))
        return Scanned(Partition(ids, keys, lines), matrix, texts, readings, overview)


def _by_rows(columns: Sequence[pl.Series], rows: int) -> Floats:
    """Rows are gathered in a random order later, so each must lie in one place."""
    arrays, matrix = [column.to_numpy() for column in columns], np.empty((rows, len(columns)))
    for start in range(0, rows if arrays else 0, _CACHED_ROWS):
        cut = slice(start, start + _CACHED_ROWS)
        matrix[cut] = np.array([array[cut] for array in arrays]).T
    return matrix


def _numbered(columns: Sequence[pl.Series]) -> dict[str, pl.Series]:
    return {str(i): column for i, column in enumerate(columns)}


def _as_floats(cells: pl.Series) -> pl.Series:
    if cells.dtype == pl.Duration:
        return cells.dt.total_microseconds() / 1e6
    return cells.to_physical() / 1e9 if cells.dtype == pl.Time else cells.cast(pl.Float64)


def _refuse_lost_digits(spelled: list[pl.Series], lines: Lines) -> None:
    for texts in spelled:
        if (lost := text.lost_digits(texts)).any():
            row = lost.arg_true()[0]
            raise InputError(
                f"The ID on {lines.place(row)} is {texts[row]}: a spreadsheet or a float has lost "
                "its digits.",
                "Export the IDs again from their source, as text.",
            )


def _rows_to_keep(
    frame: pl.DataFrame, keys: pl.Series, labels: pl.Series | None
) -> tuple[pl.Series, Counter[str]]:
    keep, left_out = keys.is_not_null(), Counter[str]()
    if not keep.all():
        said = pl.all().cast(pl.String, strict=False).str.strip_chars() != ""
        left_out["ID"] = int(frame.filter(~keep).select(pl.any_horizontal(said))[:, 0].sum())
    if labels is not None:
        names = labels.filter(keep).drop_nulls().unique()
        # NA may be a class, such as North America, but not among numbers.
        real = names.filter(~is_blank(names))
        numeric = len(real) > 1 and not real.cast(pl.Float64, strict=False).has_nulls()
        blank = ["", *(names.filter(is_blank(names)) if numeric else ())]
        unlabelled = keep & labels.is_in(blank).fill_null(True)
        left_out["label"], keep = int(unlabelled.sum()), keep & ~unlabelled
    return keep, left_out


def check_class_count(count: int, options: Options) -> None:
    blank = options.trained is not None  # new rows need no label
    if count > MAX_CLASSES + blank:
        raise InputError(
            f"Column {options.label!r} has over {MAX_CLASSES} different values, so it is not a "
            "class label.",
            "Check `label`, or group its values into classes.",
        )


def _number_labels(labels: pl.Series | None, options: Options) -> tuple[list[str], Codes]:
    if labels is None:
        return [], np.empty(0, np.uint8)
    labels = labels.fill_null("")
    names = labels.unique().sort()
    check_class_count(len(names), options)
    return names.to_list(), labels.cast(pl.Enum(names)).to_physical().to_numpy().astype(np.uint8)
