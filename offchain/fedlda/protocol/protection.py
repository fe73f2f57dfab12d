"""Phase Solve, second step, in a protected job: noise on the sums, before anything is solved.

A party chooses its columns, and so the function of other people's secrets that its weights are.
The noise is large just where the table rests on few rows, which the proven folds show. Square
roots are symmetric, so that the audit draws the same noise on any machine.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations, pairwise, starmap

import numpy as np

from fedlda.crypto.keys import derive, gaussian
from fedlda.maths.arrays import Floats
from fedlda.maths.budget import mu_of
from fedlda.maths.lda import is_above
from fedlda.protocol.unmask import Scatter

SUMS_SHARE = 15 / 16  # of mu squared; the counts take the rest
SLIVER = 1e-9  # against rounding


def envelope(folds: Floats) -> Floats:
    """A matrix above each fold's block, and so above x x' for each of the party's rows x."""
    above: Floats = folds.mean(axis=0)
    for fold in folds:
        if is_above(above - fold, 0):  # as it is for most of the later folds
            continue
        excess, vectors = np.linalg.eigh(fold - above)
        lifted = vectors[:, excess > 0] * np.sqrt(excess[excess > 0])
        above += lifted @ lifted.T
    return above + SLIVER * np.eye(len(above))


@dataclass(frozen=True, repr=False)
class Noisy:
    """All that the rest of a protected job may read. Units are a column's length."""

    products: Floats
    class_sums: Floats
    counts: Floats
    mean: Floats  # of the rows, which no label moves
    mu: float
    roots: list[Floats]  # of each party's envelope
    axes: list[tuple[Floats, Floats]]  # each root's eigenvalues and eigenvectors

    @property
    def spans(self) -> list[slice]:
        return _spans(self.roots)

    @property
    def noise_root(self) -> Floats:
        return _noise_root(self.roots, self.mu)

    @cached_property
    def noise(self) -> Floats:
        """The covariance of what was drawn for one class's sums."""
        noise = self.noise_root
        for span in self.spans:
            noise[span, span] = noise[span, span] @ noise[span, span].T
        return noise

    @property
    def centred_sums(self) -> Floats:
        """No proof checks that a party centred its columns."""
        return self.class_sums - np.outer(self.counts, self.mean)


def _spans(roots: list[Floats]) -> list[slice]:
    ends = np.cumsum([0, *map(len, roots)])
    return list(starmap(slice, pairwise(ends)))


def _noise_root(roots: list[Floats], mu: float) -> Floats:
    """Of the noise on one class's sums. Changing a label moves a row between two classes."""
    spans = _spans(roots)
    root = np.zeros((spans[-1].stop,) * 2)
    for span, own in zip(spans, roots, strict=True):
        root[span, span] = own * np.sqrt(2 * len(roots) / SUMS_SHARE) / mu
    return root


def count_spread(mu: float) -> float:
    return float(np.sqrt(2 / (1 - SUMS_SHARE)) / mu)


def add_noise(scatter: Scatter, epsilon: float, seed: bytes) -> Noisy:
    mu, rows, classes = mu_of(epsilon), int(scatter.counts.sum()), len(scatter.counts)
    spectra = (np.linalg.eigh(envelope(folds)) for folds in scatter.folds)
    axes = [(np.sqrt(values), vectors) for values, vectors in spectra]
    roots = [vectors * values @ vectors.T for values, vectors in axes]
    spans = _spans(roots)

    drawn = gaussian(derive(seed, "sums"), scatter.class_sums.shape) @ _noise_root(roots, mu)
    class_sums = scatter.class_sums + drawn - drawn.mean(axis=0)

    counts = scatter.counts + count_spread(mu) * gaussian(derive(seed, "counts"), (classes,))
    least = min(1, rows / classes)
    spare = (counts - least).clip(SLIVER)
    counts = least + spare * (rows - least * classes) / spare.sum()

    # With as many classes as columns, W gives St away, and its cross blocks hold partners' values.
    mean = scatter.class_sums.sum(axis=0) / rows
    products = scatter.products - rows * np.outer(mean, mean)
    for e, f in combinations(range(len(roots)), 2):
        drawn = gaussian(derive(seed, "cross", e, f), (len(roots[e]), len(roots[f])))
        products[spans[e], spans[f]] += roots[e] @ drawn @ roots[f] / mu
        products[spans[f], spans[e]] = products[spans[e], spans[f]].T
    return Noisy(products, class_sums, counts, mean, mu, roots, axes)
