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
from fedlda.maths.lda import Moments
from fedlda.protocol.unmask import Scatter

SUMS_SHARE = 15 / 16  # of mu squared; the counts take the rest
_SLIVER = 1e-9  # against rounding
_MOST_CORRELATION = 0.995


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
    noise_root: Floats  # of the covariance of the noise on one class's sums
    blur: float  # the expected sum of squares of the noise on St


def add_noise(scatter: Scatter, epsilon: float, seed: bytes) -> Noisy:
    mu, rows, classes = mu_of(epsilon), int(scatter.counts.sum()), len(scatter.counts)
    roots = [_spectral(envelope(folds), np.sqrt) for folds in scatter.folds]
    ends = np.cumsum([0, *map(len, roots)])
    spans = list(map(slice, ends, ends[1:]))

    # Changing one label moves a row x from one class's sums to another's.
    noise_root = np.zeros(scatter.products.shape)
    for span, root in zip(spans, roots, strict=True):
        noise_root[span, span] = root * np.sqrt(2 * len(roots) / SUMS_SHARE) / mu
    drawn = gaussian(derive(seed, "sums"), scatter.class_sums.shape) @ noise_root
    class_sums = scatter.class_sums + drawn - drawn.mean(axis=0)

    spread = np.sqrt(2 / (1 - SUMS_SHARE)) / mu
    counts = scatter.counts + spread * gaussian(derive(seed, "counts"), (classes,))
    least = min(1, rows / classes)
    spare = (counts - least).clip(_SLIVER)
    counts = least + spare * (rows - least * classes) / spare.sum()

    # With as many classes as columns, W gives St away, and its cross blocks hold partners' values.
    blur, expected = np.zeros(scatter.products.shape), 0.0
    for e, f in combinations(range(len(roots)), 2):
        drawn = gaussian(derive(seed, "cross", e, f), (len(roots[e]), len(roots[f])))
        blur[spans[e], spans[f]] = roots[e] @ drawn @ roots[f] / mu
        expected += 2 * np.sum(roots[e] ** 2) * np.sum(roots[f] ** 2) / mu**2
    blur += blur.T
    floor = max(np.abs(np.linalg.eigvalsh(blur)).max(), 1e-6)
    mean = scatter.class_sums.sum(axis=0) / rows
    centred = scatter.products - rows * np.outer(mean, mean)
    products = _spectral(centred + blur, lambda values: values.clip(floor))
    return Noisy(products, class_sums, counts, mean, noise_root, expected)


def denoise(noisy: Noisy) -> tuple[Moments, float]:
    """The moments to solve from, and the share of them that is noise."""
    counts, rows, classes = noisy.counts, noisy.counts.sum(), len(noisy.counts)
    # Directions in which the noise has unit variance, and the rows' own scatter is `strength`.
    root = noisy.noise_root * np.sqrt(1 - 1 / classes)
    inverse = np.linalg.inv(root)
    strength, basis = np.linalg.eigh(inverse @ noisy.products @ inverse)
    strength = strength.clip(_SLIVER**2)
    seen = (noisy.class_sums - np.outer(counts, noisy.mean)) @ inverse @ basis

    chance = np.outer(counts / rows * (1 - counts / rows), strength)
    signal = (np.sum(seen**2 - 1 - chance, axis=1) / np.sum(strength**2)).clip(0)
    real = np.outer(signal, strength**2) + chance
    kept = real / (real + 1)
    sums = seen * kept
    separation = sums**2 / strength / counts[:, None]
    real_sums = np.sum(separation * kept) / max(np.sum(separation), np.finfo(float).tiny)
    real_products = 1 - min(noisy.blur / np.sum(noisy.products**2), 1)

    sums -= np.outer(counts / rows, sums.sum(axis=0))
    # Noise can separate the classes more than perfectly, and Sw would then not be definite.
    weights = np.outer(counts**-0.5, strength**-0.5)
    left, correlations, right = np.linalg.svd(sums * weights, full_matrices=False)
    sums = left * correlations.clip(max=_MOST_CORRELATION) @ right / weights
    means = sums @ basis.T @ root * np.sqrt(rows) / counts[:, None]
    return Moments(noisy.products, means, counts), float(1 - real_sums * real_products)
