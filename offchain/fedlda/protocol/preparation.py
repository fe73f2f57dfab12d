"""A data party's own step before Labels: standardise, rotate in secret, and scale to the ring."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from fedlda.crypto.keys import rotation
from fedlda.encoding.features import Feature
from fedlda.jobs.identity import Identity
from fedlda.maths.arrays import Floats, Indices
from fedlda.maths.lda import Moments, live_directions

# With no column longer than this, no inner product can leave the signed 64-bit range.
LONGEST = 2.0**31
_LEAST_SCALE = 1e-140  # below this, squares have lost their digits
_ROUNDING = 1e-14  # of a column's mean: a smaller spread is the noise of float arithmetic
_NEGLIGIBLE = 1e-11  # of a column's spread


@dataclass(frozen=True, repr=False)
class Standardised:
    features: list[Feature]
    moments: Moments

    @property
    def scales(self) -> Floats:
        return np.array([feature.scale for feature in self.features])

    def without(self, column: str) -> "Standardised":
        kept = np.flatnonzero([feature.column != column for feature in self.features])
        return Standardised([self.features[i] for i in kept.tolist()], self.moments.of(kept))


def standardise(
    features: Sequence[Feature], scatters: Iterable[tuple[Floats, Floats]], counts: Indices
) -> Standardised:
    """Features that are constant but for rounding are left out."""
    products, sums = np.zeros((len(features),) * 2), np.zeros((len(counts), len(features)))
    for more_products, more_sums in scatters:
        products += more_products
        sums += more_sums
    raw = Moments.from_sums(products, sums, counts)
    scales, residuals = np.sqrt(np.diag(raw.total).clip(0)), sums.sum(axis=0) / raw.rows
    residuals[np.abs(residuals) < _NEGLIGIBLE * scales] = 0
    noise = np.array([max(_ROUNDING * abs(feature.mean), _LEAST_SCALE) for feature in features])
    kept = np.flatnonzero(scales > noise)
    varied = [
        replace(features[i], scale=float(scales[i]), residual=float(residuals[i]))
        for i in kept.tolist()
    ]
    raw, scales = raw.of(kept), scales[kept]
    moments = Moments(raw.total / np.outer(scales, scales), raw.means / scales, counts)
    return Standardised(varied, moments)


@dataclass(frozen=True, repr=False)
class Preparation(Standardised):
    rotation: Floats  # (rotated, features)
    factor: float
    rank: int

    @property
    def to_ring(self) -> Floats:
        """Takes centred features to F, before rounding."""
        return self.factor * self.rotation / self.scales


def prepare(me: Identity, standard: Standardised) -> Preparation:
    moments, turn = standard.moments, rotation(me.key("rotation"), len(standard.features))
    longest = np.sqrt(moments.rows * np.sum(turn @ moments.total * turn, axis=1).max(initial=1))
    rank = len(live_directions(moments.total)[0])
    return Preparation(standard.features, moments, turn, float(LONGEST / longest), rank)
