"""What the user says about a file, and which of its columns that selects."""

import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from typing import TypeAlias, TypedDict

from fedlda.encoding.columns import Column
from fedlda.encoding.model import Model
from fedlda.errors import InputError
from fedlda.limits import MAX_PARTY_WIDTH

_PANDAS_INDEX = ("Unnamed: ", "__index_level_")

Names: TypeAlias = str | Sequence[str]


class FileOptions(TypedDict, total=False):
    """The keywords for any file."""

    encoding: Names
    separator: Names
    sheet: Names
    decimal: Names
    date_order: Names
    missing: str | float | Sequence[str | float]


class ColumnOptions(FileOptions, total=False):
    """The keywords for a training file."""

    columns: Names
    drop: Names
    categorical: Names
    curves: bool


@dataclass(frozen=True)
class Options:
    ids: tuple[str, ...]
    label: str | None = None
    exact_ids: bool = False
    columns: tuple[str, ...] = ()
    drop: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()
    curves: bool = False
    missing: tuple[str, ...] = ()  # each is VALUE or COLUMN=VALUE
    encoding: str | None = None
    separator: str | None = None
    sheet: str | None = None
    decimal: str | None = None
    date_order: str | None = None
    # New rows for a model: its columns, read as in training. The label may then be absent.
    trained: tuple[Column, ...] | None = None
    # The options are meant for several files, so a name may belong to another of them.
    shared: bool = False

    def __post_init__(self) -> None:
        if self.decimal not in (None, "point", "comma"):
            raise InputError(f"`decimal` is point or comma, not {self.decimal!r}.")
        if self.date_order not in (None, "dmy", "mdy"):
            raise InputError(f"`date_order` is dmy or mdy, not {self.date_order!r}.")

    def for_model(self, model: Model) -> "Options":
        label = model.classifier.label if model.classifier else None
        return replace(self, ids=self.ids or model.ids, label=label, trained=tuple(model.columns))


@dataclass(frozen=True)
class Selection:
    """Places in the header."""

    ids: list[int]
    label: int | None
    features: dict[int, str]
    categorical: set[int]
    unnamed: list[int]
    named: dict[str, bool]  # each name in `columns`, `drop` or `categorical`: is it here?


def fold(name: str) -> str:
    return unicodedata.normalize("NFKC", name).strip().casefold()


def find(header: Sequence[str], name: str) -> int | None:
    """An exact match wins. Otherwise case and outer spaces do not count."""
    places = [i for i, title in enumerate(header) if title.strip() == name.strip()]
    places = places or [i for i, title in enumerate(header) if fold(title) == fold(name)]
    if len(places) > 1:
        raise InputError(f"{len(places)} columns are named {name!r}.", "Rename all but one.")
    return places[0] if places else None


def no_column(header: Sequence[str], name: str, role: str) -> InputError:
    near = get_close_matches(fold(name), [fold(title) for title in header], 1)
    listed = ", ".join(repr(title[:40]) for title in header[:12]) + ", ..." * (len(header) > 12)
    guess = f"Did you mean {near[0]!r}? " if near else ""
    return InputError(f"There is no column {name!r} ({role}).", f"{guess}The columns are {listed}.")


def select(header: Sequence[str], options: Options) -> Selection:
    def required(name: str, role: str) -> int:
        if (place := find(header, name)) is None:
            raise no_column(header, name, role)
        return place

    def listed(names: Sequence[str], role: str) -> set[int]:
        places = set()
        for entry in names:
            for name in [entry] if find(header, entry) is not None else entry.split(","):
                named[name] = find(header, name) is not None
                if named[name] or not options.shared:
                    places.add(required(name, role))
        return places

    named: dict[str, bool] = {}
    ids = [required(name, "`id`") for name in options.ids]
    if len(set(ids)) != len(ids) or not ids:
        raise InputError("`id` must name one or more different columns.")
    if options.trained is not None:
        features = {required(c.name, "the model uses it"): c.name for c in options.trained}
        texts = {
            at for at, c in zip(features, options.trained, strict=True) if c.kind == "category"
        }
        label = find(header, options.label) if options.label else None
        return Selection(ids, label, features, texts, [], named)

    label = None if options.label is None else required(options.label, "`label`")
    if label in ids:
        raise InputError("`id` and `label` name the same column.")
    chosen = listed(options.columns, "`columns`") if options.columns else set(range(len(header)))
    chosen -= listed(options.drop, "`drop`") | {*ids, label}
    names = {place: header[place].strip() for place in sorted(chosen)}
    unnamed = [at for at, name in names.items() if not name or name.startswith(_PANDAS_INDEX)]
    features = {place: name for place, name in names.items() if place not in unnamed}
    if len(features) > MAX_PARTY_WIDTH:
        raise InputError(
            f"It has {len(features):,} columns; the limit is {MAX_PARTY_WIDTH:,}.",
            "Choose some with `columns`.",
        )
    for name, times in Counter(features.values()).items():
        if times > 1:
            required(name, "")
    categorical = listed(options.categorical, "`categorical`")
    return Selection(ids, label, features, categorical, unnamed, named)
