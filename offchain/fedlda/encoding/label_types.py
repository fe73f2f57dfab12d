"""Classes go by their names, which are text. This gives them back the type that labels had."""

import re
from collections.abc import Sequence
from typing import Literal

type LabelType = Literal["text", "integer", "float", "boolean"]

_SPELLINGS: dict[LabelType, str] = {
    "boolean": r"(?i:true|false)",
    "integer": r"0|-?[1-9][0-9]{0,17}",  # 007 is a code, and 19 digits may not fit 64 bits
    "float": r"-?(0|[1-9][0-9]{0,14})(\.[0-9]+)?(e-[0-9]+)?",
}


def spells(classes: Sequence[str], label_type: LabelType) -> bool:
    pattern = _SPELLINGS.get(label_type)
    return pattern is None or all(re.fullmatch(pattern, name) for name in classes)


def label_type_of(classes: Sequence[str], stored: LabelType | None = None) -> LabelType:
    """`stored` is the column's type, if its file has types. Otherwise the names show it."""
    candidates = [stored] if stored else list(_SPELLINGS)
    return next((one for one in candidates if spells(classes, one)), "text")


def typed(classes: Sequence[str], label_type: LabelType) -> list[str | int | float | bool]:
    if label_type == "boolean":
        return [name.lower() == "true" for name in classes]
    return list(map({"text": str, "integer": int, "float": float}[label_type], classes))
