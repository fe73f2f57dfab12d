"""Which columns of a header the options select."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches

from fedlda.encoding.columns import Column
from fedlda.errors import InputError
from fedlda.limits import MAX_PARTY_WIDTH
from fedlda.tables.options import Options, fold

_PANDAS_INDEX = ("Unnamed: ", "__index_level_")
_TITLES_SHOWN = 12


@dataclass
class Selection:
    """Places in the header."""

    ids: list[int]
    label: int | None = None
    features: dict[int, str] = field(default_factory=dict)
    categorical: set[int] = field(default_factory=set)
    coded: set[int] = field(default_factory=set)  # categorical by their type, so not amounts
    unnamed: list[int] = field(default_factory=list)
    missing: dict[int, tuple[str, ...]] = field(default_factory=dict)
    named: dict[str, bool] = field(default_factory=dict)  # each name in an option: is it here?

    @property
    def places(self) -> list[int]:
        label = [] if self.label is None else [self.label]
        return list(dict.fromkeys([*self.ids, *label, *self.features]))


class _Header:
    def __init__(self, titles: Sequence[str]) -> None:
        self.titles = titles
        self._folded = defaultdict[str, list[int]](list)
        for place, title in enumerate(titles):
            self._folded[fold(title)].append(place)

    def find(self, name: str) -> int | None:
        """An exact match wins. Otherwise case and outer spaces do not count."""
        alike = self._folded[fold(name)]
        places = [place for place in alike if self.titles[place].strip() == name.strip()] or alike
        if len(places) > 1 and name.strip():
            raise InputError(f"{len(places)} columns are named {name!r}.", "Rename all but one.")
        return places[0] if places else None

    def require(self, name: str, role: str) -> int:
        if (place := self.find(name)) is None:
            raise InputError(f"There is no column {name!r} ({role}).", self.advice(name, role))
        return place

    def advice(self, name: str, role: str = "") -> str:
        titles, hints = self.titles, []
        if role == "`id`" and 2 * sum(map(_is_number, titles)) >= len(titles):
            hints.append("The first line looks like a row: was the header left out of the export?")
        if near := get_close_matches(fold(name), [fold(title)[:200] for title in titles], 1):
            hints.append(f"Did you mean {near[0]!r}?")
        listed = ", ".join(repr(title[:40]) for title in titles[:_TITLES_SHOWN])
        hints.append(f"The columns are {listed}{', ...' if titles[_TITLES_SHOWN:] else '.'}")
        if role == "`id`" and len(titles) == 1:
            hints.append("If those are several, name what stands between them with `separator`.")
        elif role == "`id`" and (unnamed := [title for title in titles if _is_unnamed(title)]):
            hints.append(f"If the column with no name holds the IDs, pass `id` {unnamed[0]!r}.")
        return " ".join(hints)


def _is_number(title: str) -> bool:
    return bool(re.fullmatch(r"\s*[+-]?\d[\d.,/: -]*", title))


def _is_unnamed(title: str) -> bool:
    return not title.strip() or title.startswith(_PANDAS_INDEX)


def select(titles: Sequence[str], options: Options) -> Selection:
    header = _Header(titles)
    chosen = Selection([header.require(name, "`id`") for name in options.ids])
    if len(set(chosen.ids)) != len(chosen.ids) or not chosen.ids:
        raise InputError("`id` must name one or more different columns.")
    if options.trained is None:
        _select_for_training(chosen, header, options)
    else:
        _select_trained(chosen, header, options.trained)
        chosen.label = header.find(options.label) if options.label else None
    _add_missing(chosen, header, options)
    return chosen


def _select_trained(chosen: Selection, header: _Header, trained: Sequence[Column]) -> None:
    absent = []
    for column in trained:
        if (place := header.find(column.name)) is None or place in chosen.features:
            absent.append(column.name)
            continue
        chosen.features[place] = column.name
        chosen.missing[place] = column.notation.missing
        if column.kind == "category":
            chosen.categorical.add(place)
    if absent:
        raise InputError(
            f"There is no column {', nor '.join(map(repr, absent))}, which the model uses.",
            header.advice(absent[0]),
        )


def _select_for_training(chosen: Selection, header: _Header, options: Options) -> None:
    def listed(entries: Sequence[str], role: str) -> set[int]:
        places = set()
        for entry in entries:
            for name in [entry] if header.find(entry) is not None else entry.split(","):
                chosen.named[name] = header.find(name) is not None
                if chosen.named[name] or not options.shared:
                    places.add(header.require(name, role))
        return places

    if options.label is not None:
        chosen.label = header.require(options.label, "`label`")
    if chosen.label in chosen.ids:
        raise InputError("`id` and `label` name the same column.")
    places = set(range(len(header.titles)))
    if options.columns:
        places = listed(options.columns, "`columns`")
    for place in sorted(places - listed(options.drop, "`drop`") - {*chosen.ids, chosen.label}):
        if _is_unnamed(header.titles[place]):
            chosen.unnamed.append(place)
        else:
            chosen.features[place] = header.titles[place].strip()
    if len(chosen.features) > MAX_PARTY_WIDTH:
        raise InputError(
            f"It has {len(chosen.features):,} columns; the limit is {MAX_PARTY_WIDTH:,}.",
            "Choose some with `columns`.",
        )
    for name, times in Counter(chosen.features.values()).items():
        if times > 1:
            raise InputError(f"{times} columns are named {name!r}.", "Rename all but one.")
    chosen.categorical = listed(options.categorical, "`categorical`")


def _add_missing(chosen: Selection, header: _Header, options: Options) -> None:
    for entry in options.missing:
        # A column's name may hold = too.
        splits = [(entry[: it.start()], entry[it.end() :]) for it in re.finditer("(?<=.)=", entry)]
        if splits:
            name, value = next((s for s in splits if header.find(s[0]) is not None), splits[0])
            chosen.named[name] = header.find(name) is not None
            here = chosen.named[name] or not options.shared
            places = [header.require(name, "`missing`")] if here else []
        else:
            # The code 9999 among amounts says nothing of customer 9999.
            value = entry
            places = [at for at in chosen.places if at not in chosen.ids or not value.isdecimal()]
        for place in places:
            chosen.missing[place] = tuple(dict.fromkeys([*chosen.missing.get(place, ()), value]))
