"""Names for the kinds of array that the package passes around."""

from collections.abc import Iterable
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Ring: TypeAlias = NDArray[np.uint64]  # integers mod 2^64, or mod a smaller power of two
Indices: TypeAlias = NDArray[np.signedinteger[Any]]
Codes: TypeAlias = NDArray[np.uint8]  # class numbers
Flags: TypeAlias = NDArray[np.bool_]

Array = TypeVar("Array", bound=NDArray[Any])
Number = TypeVar("Number", np.float64, np.uint64)


def stack(pieces: Iterable[Array], out: Array) -> Array:
    """As `np.concatenate`, but holding one piece at a time."""
    start = 0
    for piece in pieces:
        out[start : start + len(piece)] = piece
        start += len(piece)
    return out
