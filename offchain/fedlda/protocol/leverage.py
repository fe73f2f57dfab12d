"""The guard against columns that mark a few people only in combination.

A billing and a shipping city that differ in one row are harmless singly. Their difference marks
that row, so its weight would tell the row's label.
"""

from collections import Counter
from collections.abc import Iterable

import numpy as np

from fedlda.encoding.features import FEW_ROWS, Encoder, chunks
from fedlda.maths.arrays import Floats, Indices
from fedlda.maths.lda import live_directions
from fedlda.protocol.preparation import Standardised

_SUSPECT = 0.05  # a direction that lives on m rows gives them leverages of about 1/m
_EXACT = 1e-6


def whitening(standard: Standardised) -> Floats:
    """Takes a centred row to a vector whose squared length is the row's leverage."""
    variances, directions = live_directions(standard.moments.total)
    whiten: Floats = directions / np.sqrt(variances * standard.moments.rows)
    return whiten / standard.scales[:, None]


def suspects(encode: Encoder, whiten: Floats, cells: Floats, rows: Indices) -> Floats:
    """The encoded rows of high leverage. A large table usually has none."""
    found = [encode(cells[:0])]
    for _, taken in chunks(cells, rows):
        whitened = (encoded := encode(taken)) @ whiten
        found.append(encoded[np.einsum("ij,ij->i", whitened, whitened) > _SUSPECT])
    return np.vstack(found)


def marking_column(standard: Standardised, whiten: Floats, found: Iterable[Floats]) -> str | None:
    """A column to leave out, if some combination is zero on all but a few rows."""
    rows, encoded = standard.moments.rows, np.vstack(list(found))
    # Set aside too many rows, and any table has a direction that vanishes on the rest.
    most = np.argsort(-np.linalg.norm(encoded @ whiten, axis=1))[: (rows - whiten.shape[1]) // 2]
    encoded = encoded[most]
    basis = np.column_stack([encoded @ whiten, np.full(len(encoded), rows**-0.5)])
    patterns, strengths, _ = np.linalg.svd(basis, full_matrices=False)
    patterns = patterns[:, strengths**2 > 1 - _EXACT]  # these lie wholly on the suspects

    for row in np.flatnonzero(np.sum(patterns**2, axis=1) > 1 / FEW_ROWS):
        pattern = patterns @ patterns[row]
        marked = np.abs(pattern) > np.sqrt(_EXACT)
        alone = np.sum((encoded[marked] / standard.scales) ** 2, axis=0).max() / (rows - FEW_ROWS)
        if marked.sum() < FEW_ROWS and alone < 0.99:  # else it is an outlier, which is real data
            weights = np.abs(whiten @ (basis[:, :-1].T @ pattern)) * standard.scales
            involved = np.flatnonzero(weights > 0.01 * weights.max()).tolist()
            widths = Counter(feature.column for feature in standard.features)
            # The narrowest loses least, and of equals the later is likelier to be the copy.
            return min(
                (standard.features[i].column for i in involved[::-1]), key=widths.__getitem__
            )
    return None
