"""The initiator's choice of the rows to keep out of training. It never reads a label."""

import numpy as np

from fedlda.crypto.keys import commit
from fedlda.maths.arrays import Flags, Floats, Ring

# Public, so that every job holds out the same people, and two models can be compared fairly.
LOTTERY_KEY = commit("hold-out lottery")


def choose(fraction: float, usable: Flags, lots: Ring, recency: Floats | None) -> Flags:
    """The latest rows, or without `recency` any. `lots` are the IDs' tags under `LOTTERY_KEY`."""
    rows = np.flatnonzero(usable)
    order = np.argsort(lots[rows, 0], kind="stable")
    if recency is not None:
        latest_first = -np.nan_to_num(recency[rows[order]], nan=-np.inf)
        order = order[np.argsort(latest_first, kind="stable")]
    held_out = np.zeros(len(usable), bool)
    held_out[rows[order[: round(fraction * len(rows))]]] = True
    return held_out
