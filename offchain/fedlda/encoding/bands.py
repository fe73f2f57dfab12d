"""A participant's part in a few whole steps, and how many such parts its columns can hide behind.

The initiator chooses the labels, and so the weights. Exact parts would give it a partner's table.
"""

from collections.abc import Sequence
from math import log2
from typing import Annotated

import msgspec
import numpy as np
from msgspec import Meta
from numpy.typing import NDArray

from fedlda.encoding.features import PROFILE_ROWS, Tally, counts_in, present_in
from fedlda.encoding.profiles import varies_widely
from fedlda.encoding.sampling import sorted_values
from fedlda.maths.arrays import Flags, Floats

FINEST = 2.0**-28
WIDEST = 12  # steps from the mean, either way
PER_DEVIATION = 3
_BITS = 4.6  # that one band can hold

type Steps = NDArray[np.int8]
_Figure = Annotated[float, Meta(gt=-1e30, lt=1e30)]


class Bands(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """One participant's, with a figure for each component."""

    steps: tuple[Annotated[float, Meta(ge=FINEST, lt=1e30)], ...]
    means: tuple[_Figure, ...]
    unknown: tuple[_Figure, ...]  # its part for a person whom it does not hold

    def __post_init__(self) -> None:
        if not len(self.steps) == len(self.means) == len(self.unknown):
            raise ValueError("the bands' figures do not fit each other")

    @classmethod
    def of(cls, trained: Floats, unknown: Floats) -> Bands:
        """From its part of the training rows that it held."""
        steps = np.maximum(trained.std(axis=0) / PER_DEVIATION, FINEST)
        return cls(*(tuple(it.tolist()) for it in (steps, trained.mean(axis=0), unknown)))

    def cut(self, part: Floats) -> Steps:
        return np.rint((part - self.means) / self.steps).clip(-WIDEST, WIDEST).astype(np.int8)

    def part(self, steps: Steps, held: Flags | bool = True) -> Floats:
        """What the initiator makes of them."""
        banded = steps * np.array(self.steps) + self.means
        return np.where(np.reshape(held, (-1, 1)), banded, self.unknown)


def in_range(steps: Steps) -> Flags:
    """For each row."""
    by_component = steps.T.copy()  # NumPy reduces short rows slowly
    return np.asarray(((by_component >= -WIDEST) & (by_component <= WIDEST)).all(axis=0))


def depth_of(places: Sequence[int], tallies: Sequence[Tally], rows: int, rank: int) -> float:
    """How many bands' worth these columns hold. At most `rank` of them are independent."""
    held = [min(1, log2(_values(place, tallies, rows)) / _BITS) for place in places]
    wide = [
        it for it, place in zip(held, places, strict=True) if varies_widely(place, tallies, rows)
    ]
    return sum(sorted(wide, reverse=True)[:rank])


def _values(place: int, tallies: Sequence[Tally], rows: int) -> int:
    samples = [piece.sample for piece in tallies]
    values = counts_in(tallies, place) or np.unique(sorted_values(samples, place, PROFILE_ROWS))
    return max(len(values) + (present_in(tallies, place) < rows), 1)


def budget_of(depth: float) -> int:
    """How many components' bands one initiator may have."""
    return max(int(depth / 2), int(depth >= 1))
