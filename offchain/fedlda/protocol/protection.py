"""Phase Solve, second step, in a protected job: noise on the sums, before anything is solved.

A party chooses its columns, and so the function of other people's secrets that its weights are.
The noise is large just where the table rests on few rows, which the proven folds show. Square
roots are symmetric, so that the audit draws the same noise on any machine.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from fedlda.crypto.keys import derive, gaussian
from fedlda.maths.arrays import Floats
from fedlda.maths.budget import mu_of
from fedlda.maths.lda import Moments, is_above
from fedlda.protocol.unmask import Scatter

SUMS_SHARE = 15 / 16  # of mu squared; the counts take the rest
_MOST_FLOOR = 0.1  # under the eigenvalues of St, where each column's variance is 1
_SLIVER = 1e-9  # against rounding


def _spectral(matrix: Floats, function: Callable[[Floats], Floats]) -> Floats:
    values, vectors = np.linalg.eigh(matrix)
    changed: Floats = vectors * function(values) @ vectors.T
    return changed


def envelope(folds: Floats) -> Floats:
    """A matrix above each fold's block, and so above x x' for each of the party's rows x."""
    above: Floats = folds.mean(axis=0)
    for fold in folds:
        above += _spectral(fold - above, lambda excess: excess.clip(0))
    return above + _SLIVER * np.eye(len(above))


@dataclass(frozen=True, repr=False)
class Noisy:
    """All that the rest of a protected job may read. Units are a column's length."""

    products: Floats
    class_sums: Floats
    counts: Floats
    mean: Floats  # of the rows, which no label moves
    mu: float
    roots: list[Floats]  # of each party's envelope

    @property
    def spans(self) -> list[slice]:
        return _spans(self.roots)

    @property
    def noise_root(self) -> Floats:
        return _noise_root(self.roots, self.mu)


def _spans(roots: list[Floats]) -> list[slice]:
    ends = np.cumsum([0, *map(len, roots)])
    return list(map(slice, ends, ends[1:]))


def _noise_root(roots: list[Floats], mu: float) -> Floats:
    """Of the noise on one class's sums. Changing a label moves a row between two classes."""
    spans = _spans(roots)
    root = np.zeros((spans[-1].stop,) * 2)
    for span, own in zip(spans, roots, strict=True):
        root[span, span] = own * np.sqrt(2 * len(roots) / SUMS_SHARE) / mu
    return root


def _count_spread(mu: float) -> float:
    return float(np.sqrt(2 / (1 - SUMS_SHARE)) / mu)


def add_noise(scatter: Scatter, epsilon: float, seed: bytes) -> Noisy:
    mu, rows, classes = mu_of(epsilon), int(scatter.counts.sum()), len(scatter.counts)
    roots = [_spectral(envelope(folds), np.sqrt) for folds in scatter.folds]
    spans = _spans(roots)

    drawn = gaussian(derive(seed, "sums"), scatter.class_sums.shape) @ _noise_root(roots, mu)
    class_sums = scatter.class_sums + drawn - drawn.mean(axis=0)

    counts = scatter.counts + _count_spread(mu) * gaussian(derive(seed, "counts"), (classes,))
    least = min(1, rows / classes)
    spare = (counts - least).clip(_SLIVER)
    counts = least + spare * (rows - least * classes) / spare.sum()

    # With as many classes as columns, W gives St away, and its cross blocks hold partners' values.
    mean = scatter.class_sums.sum(axis=0) / rows
    products = scatter.products - rows * np.outer(mean, mean)
    for e, f in combinations(range(len(roots)), 2):
        drawn = gaussian(derive(seed, "cross", e, f), (len(roots[e]), len(roots[f])))
        products[spans[e], spans[f]] += roots[e] @ drawn @ roots[f] / mu
        products[spans[f], spans[e]] = products[spans[e], spans[f]].T
    return Noisy(products, class_sums, counts, mean, mu, roots)


