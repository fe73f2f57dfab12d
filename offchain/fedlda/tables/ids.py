"""IDs: the key that each is matched by, and damage that one party's file shows by itself."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import polars as pl

from fedlda.errors import InputError, counted
from fedlda.tables.blanks import BLANKS, is_blank
from fedlda.tables.sheet import Lines
from fedlda.tables.text import all_digits, canonical

_EXPONENT = r"^\d([.,]\d+)?[eE]\+\d+$"
_TEXT_MARK = r"^['`](.+?)'?$"  # exports put one in front, so that a spreadsheet keeps the digits
_PLAIN = re.compile(r"[0-9]+|(?![0-9]+\.0*$)[0-9A-Za-z][0-9A-Za-z@._/-]*")
_PHONE = r"^[+(]?[0-9][0-9 ().-]{6,18}[0-9]$"
_KEPT_DIGITS = 15  # by a spreadsheet
_PHONE_DIGITS = range(9, 13)
_EXPORT_AGAIN = "Export the IDs again from their source, as text."


def id_keys(columns: list[pl.Series], exact: bool) -> pl.Series:
    """Null where any part is blank. A composite's parts carry their lengths, so cannot merge."""
    parts = []
    for texts in columns:
        if all_digits(texts) and not texts.str.starts_with("0").any():
            parts.append(texts)
            continue
        trimmed = texts.str.strip_chars()
        blank = is_blank(trimmed, among_names=exact)
        key = texts if exact else canonical(trimmed.str.replace(_TEXT_MARK, "${1}"))
        parts.append(key.set(blank, None) if blank.any() else key)
    if len(parts) == 1:
        return parts[0]
    framed = [pl.format("{}:{}", pl.lit(part).str.len_bytes(), pl.lit(part)) for part in parts]
    return pl.select(pl.concat_str(framed))[:, 0]


def plain_key(parts: Sequence[str], exact: bool) -> str | None:
    """What `id_keys` gives for one ID of the usual sort, without a column's cost. Else None."""
    if any(part in BLANKS or not _PLAIN.fullmatch(part) for part in parts):
        return None
    if not exact:
        parts = [str(it.lstrip("0") or 0) if it.isdigit() else it.lower() for it in parts]
    return parts[0] if len(parts) == 1 else "".join(f"{len(part)}:{part}" for part in parts)


def lost_digits(texts: pl.Series) -> pl.Series:
    return texts.str.strip_chars().str.contains(_EXPONENT)


def refuse_exponents(texts: pl.Series, lines: Lines) -> None:
    if texts.str.contains("+", literal=True).any() and (lost := lost_digits(texts)).any():
        row = lost.arg_true()[0]
        raise InputError(
            f"The ID on {lines.place(row)} is {texts[row]}: a spreadsheet or a float has lost "
            "its digits.",
            _EXPORT_AGAIN,
        )


@dataclass
class IdForms:
    """One ID column's cells counted by shape, and where each is first seen. Pieces' add up."""

    lengths: Counter[int] = field(default_factory=Counter)  # of those that are all digits
    counts: Counter[str] = field(default_factory=Counter)
    firsts: dict[str, str] = field(default_factory=dict)

    def __add__(self, later: IdForms) -> IdForms:
        lengths, counts = self.lengths + later.lengths, self.counts + later.counts
        return IdForms(lengths, counts, later.firsts | self.firsts)

    def note(self, shape: str, flags: pl.Series, lines: Lines) -> None:
        if flags.any():
            self.counts[shape] = int(flags.sum())
            self.firsts[shape] = lines.place(flags.arg_true()[0])

    def describe(self, shape: str) -> str:
        return f"{self.counts[shape]:,} {shape} (first on {self.firsts[shape]})"


_ZEROED, _MARKED = "end in zeros", "start with an apostrophe"
_PREFIXED, _SPACED = "start with +", "have spaces or hyphens"


def forms_of(texts: pl.Series, lines: Lines, integers: bool) -> IdForms:
    seen = IdForms(counts=Counter(all=len(texts)))
    lengths = texts.str.len_bytes()
    if not integers and not all_digits(texts):
        texts = texts.str.strip_chars()
        seen.note(_MARKED, texts.str.contains("^['`]"), lines)
        texts = texts.str.strip_chars_start("'`")
        digits, phones = texts.str.contains("^[0-9]+$"), texts.str.contains(_PHONE)
        prefixed = texts.str.starts_with("+")
        seen.note(_PREFIXED, phones & prefixed, lines)
        seen.note(_SPACED, phones & ~prefixed & texts.str.contains("[ (-]"), lines)
        lengths = texts.str.len_bytes().set(~digits, None)
    if lengths.min() != lengths.max():
        seen.lengths.update(dict(lengths.drop_nulls().value_counts().iter_rows()))
    elif lengths.count():
        seen.lengths[lengths.drop_nulls()[0]] = lengths.count()
    if max(seen.lengths, default=0) > _KEPT_DIGITS:
        seen.note(_ZEROED, texts.str.contains(rf"^[0-9]{{{_KEPT_DIGITS}}}0+$"), lines)
    return seen


def judge_ids(name: str, pieces: Sequence[IdForms], exact: bool, may_refuse: bool) -> list[str]:
    """Notices of IDs that will not match another party's. They give lines, and never an ID."""
    seen, notices = sum(pieces, IdForms()), []
    long = {length: count for length, count in seen.lengths.items() if length > _KEPT_DIGITS}
    by_chance = sum(count / 10 ** min(length - _KEPT_DIGITS, 9) for length, count in long.items())
    if seen.counts[_ZEROED] > 3 * by_chance + 4:
        cause = (
            f"IDs in column {name!r} seem to have lost digits: {seen.describe(_ZEROED)} after "
            f"their first {_KEPT_DIGITS} digits, which are all that a spreadsheet keeps."
        )
        if may_refuse and 2 * seen.counts[_ZEROED] > sum(long.values()):
            hint = f"{_EXPORT_AGAIN} If they do end so, name the column in `categorical`."
            raise InputError(cause, hint)
        notices.append(cause)
    if exact and seen.counts[_MARKED]:
        notices.append(f"Of the IDs, {seen.describe(_MARKED)}, which `exact_ids` keeps.")
    if len(forms := _phone_forms(seen)) > 1:
        notices.append(
            f"IDs in column {name!r} come in {counted(len(forms), 'shape')}, as phone numbers do: "
            f"{'; '.join(forms)}. An ID matches only where the other parties write it the same way."
        )
    return notices


def _phone_forms(seen: IdForms) -> list[str]:
    forms = [seen.describe(shape) for shape in (_PREFIXED, _SPACED) if seen.counts[shape]]
    digits = seen.lengths.total()
    if 2 * (digits + seen.counts[_PREFIXED] + seen.counts[_SPACED]) < seen.counts["all"]:
        return []
    short, long = min(seen.lengths, default=0), max(seen.lengths, default=0)
    # A country code adds two to four digits, and leaves a gap among the lengths.
    if short in _PHONE_DIGITS and 2 <= long - short <= 4 and len(seen.lengths) <= long - short:
        return [*forms, *(f"{n:,} have {k} digits" for k, n in sorted(seen.lengths.items()))]
    return [*forms, f"{digits:,} are plain digits"] if digits else forms
