"""Labels: which are blank, and which spellings are one class."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from fedlda.encoding.label_types import LabelType
from fedlda.errors import InputError
from fedlda.limits import MAX_CLASSES
from fedlda.maths.arrays import Codes
from fedlda.tables import text
from fedlda.tables.blanks import is_blank
from fedlda.tables.options import Options

_MAX_SPELLINGS = 20 * MAX_CLASSES


@dataclass(frozen=True, repr=False)
class Labels:
    """One piece's labels, as it spells them."""

    spellings: list[str]
    codes: NDArray[np.uint16]


def stored_type(dtype: pl.DataType) -> LabelType:
    if dtype.is_numeric():
        return "integer" if dtype.is_integer() else "float"
    return "boolean" if dtype == pl.Boolean else "text"


def blank_labels(trimmed: pl.Series) -> pl.Series:
    """NA may be a class, such as North America, but not among numbers or true and false."""
    names = trimmed.drop_nulls().unique()
    real = text.truths_as_digits(names.filter(~is_blank(names)).str.to_lowercase())
    numeric = len(real) > 0 and not real.cast(pl.Float64, strict=False).has_nulls()
    blanks = names.filter(is_blank(names, among_names=not numeric))
    return trimmed.is_in(blanks.to_list()).fill_null(True) if len(blanks) else trimmed.is_null()


def number_labels(trimmed: pl.Series, options: Options) -> Labels:
    trimmed = trimmed.fill_null("")
    names = trimmed.unique().sort()
    if len(names) > _MAX_SPELLINGS:
        raise _too_many(options)
    codes = trimmed.cast(pl.Enum(names)).to_physical().to_numpy().astype(np.uint16)
    return Labels(names.to_list(), codes)


def _too_many(options: Options) -> InputError:
    return InputError(
        f"Column {options.label!r} has over {MAX_CLASSES} different values, so it is not a "
        "class label.",
        "Check `label`, or group its values into classes.",
    )


def merge_labels(pieces: Sequence[Labels], options: Options) -> tuple[list[str], Codes, list[str]]:
    """The sorted classes, each row's place among them, and notices."""
    rows = Counter[str]()
    for piece in pieces:
        rows.update(dict(zip(piece.spellings, np.bincount(piece.codes).tolist(), strict=True)))
    groups = _group(rows, options.classes)
    blank = options.trained is not None  # new rows need no label
    if len(groups) > MAX_CLASSES + blank:
        raise _too_many(options)
    classes = sorted(groups)
    values = pl.Series(classes, dtype=pl.String).cast(pl.Float64, strict=False)
    notices = [
        f"The labels {' and '.join(map(repr, spellings))} are one class, {name!r}."
        for name, spellings in groups.items()
        if len(spellings) > 1
    ]
    odd_one_out = values.null_count() == 1 and len(classes) > 2
    notices += [
        f"The label {name!r} is taken as a class. If it means that the class is not known, pass "
        f"`missing` {f'{options.label}={name}'!r}."
        for name, value, could_be_blank in zip(
            classes, values, is_blank(pl.Series(classes, dtype=pl.String)), strict=True
        )
        if options.trained is None and (could_be_blank or (odd_one_out and value is None))
    ]
    if not values.has_nulls():
        classes = [classes[i] for i in np.argsort(values.to_numpy(), kind="stable")]
    places = {spelled: place for place, name in enumerate(classes) for spelled in groups[name]}
    codes = [
        np.array([places[spelled] for spelled in piece.spellings], np.uint8)[piece.codes]
        for piece in pieces
    ]
    return classes, np.concatenate([np.empty(0, np.uint8), *codes]), notices


def _group(rows: Counter[str], trained: Sequence[str]) -> dict[str, list[str]]:
    """Each class's spellings. It is named as in training, or else by its shortest, commonest."""
    names = [*rows, *trained]
    plain = pl.Series(names, dtype=pl.String).str.normalize("NFKC")
    keys = text.canonical(plain.str.replace(r"(\w) ?[.。]$", "${1}"))
    if text.are_truths(keys):
        keys = text.truths_as_digits(keys)
    key_of = dict(zip(names, keys, strict=True))
    named = {key_of[name]: name for name in trained}
    groups: dict[str, list[str]] = {}
    for spelled in sorted(rows, key=lambda name: (len(name.encode()), -rows[name], name)):
        name = spelled if spelled in trained else named.setdefault(key_of[spelled], spelled)
        groups.setdefault(name, []).append(spelled)
    return groups
