"""A data party's own step before Labels: standardise, whiten, rotate in secret, and scale.

The outcome is the map from its encoded rows to F, whose columns are orthogonal and of one length.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from fedlda.crypto.keys import gaussian, rotation
from fedlda.encoding.features import FEW_ROWS, Feature
from fedlda.jobs.identity import Identity
from fedlda.maths.arrays import Flags, Floats, Indices
from fedlda.maths.lda import Moments

_BLUR = 0.03
_LEAST_SCALE = 1e-140  # below this, squares have lost their digits
_ROUNDING = 1e-14  # of a column's mean: a smaller spread is the noise of float arithmetic
_NEGLIGIBLE = 1e-14  # of a column's spread
# Variances of a direction, where each column's is 1.
_CLEAR = 1e-7  # one pass over the rows measures a larger one well enough
_FAINTEST = 1e-13  # a smaller one is dropped
_DEPENDENT = 1e-21  # a smaller one is rounding, in columns that follow exactly from each other


@dataclass(frozen=True, repr=False)
class Standardised:
    features: list[Feature]
    moments: Moments

    @property
    def scales(self) -> Floats:
        return np.array([feature.scale for feature in self.features])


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
    moments = Moments(raw.total / np.outer(scales, scales), raw.means / scales, raw.counts)
    return Standardised(varied, moments)


@dataclass(frozen=True, repr=False)
class Axes:
    """The principal axes of the standardised columns, and the rows' spread along each."""

    directions: Floats  # (features, axes)
    spreads: Floats
    lost: int = 0  # directions that were dropped, though the rows do vary along them

    @property
    def whitening(self) -> Floats:
        """Takes a standardised row to one whose columns are uncorrelated, with unit variance."""
        return (self.directions / self.spreads).T

    @property
    def is_rough(self) -> bool:
        return bool(np.any(self.spreads <= np.sqrt(_CLEAR)))


def rough_axes(standard: Standardised) -> Axes:
    """Final, unless `is_rough`: squaring has lost half the digits of a faint direction."""
    variances, directions = np.linalg.eigh(standard.moments.total)
    return Axes(directions, np.sqrt(variances.clip(_CLEAR)))


def refine_axes(rough: Axes, measured: Floats) -> Axes:
    """`measured` is the covariance of the rows after the rough whitening."""
    variances, turned = np.linalg.eigh(measured)
    root = rough.directions * rough.spreads @ (turned * np.sqrt(variances.clip(0)))
    directions, spreads, _ = np.linalg.svd(root)
    kept = spreads**2 >= _FAINTEST
    lost = np.count_nonzero(~kept & (spreads**2 > _DEPENDENT))
    return Axes(directions[:, kept], spreads[kept], int(lost))


@dataclass(frozen=True, repr=False)
class Preparation:
    """An encoded row holds the features, and then any `presence` mark, less its mean."""

    features: list[Feature]
    presence: float | None  # the share of the rows that we hold, if a column is to say which
    rows: int
    whitening: Floats  # takes an encoded row to its rotated columns, with unit variance
    root: Floats  # takes those back to standardised columns, but for a rotation


def prepare(me: Identity, standard: Standardised, axes: Axes, rows: int) -> Preparation:
    """Of the job's `rows`, those that `standard` lacks are unknown to us, and count as 0."""
    held = standard.moments.rows
    share, scales = held / rows, standard.scales * np.sqrt(held / rows)
    marked = min(held, rows - held) >= (1 if me.job.terms.accept_exposure else FEW_ROWS)
    if marked:  # the features are centred on the rows that we hold, so the mark is uncorrelated
        directions = np.pad(axes.directions, (0, 1))
        directions[-1, -1] = 1
        axes = Axes(directions, np.append(axes.spreads, 1))
        scales = np.append(scales, np.sqrt(share * (1 - share)))
    turn = rotation(me.key("rotation"), axes.directions)
    spreads = axes.spreads
    if me.job.terms.epsilon is not None and len(spreads):
        # With shrinkage, W would give these exactly, and two jobs would differ by one person's row.
        spreads = spreads * np.exp(_BLUR * gaussian(me.key("root blur"), spreads.shape))
        spreads *= np.linalg.norm(axes.spreads) / np.linalg.norm(spreads)
    whitening, root = turn @ axes.whitening / scales, turn * spreads @ turn.T
    return Preparation(standard.features, share if marked else None, rows, whitening, root)


def with_unknown_rows(encoded: Floats, known: Flags, presence: float | None) -> Floats:
    encoded[~known] = 0
    return encoded if presence is None else np.vstack([encoded.T, known - presence]).T
