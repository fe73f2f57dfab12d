"""Whether the partners know as many of the people who are scored as they did in training.

A partner whose IDs change their form knows nobody, and its part then says nothing of anyone.
"""

from collections.abc import Sequence
from math import log

import msgspec

from fedlda.encoding.model import Model
from fedlda.encoding.profiles import LEAST_VALUES

HINT = (
    "Have a partner's IDs changed their form, or is its file incomplete? To score regardless, pass "
    "`accept_drift`."
)
_CHANCE = 1e-6  # that luck alone gets an honest batch refused
_MOST_EXPECTED = 0.95  # even a partner that knew every borrower may not know every applicant


class Coverage(msgspec.Struct, frozen=True):
    name: str
    rows: int
    known: int
    trained: float  # the share in training; 0 where the model does not say

    @property
    def share(self) -> float:
        return self.known / max(self.rows, 1)

    @property
    def has_collapsed(self) -> bool:
        """To under half, and by more than luck explains, by Chernoff's bound."""
        expected, share = min(self.trained, _MOST_EXPECTED), self.share
        if self.rows < LEAST_VALUES or not share < self.trained / 2:
            return False
        pairs = (share, expected), (1 - share, 1 - expected)
        return self.rows * sum(new * log(new / old) for new, old in pairs if new) > -log(_CHANCE)

    def describe(self) -> str:
        return (
            f"The coverage of {self.name} has collapsed: {self.share:.0%} of these {self.rows:,} "
            f"people are known, against {self.trained:.0%} in training."
        )


def coverage_of(
    model: Model,
    names: Sequence[str],
    rows: int,
    known: Sequence[int],
    trained: Sequence[float] = (),
) -> list[Coverage]:
    """Each partner is `known` for so many rows. Unless unmatched rows are kept, only all can be."""
    if not model.keep_unmatched:
        name = names[0] if len(names) == 1 else "the partners together"
        return [Coverage(name, rows, min(known), model.shared)]
    each = zip(names, known, model.coverage or trained or [0.0] * len(names), strict=True)
    return [Coverage(name, rows, count, share) for name, count, share in each]


def collapses(coverage: Sequence[Coverage]) -> list[str]:
    return [one.describe() for one in coverage if one.has_collapsed]
