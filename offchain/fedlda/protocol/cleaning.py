"""Phase Solve, in a protected job: St with as much of its noise taken out as can be."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from fedlda.maths.arrays import Floats
from fedlda.maths.lda import is_above
from fedlda.protocol.protection import SLIVER, Noisy

_MOST_FLOOR = 0.1  # under the eigenvalues of St, where each column's variance is 1


@dataclass(frozen=True, repr=False)
class Cleaned:
    total: Floats  # holds the doubt too, which keeps W from leaning on unknown correlations
    doubt: Floats  # the variance of the error that is left
    floor: float


def clean(noisy: Noisy) -> Cleaned:
    """Each cross block is cleaned by itself.

    One floor under all of St's eigenvalues would be simpler, but a single rare category at two
    parties makes the noise large enough for that floor to erase every correlation.
    """
    products, spans = noisy.products.copy(), noisy.spans
    doubt = np.zeros(products.shape)
    for e, f in combinations(range(len(spans)), 2):
        products[spans[e], spans[f]] = without_noise(noisy, e, f, products[spans[e], spans[f]])
        products[spans[f], spans[e]] = products[spans[e], spans[f]].T
        (one, left), (other, right) = noisy.axes[e], noisy.axes[f]
        spread = np.outer(one, other) / noisy.mu
        unknown = np.minimum(spread**2, 1 / max(spread.shape))  # the true entries are no larger
        doubt[spans[e], spans[e]] += left * unknown.sum(axis=1) @ left.T
        doubt[spans[f], spans[f]] += right * unknown.sum(axis=0) @ right.T
    most = max(np.linalg.eigvalsh(doubt[span, span]).max() for span in spans)
    floor = float(np.clip(2 * np.sqrt(most), 1e-6, _MOST_FLOOR))
    return Cleaned(floored(products, floor) + doubt, doubt, floor)


def floored(matrix: Floats, floor: float) -> Floats:
    """With no eigenvalue under the floor."""
    if is_above(matrix, floor):
        return matrix
    values, vectors = np.linalg.eigh(matrix)
    low = vectors[:, values < floor]
    lifted: Floats = matrix + low * (floor - values[values < floor]) @ low.T
    return lifted


def without_noise(noisy: Noisy, e: int, f: int, block: Floats) -> Floats:
    """The best estimate of a block that holds the noise between two parties."""
    (one, left), (other, right) = noisy.axes[e], noisy.axes[f]
    spread = np.outer(one, other) / noisy.mu
    estimate: Floats = left @ (_shrunk(left.T @ block @ right / spread) * spread) @ right.T
    return estimate


def _shrunk(block: Floats) -> Floats:
    """Gavish and Donoho's best estimate of a matrix that is seen under standard normal noise."""
    if len(block) > block.shape[1]:
        return _shrunk(block.T).T
    squares, left = np.linalg.eigh(block @ block.T)  # half the work of an SVD
    edge = 2 * np.sqrt(block.size)
    above = np.maximum(squares - sum(block.shape), edge)
    kept = np.sqrt((above - edge) * (above + edge))  # a difference of squares can round below 0
    shrunk: Floats = left * (kept / squares.clip(SLIVER)) @ (left.T @ block)
    return shrunk


def capped(correlations: Floats) -> Floats:
    """Below 0.995, and in the same order: a hard cap would make ties, which leave W arbitrary.

    Noise can separate the classes more than perfectly, and Sw would then not be definite.
    """
    excess = (correlations - 0.99).clip(0)
    bent: Floats = correlations - excess + 0.005 * excess / (excess + 0.005)
    return bent
