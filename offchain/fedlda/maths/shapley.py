"""What each party's columns are worth: exact Shapley values of Pillai's trace, net of chance."""

from collections.abc import Sequence
from enum import Enum
from math import comb

import numpy as np

from fedlda.maths.arrays import Floats, Indices
from fedlda.maths.lda import NULL_VARIANCE, Moments

MAX_RANK_PER_ROW = 0.9
CHANCE = 0.001  # how often pure noise may pass for a finding
SHARE = 1  # its place in a party's row of contributions
BATCH_CELLS = 1 << 22


class NoShares(Enum):
    TOO_FEW_ROWS = "too few rows"
    CHANCE = "no better than chance"


def contributions(moments: Moments, widths: Sequence[int]) -> Floats | NoShares:
    """A row for each party, or why none can be given.

    A row holds its Shapley value, its share of their sum, its worth alone, and what the whole
    loses without it.
    """
    rows, freedom = moments.rows, len(moments.counts) - 1
    traces, ranks = subset_traces(moments, widths)
    if ranks[-1] > MAX_RANK_PER_ROW * rows or ranks.max() >= rows - 1:
        return NoShares.TOO_FEW_ROWS
    if _chance_of(traces[-1], int(ranks[-1]), rows, freedom) > CHANCE:
        return NoShares.CHANCE
    worth = freedom - (freedom - traces) * (rows - 1) / (rows - 1 - ranks)

    parties, subsets = len(widths), np.arange(len(worth))
    weights = np.array([1 / (parties * comb(parties - 1, size)) for size in range(parties)])
    bits = 1 << np.arange(parties)
    shapley = np.empty(parties)
    for party, bit in enumerate(bits):
        others = subsets[subsets & bit == 0]
        shapley[party] = weights[np.bitwise_count(others)] @ (worth[others | bit] - worth[others])
    without = worth[-1] - worth[subsets[-1] ^ bits]
    return np.column_stack([shapley, shapley / shapley.sum(), worth[bits], without])


def _chance_of(trace: float, rank: int, rows: int, freedom: int) -> float:
    """The p-value of Pillai's trace, by his beta approximation."""
    from scipy.special import betaincc

    roots, residual = min(rank, freedom), rows - 1 - max(rank, freedom)
    if roots == 0 or residual <= 0:
        return 1.0
    return float(betaincc(rank * freedom / 2, roots * residual / 2, np.clip(trace / roots, 0, 1)))


def subset_traces(moments: Moments, widths: Sequence[int]) -> tuple[Floats, Indices]:
    """tr(St^+ Sb) and the rank of St for every set of parties; bit e of the index is party e."""
    # The last party is eliminated most often, so the widest goes first.
    order = sorted(range(len(widths)), key=lambda party: -widths[party])
    starts = np.cumsum([0, *widths])
    ordered = moments.of(np.concatenate([np.arange(starts[e], starts[e + 1]) for e in order]))
    traces, ranks = np.zeros(1 << len(widths)), np.zeros(1 << len(widths), np.int64)

    def walk(step: int, subsets: Indices, residuals: Floats) -> None:
        """`residuals` holds [St | M'] of the undecided parties, given each subset's columns."""
        if step == len(order):
            return
        party, width = order[step], widths[order[step]]
        whitened, rank = _whiten(residuals[:, :width, :width], residuals[:, :width, width:])
        rest = residuals[:, width:, width:]
        left = rest.shape[1]
        joined = subsets | 1 << party
        traces[joined] = traces[subsets] + np.sum(whitened[:, :, left:] ** 2, axis=(1, 2))
        ranks[joined] = ranks[subsets] + rank
        complement = rest - whitened[:, :, :left].mT @ whitened
        if rest.size < BATCH_CELLS:
            walk(step + 1, np.concatenate([subsets, joined]), np.concatenate([rest, complement]))
        else:
            walk(step + 1, subsets, rest)
            walk(step + 1, joined, complement)

    walk(0, np.zeros(1, np.int64), np.hstack([ordered.total, ordered.between_root.T])[None])
    return traces, ranks


def _whiten(blocks: Floats, beside: Floats) -> tuple[Floats, Indices]:
    """blocks^(-1/2) @ beside, on the live directions only, and how many those are."""
    width = blocks.shape[1]
    try:
        # Cholesky is several times quicker, and succeeds just when every direction is live.
        np.linalg.cholesky(blocks - NULL_VARIANCE * np.eye(width))
    except np.linalg.LinAlgError:
        variances, directions = np.linalg.eigh(blocks)
        live = variances >= NULL_VARIANCE
        scales = live / np.sqrt(np.maximum(variances, NULL_VARIANCE))
        return (directions.mT @ beside) * scales[:, :, None], live.sum(axis=1)
    return np.linalg.inv(np.linalg.cholesky(blocks)) @ beside, np.full(len(blocks), width)
