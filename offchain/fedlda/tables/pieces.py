"""Reading one piece of a table: its rows, its IDs, its labels, and a survey of its columns."""

import sys
from collections import Counter
from dataclasses import dataclass

import polars as pl

from fedlda.encoding.label_types import LabelType
from fedlda.errors import InputError, counted
from fedlda.maths.arrays import Ring
from fedlda.tables import ids, text
from fedlda.tables.blanks import without_missing
from fedlda.tables.labels import Labels, blank_labels, number_labels, stored_type
from fedlda.tables.non_rows import non_rows
from fedlda.tables.numbers import read_plain
from fedlda.tables.options import Options
from fedlda.tables.partition import Partition
from fedlda.tables.selection import Selection, select
from fedlda.tables.sheet import Lines, Sheet
from fedlda.tables.sources import Piece, naming
from fedlda.tables.survey import Findings, Surveyed, survey


@dataclass(frozen=True, repr=False)
class Overview:
    """What the agent learns of a piece: no ID and no row."""

    origin: str
    selection: Selection
    typed: bool
    plain_numbers: bool
    open_marks: str
    id_names: list[str]
    id_types: list[pl.DataType]
    id_forms: list[ids.IdForms]
    key_hashes: Ring
    labels: Labels | None
    label_type: LabelType | None  # as stored, in a file that has types
    findings: list[Findings]
    blank: Counter[str]  # the rows left out for a blank ID or label
    notices: list[str]


@dataclass(frozen=True, repr=False)
class Contents:
    partition: Partition
    surveyed: Surveyed
    overview: Overview

    def __sizeof__(self) -> int:
        """A cluster decides by this what to move and what to spill."""
        return sys.getsizeof(self.partition) + sys.getsizeof(self.surveyed)


def read_piece(options: Options, piece: Piece) -> Contents:
    with naming(piece.origin):
        sheet = piece.read(options)
        chosen = select(sheet.header, options)
        frame = sheet.cells.select(map(str, chosen.places)).collect()
        chosen.coded = {int(it.name) for it in frame if it.dtype in (pl.Categorical, pl.Enum)}
        lines = Lines(piece.origin, sheet.unit, sheet.line_numbers(len(frame)))
        frame, lines, notices = _without_non_rows(frame, lines, sheet, chosen)

        def as_text(place: int) -> pl.Series:
            texts = _text_of(frame[str(place)], sheet)
            return without_missing(texts, chosen.missing.get(place, ()))

        spelled = pl.DataFrame(map(as_text, chosen.ids))
        for texts in spelled:
            ids.refuse_exponents(texts, lines)
        keys = ids.id_keys(spelled.get_columns(), options.exact_ids)
        keep, blank = keys.is_not_null(), Counter[str]()
        if not keep.all():
            said = pl.selectors.string().str.strip_chars() != ""
            others = (~pl.selectors.string()).is_not_null()
            blank["ID"] = frame.filter(~keep).select(pl.any_horizontal(said, others).sum()).item()
        labels, label_type = None, None
        if chosen.label is not None:
            label_type = stored_type(frame[str(chosen.label)].dtype) if sheet.typed else None
            labels = as_text(chosen.label).str.strip_chars()
            unlabelled = blank_labels(labels if keep.all() else labels.set(~keep, None))
            if options.trained is None:
                blank["label"], keep = int((keep & unlabelled).sum()), keep & ~unlabelled
            labels = labels.set(unlabelled, None).filter(keep)
        if not keep.all():
            frame, spelled, keys = frame.filter(keep), spelled.filter(keep), keys.filter(keep)
            lines = lines.filter(keep)

        own = frame.select(map(str, chosen.ids))
        as_typed = sheet.typed and not any(kind in (pl.Binary, pl.Duration) for kind in own.dtypes)
        partition = Partition(own if as_typed else spelled, keys, lines)
        surveyed, findings = survey(_features(frame, sheet, chosen), chosen, lines)
        overview = Overview(
            piece.origin,
            chosen,
            sheet.typed,
            sheet.plain_numbers,
            sheet.open_marks,
            [sheet.header[place].strip() for place in chosen.ids],
            partition.ids.dtypes,
            [ids.forms_of(it, lines, own[it.name].dtype.is_integer()) for it in spelled],
            keys.hash().to_numpy(),
            None if labels is None else number_labels(labels, options),
            label_type,
            findings,
            blank,
            [*sheet.notices, *notices, *_unnamed(chosen)],
        )
        return Contents(partition, surveyed, overview)


def _text_of(cells: pl.Series, sheet: Sheet) -> pl.Series:
    name = sheet.header[int(cells.name)]
    if cells.dtype.is_nested() or cells.dtype == pl.Object:
        raise InputError(f"Column {name!r} holds lists or records.", "Use `drop`.")
    if text.has_impossible_date(cells):
        raise InputError(f"Column {name!r} holds a date outside the years 1 to 9999.")
    return text.as_text(cells) if sheet.typed else text.restore(text.as_text(cells))


def _without_non_rows(
    frame: pl.DataFrame, lines: Lines, sheet: Sheet, chosen: Selection
) -> tuple[pl.DataFrame, Lines, list[str]]:
    if sheet.typed and frame.dtypes[0] not in (pl.String, pl.Categorical):
        return frame, lines, []
    titles = [sheet.header[place] for place in chosen.places]
    if not (found := non_rows(frame, titles, _text_of(frame[:, 0], sheet))):
        return frame, lines, []
    notices = [
        f"Left out: {counted(len(rows), kind)}, {'first ' if rows[1:] else ''}on "
        f"{lines.place(rows[0])}."
        for kind, rows in found.items()
    ]
    keep = pl.repeat(True, len(frame), eager=True)
    keep.scatter(sorted({row for rows in found.values() for row in rows}), False)
    return frame.filter(keep), lines.filter(keep), notices


def _features(frame: pl.DataFrame, sheet: Sheet, chosen: Selection) -> list[pl.Series]:
    """Each as numbers, dates, times or text."""
    amounts = [str(place) for place in chosen.features if place not in chosen.categorical]
    if sheet.plain_numbers:
        frame = frame.with_columns(read_plain(frame.select(amounts)))
    columns = []
    for place in chosen.features:
        cells = frame[str(place)]
        is_amount = cells.dtype.is_numeric() or cells.dtype.is_temporal()
        if place in chosen.categorical or not is_amount:
            cells = without_missing(_text_of(cells, sheet), chosen.missing.get(place, ()))
        columns.append(cells)
    return columns


def _unnamed(chosen: Selection) -> list[str]:
    if not chosen.unnamed:
        return []
    first, more = chosen.unnamed[0] + 1, len(chosen.unnamed) - 1
    if more:
        return [f"Column {first} and {more:,} more have no name, and are left out."]
    return [f"Column {first} has no name, and is left out."]
