"""The initiator's choice of the rows to keep out of training. It never reads a label."""

import numpy as np

from fedlda.crypto.keys import commit
from fedlda.maths.arrays import Flags, Floats, Ring

# Public, so that every job holds out the same people, and two models can be compared fairly.
LOTTERY_KEY = commit("hold-out lottery")


def choose(fraction: float, usable: Flags, lots: Ring, recency: Floats | None) -> Flags:
    """The latest rows, or without `recency` any. All of one person's rows have the same lot."""
    rows = np.flatnonzero(usable)
    rows = rows[np.argsort(lots[rows], kind="stable")]
    if recency is not None:
        rows = rows[np.argsort(-np.nan_to_num(recency[rows], nan=-np.inf), kind="stable")]
    cut = round(fraction * len(rows))
    while 0 < cut < len(rows) and lots[rows[cut - 1]] == lots[rows[cut]]:
        cut -= 1  # never more than the fraction, which is all that the participants agreed to
    held_out = np.zeros(len(usable), bool)
    held_out[rows[:cut]] = True
    return held_out
