"""What the user says about a file."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TypedDict

from fedlda.encoding.columns import Column
from fedlda.encoding.model import Model
from fedlda.errors import InputError

_SPELLED_OUT = {"\\t": "\t", "tab": "\t", "space": " ", "^a": "\x01"}

type Names = str | Sequence[str]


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
    classes: tuple[str, ...] = ()  # as the model spells them
    # The options are meant for several files, so a name may belong to another of them.
    shared: bool = False
    # Some number has a comma, so no text may be taken for a number before all of it is seen.
    commas: bool = False

    def __post_init__(self) -> None:
        if self.decimal not in (None, "point", "comma"):
            raise InputError(f"`decimal` is point or comma, not {self.decimal!r}.")
        if self.date_order not in (None, "dmy", "mdy"):
            raise InputError(f"`date_order` is dmy or mdy, not {self.date_order!r}.")
        if self.separator is not None:
            object.__setattr__(self, "separator", _character(self.separator))

    def for_model(self, model: Model) -> Options:
        known = model.classifier
        return replace(
            self,
            ids=self.ids or model.ids,
            label=known.label if known else None,
            classes=tuple(known.classes) if known else (),
            trained=tuple(model.columns),
        )


def fold(name: str) -> str:
    return unicodedata.normalize("NFKC", name).strip().casefold()


def _character(given: str) -> str:
    """A tab or a control character is hard to type, so it may be spelled out."""
    if code := re.fullmatch(r"\\(?:x|u00)([0-9a-fA-F]{2})|\\([0-7]{1,3})", given):
        given = chr(int(code[1], 16) if code[1] else int(code[2], 8))
    given = _SPELLED_OUT.get(given.lower(), given)
    if len(given) != 1 or given in '"\r\n\0':
        raise InputError(f"`separator` is one character, such as ; or \\t or \\x01, not {given!r}.")
    return given
