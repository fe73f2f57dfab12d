"""A data party's own step before Labels: standardise, rotate in secret, and scale to the ring."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from fedlda.crypto.keys import rotation
from fedlda.maths.arrays import Floats, Indices
from fedlda.maths.lda import Moments, live_directions
from fedlda.protocol.features import Feature
from fedlda.protocol.identity import Identity

# With no column longer than this, no inner product can leave the signed 64-bit range.
LONGEST = 2.0**31
_LEAST_VARIANCE = 1e-280  # below this, squares have lost their digits


@dataclass(frozen=True, repr=False)
class Preparation:
    features: list[Feature]
    moments: Moments  # of the standardised features
    rotation: Floats  # (rotated, features)
    factor: float
    rank: int

    @property
    def scales(self) -> Floats:
        return np.array([feature.scale for feature in self.features])

    @property
    def to_ring(self) -> Floats:
        """Takes centred features to F, before rounding."""
        return self.factor * self.rotation / self.scales


def prepare(
    me: Identity,
    features: Sequence[Feature],
    scatters: Iterable[tuple[Floats, Floats]],
    counts: Indices,
) -> Preparation:
    products, sums = np.zeros((len(features),) * 2), np.zeros((len(counts), len(features)))
    for more_products, more_sums in scatters:
        products += more_products
        sums += more_sums
    raw = Moments.from_sums(products, sums, counts)
    kept = np.flatnonzero(np.diag(raw.total) > _LEAST_VARIANCE)
    raw = raw.of(kept)
    scales = np.sqrt(np.diag(raw.total))
    moments = Moments(raw.total / np.outer(scales, scales), raw.means / scales, counts)
    turn = rotation(me.key("rotation"), len(kept))
    longest = np.sqrt(raw.rows * np.sum(turn @ moments.total * turn, axis=1).max(initial=1))
    return Preparation(
        [
            replace(features[i], scale=float(scale))
            for i, scale in zip(kept.tolist(), scales, strict=True)
        ],
        moments,
        turn,
        float(LONGEST / longest),
        len(live_directions(moments.total)[0]),
    )
