"""How many folds a party's rows are cut into. Only the envelope of a protected job needs several.

The coordinator sees each fold's scatter, so each must hide its rows among others of the party's.
"""

import numpy as np

from fedlda.jobs.terms import Terms
from fedlda.maths.arrays import Flags

_MOST_FOLDS = 512
_MOST_FOLD_CELLS = 1 << 24


def _rows_per_fold(width: int) -> int:
    return max(32, 4 * width)


def most_folds(terms: Terms, width: int, rows: int) -> int:
    if terms.epsilon is None or not width:
        return 1
    return max(min(rows // _rows_per_fold(width), _MOST_FOLDS, _MOST_FOLD_CELLS // width**2), 1)


def count_folds(terms: Terms, width: int, held: Flags) -> int:
    """K, for a party that holds the marked ones of the job's training rows.

    The coordinator chose their order. So that no order leaves a row alone, there are only so many
    folds that each has at least half its share.
    """
    own = np.flatnonzero(held)
    for folds in range(most_folds(terms, width, len(own)), 1, -1):
        sizes = np.diff(np.searchsorted(own, np.arange(folds + 1) * len(held) // folds))
        if 2 * sizes.min() >= _rows_per_fold(width):
            return folds
    return 1