def _clean_products(noisy: Noisy) -> tuple[Floats, Floats]:
    """St with the noise of its cross blocks shrunk away, and the variance of what is left.

    One floor under all of St's eigenvalues would be simpler, but a single rare category at two
    parties makes the noise large enough for that floor to erase every correlation.
    """
    products, spans = noisy.products.copy(), noisy.spans
    doubt, axes = np.zeros(products.shape), list(map(np.linalg.eigh, noisy.roots))
    for e, f in combinations(range(len(axes)), 2):
        (one, left), (other, right) = axes[e], axes[f]
        spread = np.outer(one, other) / noisy.mu
        block = left.T @ products[spans[e], spans[f]] @ right
        products[spans[e], spans[f]] = left @ (_shrunk(block / spread) * spread) @ right.T
        products[spans[f], spans[e]] = products[spans[e], spans[f]].T
        unknown = np.minimum(spread**2, 1 / max(spread.shape))  # the true entries are no larger
        doubt[spans[e], spans[e]] += left * unknown.sum(axis=1) @ left.T
        doubt[spans[f], spans[f]] += right * unknown.sum(axis=0) @ right.T
    most = max(np.linalg.eigvalsh(doubt[span, span]).max() for span in spans)
    floor = float(np.clip(2 * np.sqrt(most), 1e-6, _MOST_FLOOR))
    if not is_above(products, floor):
        values, vectors = np.linalg.eigh(products)
        low = vectors[:, values < floor]
        products += low * (floor - values[values < floor]) @ low.T
    # Adding the doubt keeps W from leaning on correlations that are not known.
    return products + doubt, doubt


def _shrunk(block: Floats) -> Floats:
    """Gavish and Donoho's best estimate of a matrix that is seen under standard normal noise."""
    left, values, right = np.linalg.svd(block, full_matrices=False)
    edge = 2 * np.sqrt(block.size)
    above = np.maximum(values**2 - sum(block.shape), edge)
    kept = np.sqrt((above - edge) * (above + edge))  # a difference of squares can round below 0
    shrunk: Floats = left * (kept / values.clip(_SLIVER)) @ right
    return shrunk


def denoise(noisy: Noisy) -> tuple[Moments, float]:
    """The moments to solve from, and the share of them that is noise."""
    counts, rows, classes = noisy.counts, noisy.counts.sum(), len(noisy.counts)
    products, doubt = _clean_products(noisy)
    # Directions in which the noise has unit variance, and the rows' own scatter is `strength`.
    root = noisy.noise_root * np.sqrt(1 - 1 / classes)
    inverse, scaled = np.zeros(root.shape), products.copy()
    for span in noisy.spans:  # the root has a block for each party, and is zero elsewhere
        inverse[span, span] = own = np.linalg.inv(root[span, span])
        scaled[span] = own @ scaled[span]
        scaled[:, span] = scaled[:, span] @ own
    strength, basis = np.linalg.eigh(scaled)
    strength = strength.clip(_SLIVER**2)
    seen = (noisy.class_sums - np.outer(counts, noisy.mean)) @ inverse @ basis

    chance = np.outer(counts / rows * (1 - counts / rows), strength)
    signal = (np.sum(seen**2 - 1 - chance, axis=1) / np.sum(strength**2)).clip(0)
    real = np.outer(signal, strength**2) + chance
    # A class whose count is mostly noise would get a mean far out, and take the first component.
    counted = 1 / (1 + (2 * _count_spread(noisy.mu) / counts) ** 4)
    kept = real / (real + 1) * counted[:, None]
    sums = seen * kept
    separation = sums**2 / strength / counts[:, None]
    real_sums = np.sum(separation * kept) / max(np.sum(separation), np.finfo(float).tiny)
    leaning = sums / strength / np.sqrt(counts)[:, None] @ basis.T @ inverse  # St^-1 Sb^(1/2)
    unsure = np.sum(leaning @ doubt * leaning) / max(np.sum(separation), np.finfo(float).tiny)

    sums -= np.outer(counts / rows, sums.sum(axis=0))
    # Noise can separate the classes more than perfectly, and Sw would then not be definite.
    weights = np.outer(counts**-0.5, strength**-0.5)
    left, correlations, right = np.linalg.svd(sums * weights, full_matrices=False)
    sums = left * _capped(correlations) @ right / weights
    means = sums @ basis.T @ root * np.sqrt(rows) / counts[:, None]
    return Moments(products, means, counts), float(1 - real_sums / (1 + unsure))


def _capped(correlations: Floats) -> Floats:
    """Below 0.995, and in the same order: a hard cap would make ties, which leave W arbitrary."""
    excess = (correlations - 0.99).clip(0)
    capped: Floats = correlations - excess + 0.005 * excess / (excess + 0.005)
    return capped
