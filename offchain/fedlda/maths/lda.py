"""Linear discriminant analysis from scatter matrices."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from fedlda.errors import Reason, Refusal
from fedlda.maths.arrays import Floats, Indices

NULL_VARIANCE = 1e-8  # of a direction, where each column's is 1
NULL_EIGENVALUE = 1e-10

Shrinkage = float | Literal["auto"] | None


@dataclass(frozen=True)
class Moments:
    """All that LDA needs of a table whose columns have unit variance."""

    total: Floats  # St / n: (width, width)
    means: Floats  # of each class, about the overall mean: (classes, width)
    counts: Indices | Floats  # rows in each class; not whole, once noise is added

    @classmethod
    def from_sums(cls, products: Floats, class_sums: Floats, counts: Indices) -> Moments:
        rows = counts.sum()
        mean = class_sums.sum(axis=0) / rows
        total = products / rows - np.outer(mean, mean)
        held = counts > 0  # a class with no rows has no mean
        return cls(total, class_sums[held] / counts[held, None] - mean, counts[held])

    @property
    def rows(self) -> int:
        return round(float(self.counts.sum()))

    @property
    def between_root(self) -> Floats:
        """M, such that M'M = Sb / n."""
        return self.means * np.sqrt(self.counts / self.rows)[:, None]

    @cached_property
    def within(self) -> Floats:
        """Sw / n."""
        root = self.between_root
        return self.total - root.T @ root

    def mapped(self, matrix: Floats) -> Moments:
        """Of the rows `matrix @ x`."""
        return Moments(matrix @ self.total @ matrix.T, self.means @ matrix.T, self.counts)

    def of(self, columns: Indices) -> Moments:
        return Moments(self.total[np.ix_(columns, columns)], self.means[:, columns], self.counts)


@dataclass(frozen=True, repr=False)
class Projection:
    """The components that a job keeps."""

    scalings: Floats  # W: (width, components)
    eigenvalues: Floats
    ratios: Floats  # each eigenvalue's share of the sum over all components
    centroids: Floats  # (classes, components)
    shrinkage: float
    singular: bool
    floor: float = 0.0  # what shrinkage adds to each standardised column's variance


@dataclass(frozen=True)
class Discriminants:
    scalings: Floats  # W: (width, components)
    eigenvalues: Floats  # of Sw^-1 Sb, largest first
    shrinkage: float
    singular: bool  # Sw vanishes along some direction in which the classes differ
    floor: float = 0.0

    def keeping(self, moments: Moments, most: int | None, above: float | None) -> Projection:
        values = self.eigenvalues
        kept = np.count_nonzero(values[:most] > (above or 0))
        if len(values) and not kept:
            raise Refusal(
                Reason.COMPONENTS,
                f"No eigenvalue is above {above:g}; the best is {values[0]:.4g}.",
                "Lower `min_eigenvalue`.",
            )
        scalings, best = self.scalings[:, :kept], values[:kept]
        ratios, centroids = best / values.sum(), moments.means @ scalings
        return Projection(
            scalings, best, ratios, centroids, self.shrinkage, self.singular, self.floor
        )


def is_above(matrix: Floats, least: float) -> bool:
    """Whether every eigenvalue is. Cholesky's method tells ten times sooner than finding them."""
    try:
        np.linalg.cholesky(matrix - least * np.eye(len(matrix)))
    except np.linalg.LinAlgError:
        return False
    return True


def is_semidefinite(matrix: Floats) -> bool:
    symmetric = np.allclose(matrix, matrix.T, rtol=0, atol=NULL_VARIANCE)
    return symmetric and is_above(matrix, -NULL_VARIANCE)


@dataclass(frozen=True, repr=False)
class Standardising:
    """Shrinkage is defined on standardised columns. This leads back to them from whitened ones."""

    root: Floats  # takes a row to its standardised columns, up to a rotation
    columns: int


def oas_shrinkage(within: Floats, rows: int, columns: int) -> float:
    """The oracle approximating shrinkage of Chen, Wiesel, Eldar and Hero (2010)."""
    mean_square, level = np.sum(within**2) / columns**2, np.trace(within) / columns
    spread = (rows + 1) * (mean_square - level**2 / columns)
    return 1.0 if spread <= 0 else float(min((mean_square + level**2) / spread, 1))


def discriminants(
    moments: Moments, shrinkage: Shrinkage, standardising: Standardising | None = None
) -> Discriminants:
    """Every direction that separates the classes, scaled so that W'(Sw/n)W = I."""
    if np.trace(moments.within) < NULL_VARIANCE:
        raise _no_spread()
    axes, correlations = _correlations(moments, 0, 0)
    singular = bool(1 - correlations.max(initial=0) ** 2 < NULL_VARIANCE)
    if not shrinkage and not singular:
        return Discriminants(*_scaled(moments, axes, correlations, 0), 0.0, singular)

    moments = moments.mapped(standardising.root) if standardising else moments
    within = moments.within
    columns = standardising.columns if standardising else len(within)
    if np.trace(within) < NULL_VARIANCE:
        raise _no_spread()
    if shrinkage == "auto" or shrinkage is None:
        amount = oas_shrinkage(within, moments.rows, columns)
    else:
        amount = float(shrinkage)
    floor = amount * np.trace(within) / columns
    if singular and floor < 1e-14 * np.trace(moments.total):
        raise Refusal(
            Reason.DEGENERATE,
            "The columns separate the classes perfectly, so Sw has no inverse.",
            "Leave out `shrinkage`, or raise it. Is a column a copy of the label?",
        )
    scalings, values = _scaled(moments, *_correlations(moments, amount, floor), amount)
    scalings = standardising.root.T @ scalings if standardising else scalings
    return Discriminants(scalings, values, amount, singular, float(floor))


def _no_spread() -> Refusal:
    return Refusal(
        Reason.DEGENERATE,
        "No column varies within a class, so LDA has no scale to measure by.",
        "Is the only column a copy of the label?",
    )


def _correlations(moments: Moments, amount: float, floor: float) -> tuple[Floats, Floats]:
    """The canonical axes and correlations, under (1 - amount) St/n + floor I.

    Directions in which the rows do not vary are left out.
    """
    total, root, live = moments.total, moments.between_root, None
    if not is_above(total, NULL_VARIANCE):
        variances, directions = np.linalg.eigh(total)
        live = directions[:, variances >= NULL_VARIANCE]
        total, root = np.diag(variances[variances >= NULL_VARIANCE]), root @ live
    factor = np.linalg.cholesky((1 - amount) * total + floor * np.eye(len(total)))
    turned, correlations, _ = np.linalg.svd(np.linalg.solve(factor, root.T), full_matrices=False)
    axes = np.linalg.solve(factor.T, turned)
    return axes if live is None else live @ axes, correlations


def _scaled(
    moments: Moments, axes: Floats, correlations: Floats, amount: float
) -> tuple[Floats, Floats]:
    """W and the eigenvalues."""
    within = 1 - (1 - amount) * correlations**2
    values = correlations**2 / within
    kept = min(np.count_nonzero(values > NULL_EIGENVALUE), len(moments.counts) - 1)
    scalings = axes[:, :kept] / np.sqrt(within[:kept])
    return scalings * _signs(moments.means @ scalings), values[:kept]


def _signs(centroids: Floats) -> Floats:
    """Put the first class that is off zero on each component's negative side."""
    size = np.abs(centroids)
    first = np.argmax(size > 1e-6 * size.max(axis=0), axis=0)
    signs: Floats = -np.sign(centroids[first, np.arange(centroids.shape[1])])
    return signs
