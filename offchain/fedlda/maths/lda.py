"""Linear discriminant analysis from scatter matrices."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from fedlda.errors import Reason, Refusal
from fedlda.maths.arrays import Floats, Indices

NULL_VARIANCE = 1e-8  # of a direction, where each column's is 1
NULL_EIGENVALUE = 1e-10

Shrinkage = float | Literal["auto"] | None


@dataclass(frozen=True)
class Moments:
    """All that LDA needs of a table of standardised columns."""

    total: Floats  # St / n: (width, width)
    means: Floats  # of each class, about the overall mean: (classes, width)
    counts: Indices  # rows in each class

    @classmethod
    def from_sums(cls, products: Floats, class_sums: Floats, counts: Indices) -> "Moments":
        rows = counts.sum()
        mean = class_sums.sum(axis=0) / rows
        total = products / rows - np.outer(mean, mean)
        return cls(total, class_sums / counts[:, None] - mean, counts)

    @property
    def rows(self) -> int:
        return int(self.counts.sum())

    @property
    def between_root(self) -> Floats:
        """M, such that M'M = Sb / n."""
        return self.means * np.sqrt(self.counts / self.rows)[:, None]

    @property
    def within(self) -> Floats:
        """Sw / n."""
        root = self.between_root
        return self.total - root.T @ root

    def of(self, columns: Indices) -> "Moments":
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


@dataclass(frozen=True)
class Discriminants:
    scalings: Floats  # W: (width, components)
    eigenvalues: Floats  # of Sw^-1 Sb, largest first
    shrinkage: float
    singular: bool  # Sw vanishes along some direction in which the classes differ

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
        return Projection(scalings, best, ratios, centroids, self.shrinkage, self.singular)


def live_directions(total: Floats) -> tuple[Floats, Floats]:
    """The variances and directions in which the rows really vary."""
    variances, directions = np.linalg.eigh(total)
    live = variances >= NULL_VARIANCE
    return variances[live], directions[:, live]


def is_semidefinite(matrix: Floats) -> bool:
    symmetric = np.allclose(matrix, matrix.T, rtol=0, atol=NULL_VARIANCE)
    return bool(symmetric and np.linalg.eigvalsh(matrix).min(initial=0) > -NULL_VARIANCE)


def oas_shrinkage(within: Floats, rows: int) -> float:
    """The oracle approximating shrinkage of Chen, Wiesel, Eldar and Hero (2010)."""
    mean_square, level = np.mean(within**2), np.trace(within) / len(within)
    spread = (rows + 1) * (mean_square - level**2 / len(within))
    return 1.0 if spread <= 0 else float(min((mean_square + level**2) / spread, 1))


def discriminants(moments: Moments, shrinkage: Shrinkage) -> Discriminants:
    """Every direction that separates the classes, scaled so that W'(Sw/n)W = I."""
    from scipy.linalg import solve_triangular

    within = moments.within
    if np.trace(within) < NULL_VARIANCE:
        raise Refusal(
            Reason.DEGENERATE,
            "No column varies within a class, so LDA has no scale to measure by.",
            "Is the only column a copy of the label?",
        )
    variances, directions = live_directions(moments.total)
    root = moments.between_root @ directions
    singular = bool(1 - np.linalg.norm(root / np.sqrt(variances), 2) ** 2 < NULL_VARIANCE)
    if shrinkage == "auto" or (shrinkage is None and singular):
        amount = oas_shrinkage(within, moments.rows)
    else:
        amount = float(shrinkage or 0)
    floor = amount * np.trace(within) / len(within)
    if singular and floor < 1e-14 * variances.max():
        raise Refusal(
            Reason.DEGENERATE,
            "The columns separate the classes perfectly, so Sw has no inverse.",
            "Leave out `shrinkage`, or raise it. Is a column a copy of the label?",
        )

    shrunk = np.diag((1 - amount) * variances + floor) - (1 - amount) * root.T @ root
    factor = np.linalg.cholesky(shrunk)
    whitened = solve_triangular(factor, root.T, lower=True)
    axes, strengths, _ = np.linalg.svd(whitened, full_matrices=False)
    kept = min(np.count_nonzero(strengths**2 > NULL_EIGENVALUE), len(moments.counts) - 1)
    scalings = directions @ solve_triangular(factor, axes[:, :kept], lower=True, trans="T")
    signs = _signs(moments.means @ scalings)
    return Discriminants(scalings * signs, strengths[:kept] ** 2, amount, singular)


def _signs(centroids: Floats) -> Floats:
    """Put the first class that is off zero on each component's negative side."""
    size = np.abs(centroids)
    first = np.argmax(size > 1e-6 * size.max(axis=0), axis=0)
    signs: Floats = -np.sign(centroids[first, np.arange(centroids.shape[1])])
    return signs
