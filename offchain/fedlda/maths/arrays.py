"""Names for the kinds of array that the package passes around."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Ring: TypeAlias = NDArray[np.uint64]  # integers mod 2^64
Indices: TypeAlias = NDArray[np.signedinteger[Any]]
Codes: TypeAlias = NDArray[np.uint8]  # class numbers
Flags: TypeAlias = NDArray[np.bool_]
