"""The columns in which one row is unlike the rows of training, so that its score is a guess.

Drift needs a batch to judge. This judges each row by itself, and refuses none.
"""

from collections.abc import Sequence
from itertools import compress

import numpy as np

from fedlda.encoding.columns import Column
from fedlda.encoding.features import Feature
from fedlda.encoding.model import Model
from fedlda.encoding.profiles import Profile
from fedlda.maths.arrays import Flags, Floats, Indices
from fedlda.maths.cells import chunks

_OFTEN_BLANK = 0.01  # of the training rows: from there on, a blank is an ordinary value


class Unusual:
    """Of the columns that the model weighs. `cells` are as the Encoder takes them."""

    def __init__(self, columns: Sequence[Column], model: Model) -> None:
        features: dict[str, list[Feature]] = {}
        for feature in model.features:
            features.setdefault(feature.column, []).append(feature)
        profiles = {profile.column: profile for profile in model.profiles}
        places = [place for place, column in enumerate(columns) if column.name in features]
        used = [columns[place] for place in places]
        self._places, self._names = np.array(places, np.intp), [column.name for column in used]

        ranges = [_range(it, features[it.name], profiles.get(it.name)) for it in used]
        self._low, self._high = np.array(ranges).reshape(len(used), 2).T.copy()
        often = {name for name, it in profiles.items() if it.shares[-1] >= _OFTEN_BLANK}
        # Among categories, NaN is one that training never saw, and a blank has a code of its own.
        self._may_be_nan = np.array([it.name in often and not it.categories for it in used], bool)
        self._blank_codes = np.array([_code(it, "") for it in used])
        self._rare_codes = np.where([it.name in often for it in used], np.nan, self._blank_codes)
        # Such as those of the initiator's rows that no partner shared.
        self._unweighed = [
            (place, codes)
            for place, column in enumerate(used)
            if (codes := _unweighed(column, features[column.name]))
        ]

    def __call__(self, cells: Floats, rows: Indices) -> list[str | None]:
        """For each row, the names of those columns as one text; None if there are none."""
        found: list[str | None] = [None] * len(rows)
        texts: dict[bytes, str] = {}
        for chunk, few_rows in chunks(rows):
            flags = self._flags(cells.take(few_rows, axis=0).take(self._places, axis=1))
            for row in np.flatnonzero(flags.any(axis=1)).tolist():
                pattern = flags[row].tobytes()
                if pattern not in texts:
                    texts[pattern] = ", ".join(compress(self._names, pattern))
                found[chunk.start + row] = texts[pattern]
        return found

    def _flags(self, block: Floats) -> Flags:
        nan = np.isnan(block)
        flags: Flags = (block < self._low) | (block > self._high) | (block == self._rare_codes)
        flags |= nan & ~self._may_be_nan
        for place, codes in self._unweighed:
            flags[:, place] |= np.isin(block[:, place], codes)
        # However ordinary each blank is, a row of nothing else says nothing of its person.
        flags |= (nan | (block == self._blank_codes)).all(axis=1, keepdims=True)
        return flags


def _range(column: Column, features: list[Feature], profile: Profile | None) -> tuple[float, float]:
    """Past these ends, a value is far outside training."""
    if profile and profile.scale and column.kind == "date":
        return profile.scale.limits
    if profile and profile.scale:
        (least, most), (low, high) = profile.scale.limits, profile.scale.usual
        return max(least, 2 * low - high), min(most, 2 * high - low)
    straight = features[0]
    if not profile or column.kind == "category" or straight.span or straight.marks_blanks:
        return -np.inf, np.inf
    # Too few values differ to show a range. No one of n values lies √n deviations from their mean.
    reach = straight.scale * profile.rows**0.5
    return straight.mean - reach, straight.mean + reach


def _code(column: Column, category: str) -> float:
    return column.categories.index(category) if category in column.categories else np.nan


def _unweighed(column: Column, features: list[Feature]) -> list[int]:
    weighed = {category for feature in features for category in feature.categories}
    return [code for code, category in enumerate(column.categories) if category not in weighed]
