"""Products of encoded rows, taken a few rows at a time."""

from collections.abc import Sequence

import numpy as np

from fedlda.encoding.encoder import Encoder
from fedlda.maths.arrays import Codes, Floats, Indices
from fedlda.maths.cells import chunks


def scatter(
    encode: Encoder, classes: int, cells: Floats, rows: Indices, labels: Codes
) -> tuple[Floats, Floats]:
    """X'X and the class sums of the encoded rows."""
    width = encode(cells[:0]).shape[1]
    products, sums = np.zeros((width, width)), np.zeros((classes, width))
    for chunk, few_rows in chunks(rows):
        encoded = encode(cells, few_rows)
        products += encoded.T @ encoded
        sums += np.eye(classes).take(labels[chunk], axis=0).T @ encoded
    return products, sums


def project(maps: Sequence[tuple[Encoder, Floats]], cells: Floats, rows: Indices) -> Floats:
    """The rows under each encoder and its weights, side by side.

    Each component lies in one place, as output files want it.
    """
    ends = np.cumsum([0, *(weights.shape[1] for _, weights in maps)])
    reduced = np.empty((ends[-1], len(rows)))
    for chunk, few_rows in chunks(rows):
        for (encode, weights), first, stop in zip(maps, ends, ends[1:], strict=False):
            np.matmul(weights.T, encode(cells, few_rows).T, out=reduced[first:stop, chunk])
    return reduced.T


def mapped_square(encode: Encoder, matrix: Floats, cells: Floats, rows: Indices) -> Floats:
    """X'X, where each row of X is `matrix` times an encoded row."""
    products = np.zeros((len(matrix), len(matrix)))
    for _, few_rows in chunks(rows):
        mapped = encode(cells, few_rows) @ matrix.T
        products += mapped.T @ mapped
    return products
