"""Names for the kinds of array that the package passes around."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

type Floats = NDArray[np.float64]
type Ring = NDArray[np.uint64]  # integers mod 2^64, or mod a smaller power of two
type Indices = NDArray[np.signedinteger[Any]]
type Codes = NDArray[np.uint8]  # class numbers
type Flags = NDArray[np.bool_]


def stack[Array: NDArray[Any]](pieces: Iterable[Array], out: Array) -> Array:
    """As `np.concatenate`, but holding one piece at a time."""
    start = 0
    for piece in pieces:
        out[start : start + len(piece)] = piece
        start += len(piece)
    return out
