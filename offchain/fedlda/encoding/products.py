"""Products of encoded rows, taken a few rows at a time."""

from collections.abc import Sequence

import numpy as np

from fedlda.encoding.features import Encoder, chunks
from fedlda.maths.arrays import Codes, Floats, Indices


def scatter(
    encode: Encoder, classes: int, cells: Floats, rows: Indices, labels: Codes
) -> tuple[Floats, Floats]:
    """X'X and the class sums of the encoded rows."""
    width = encode(cells[:0]).shape[1]
    products, sums = np.zeros((width, width)), np.zeros((classes, width))
    for chunk, taken in chunks(cells, rows):
        encoded = encode(taken)
        products += encoded.T @ encoded
        sums += np.eye(classes).take(labels[chunk], axis=0).T @ encoded
    return products, sums


def project(maps: Sequence[tuple[Encoder, Floats]], cells: Floats, rows: Indices) -> Floats:
    """The rows under each encoder and its weights, side by side.

    Each component lies in one place, as output files want it.
    """
    ends = np.cumsum([0, *(weights.shape[1] for _, weights in maps)])
    reduced = np.empty((ends[-1], len(rows)))
    for chunk, taken in chunks(cells, rows):
        for (encode, weights), first, stop in zip(maps, ends, ends[1:], strict=False):
            np.matmul(weights.T, encode(taken).T, out=reduced[first:stop, chunk])
    return reduced.T


def mapped_square(encode: Encoder, matrix: Floats, cells: Floats, rows: Indices) -> Floats:
    """X'X, where each row of X is `matrix` times an encoded row."""
    products = np.zeros((len(matrix), len(matrix)))
    for _, taken in chunks(cells, rows):
        mapped = encode(taken) @ matrix.T
        products += mapped.T @ mapped
    return products
