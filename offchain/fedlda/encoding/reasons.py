"""The columns that moved each row most, away from the average row of training.

A column's push is the sum over its features, so a curve's pieces, its blanks and a text column's
categories count as one. The pushes of all parties' columns add up to the row's whole move.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from fedlda.encoding.columns import Column
from fedlda.encoding.encoder import Encoder
from fedlda.encoding.features import Feature
from fedlda.maths.arrays import Floats, Indices
from fedlda.maths.cells import chunks

type Ranked = NDArray[np.void]  # (rows, count) of `column` and `push`, the strongest first
NO_COLUMN = -1
_RANKED = np.dtype([("column", np.int32), ("push", np.float64)])
NEGLIGIBLE = 1e-9  # of a class's standard deviation: the rounding left by a blank


def directions(
    reduced: Floats, centroids: Floats, odds: Floats, toward: int | None = None
) -> tuple[Indices, Floats]:
    """For each row, the class that its reasons point to, and the direction in which that lies.

    Of two classes, it is the one that the row is likelier to be in than the average row is: most
    declined applicants are still likelier to pay than not. Of more, it is the predicted one.
    `toward` fixes the class. The direction is from the likeliest other class, in log odds.
    """
    if toward is not None:
        chosen = np.full(len(odds), toward)
    elif len(centroids) == 2:
        chosen = (reduced @ (centroids[1] - centroids[0]) > 0).astype(np.intp)
    else:
        chosen = odds.argmax(axis=1)
    rivals = np.where(np.arange(len(centroids)) == chosen[:, None], -np.inf, odds).argmax(axis=1)
    return chosen, centroids[chosen] - centroids[rivals]


class Reasons:
    """One party's. Its columns are numbered from `first`, in the order of `names`."""

    def __init__(
        self, columns: Sequence[Column], features: Sequence[Feature], count: int, first: int = 0
    ) -> None:
        self.names = list(dict.fromkeys(feature.column for feature in features))
        numbers = {name: number for number, name in enumerate(self.names)}
        grouped = sorted(features, key=lambda feature: numbers[feature.column])
        self._starts = np.searchsorted([numbers[f.column] for f in grouped], range(len(numbers)))
        self._encode = Encoder(columns, grouped)
        self._weights = np.array([feature.weights for feature in grouped])
        self._count, self._first = count, first

    def pushes(self, cells: Floats, along: Floats | None = None) -> Floats:
        """(rows, columns), along each row's direction; without one, the length of each move."""
        if not self.names:
            return np.empty((len(cells), 0))
        encoded = self._encode(cells)
        if along is not None:
            return self._by_column(encoded * (along @ self._weights.T))
        lengths = np.zeros((len(cells), len(self.names)))
        for weights in self._weights.T:
            np.hypot(lengths, self._by_column(encoded * weights), out=lengths)
        return lengths

    def __call__(self, cells: Floats, rows: Indices, along: Floats | None = None) -> Ranked:
        """For one piece. `along` has a direction for each of `rows`."""
        ranked = no_reasons(len(rows), self._count)
        for chunk, few_rows in chunks(rows):
            pushes = self.pushes(cells[few_rows], None if along is None else along[chunk])
            places = np.argsort(-pushes, axis=1, kind="stable")[:, : self._count]
            sizes, own = np.take_along_axis(pushes, places, 1), ranked[chunk, : places.shape[1]]
            own["column"] = np.where(sizes > NEGLIGIBLE, places + self._first, NO_COLUMN)
            own["push"] = np.where(sizes > NEGLIGIBLE, sizes, 0)
        return ranked

    def _by_column(self, moves: Floats) -> Floats:
        summed: Floats = np.add.reduceat(moves, self._starts, axis=1)
        return summed


def no_reasons(rows: int, count: int) -> Ranked:
    return np.full((rows, count), np.array((NO_COLUMN, 0.0), _RANKED))


def ranked_alone(column: int | Indices, pushes: Floats) -> Ranked:
    """One more candidate for `strongest`: something that is not a column of the table."""
    ranked, counts = no_reasons(len(pushes), 1), pushes > NEGLIGIBLE
    ranked["column"][:, 0] = np.where(counts, column, NO_COLUMN)
    ranked["push"][:, 0] = np.where(counts, pushes, 0)
    return ranked


def strongest(parties: Sequence[Ranked]) -> Ranked:
    """Over all parties, from each one's reasons for the same rows in the same order."""
    ranked = np.hstack(parties)
    places = np.argsort(-ranked["push"], axis=1, kind="stable")[:, : parties[0].shape[1]]
    return np.take_along_axis(ranked, places, 1)
