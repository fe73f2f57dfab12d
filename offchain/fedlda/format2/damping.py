"""How format 2 took the noise out of a protected job's sums."""

import numpy as np

from fedlda.maths.lda import Moments
from fedlda.protocol.cleaning import capped, clean
from fedlda.protocol.protection import SLIVER, Noisy, count_spread


def denoise(noisy: Noisy) -> tuple[Moments, float]:
    """The moments to solve from, and the share of them that is noise."""
    counts, rows, classes = noisy.counts, noisy.counts.sum(), len(noisy.counts)
    cleaned = clean(noisy)
    products, doubt = cleaned.total, cleaned.doubt
    # Directions in which the noise has unit variance, and the rows' own scatter is `strength`.
    root = noisy.noise_root * np.sqrt(1 - 1 / classes)
    inverse, scaled = np.zeros(root.shape), products.copy()
    for span in noisy.spans:  # the root has a block for each party, and is zero elsewhere
        inverse[span, span] = own = np.linalg.inv(root[span, span])
        scaled[span] = own @ scaled[span]
        scaled[:, span] = scaled[:, span] @ own
    strength, basis = np.linalg.eigh(scaled)
    strength = strength.clip(SLIVER**2)
    seen = noisy.centred_sums @ inverse @ basis

    chance = np.outer(counts / rows * (1 - counts / rows), strength)
    signal = (np.sum(seen**2 - 1 - chance, axis=1) / np.sum(strength**2)).clip(0)
    real = np.outer(signal, strength**2) + chance
    # A class whose count is mostly noise would get a mean far out, and take the first component.
    counted = 1 / (1 + (2 * count_spread(noisy.mu) / counts) ** 4)
    kept = real / (real + 1) * counted[:, None]
    sums = seen * kept
    separation = sums**2 / strength / counts[:, None]
    real_sums = np.sum(separation * kept) / max(np.sum(separation), np.finfo(float).tiny)
    leaning = sums / strength / np.sqrt(counts)[:, None] @ basis.T @ inverse  # St^-1 Sb^(1/2)
    unsure = np.sum(leaning @ doubt * leaning) / max(np.sum(separation), np.finfo(float).tiny)

    sums -= np.outer(counts / rows, sums.sum(axis=0))
    weights = np.outer(counts**-0.5, strength**-0.5)
    left, correlations, right = np.linalg.svd(sums * weights, full_matrices=False)
    sums = left * capped(correlations) @ right / weights
    means = sums @ basis.T @ root * np.sqrt(rows) / counts[:, None]
    return Moments(products, means, counts), float(1 - real_sums / (1 + unsure))
