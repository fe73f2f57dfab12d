"""What a column of a table is, once it has been read."""

from dataclasses import dataclass
from typing import Literal

import msgspec

Kind = Literal["number", "date", "category"]


class Notation(msgspec.Struct, frozen=True, omit_defaults=True):
    """How a column was written in training. New rows may be too few to show it."""

    reading: Literal["comma", "dmy", "mdy"] | None = None
    currency: str | None = None
    unit: str | None = None  # that follows each number, such as kg
    missing: tuple[str, ...] = ()  # the values that the user declared blank
    percent: bool = False
    # New rows are held to this record. Before format 3 it was incomplete, and only a last resort.
    binding: bool = False


@dataclass(frozen=True)
class Column:
    name: str
    kind: Kind
    categories: tuple[str, ...] = ()
    notation: Notation = Notation()
