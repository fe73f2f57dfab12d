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
    NOISE = "hidden by the noise"


def contributions(moments: Moments, widths: Sequence[int]) -> Floats | NoShares:
    """A row for each party, or why none can be given.

    A row holds its Shapley value, its share of their sum, its worth alone, and what the whole
    loses without it.
    """
    rows, freedom = moments.rows, len(moments.counts) - 1
    tally = np.ones((len(moments.counts), 1))
    tallied, ranks = subset_traces(moments.total, moments.between_root.T, widths, tally)
    traces = tallied[:, 0]
    if ranks[-1] > MAX_RANK_PER_ROW * rows or ranks.max() >= rows - 1:
        return NoShares.TOO_FEW_ROWS
    if _chance_of(traces[-1], int(ranks[-1]), rows, freedom) > CHANCE:
        return NoShares.CHANCE
    worth = freedom - (freedom - traces) * (rows - 1) / (rows - 1 - ranks)
    shapley, alone, without = attributed(worth)
    return np.column_stack([shapley, shapley / shapley.sum(), alone, without])


def attributed(worth: Floats) -> tuple[Floats, Floats, Floats]:
    """From every set's worth: each party's Shapley value, its own, and the loss without it."""
    parties, subsets = len(worth).bit_length() - 1, np.arange(len(worth))
    weights = np.array([1 / (parties * comb(parties - 1, size)) for size in range(parties)])
    bits = 1 << np.arange(parties)
    shapley = np.empty((parties, *worth.shape[1:]))
    for party, bit in enumerate(bits):
        others = subsets[subsets & bit == 0]
        shapley[party] = weights[np.bitwise_count(others)] @ (worth[others | bit] - worth[others])
    return shapley, worth[bits], worth[-1] - worth[subsets[-1] ^ bits]


def _chance_of(trace: float, rank: int, rows: int, freedom: int) -> float:
    """The p-value of Pillai's trace, by his beta approximation."""
    from scipy.special import betaincc

    roots, residual = min(rank, freedom), rows - 1 - max(rank, freedom)
    if roots == 0 or residual <= 0:
        return 1.0
    return float(betaincc(rank * freedom / 2, roots * residual / 2, np.clip(trace / roots, 0, 1)))


def subset_traces(
    total: Floats, vectors: Floats, widths: Sequence[int], tally: Floats
) -> tuple[Floats, Indices]:
    """For every set of parties: v' St^+ v of each column v, times `tally`; and the rank of St.

    Bit e of a set's index is party e.
    """
    # The last party is eliminated most often, so the widest goes first.
    order = sorted(range(len(widths)), key=lambda party: -widths[party])
    starts = np.cumsum([0, *widths])
    at = np.concatenate([np.arange(starts[e], starts[e + 1]) for e in order])
    traces = np.zeros((1 << len(widths), tally.shape[1]))
    ranks = np.zeros(len(traces), np.int64)

    def walk(step: int, subsets: Indices, residuals: Floats) -> None:
        """`residuals` is [St | vectors] of the undecided parties, given each subset's columns."""
        if step == len(order):
            return
        party, width = order[step], widths[order[step]]
        whitened, rank = _whiten(residuals[:, :width, :width], residuals[:, :width, width:])
        rest = residuals[:, width:, width:]
        left = rest.shape[1]
        joined = subsets | 1 << party
        traces[joined] = traces[subsets] + np.sum(whitened[:, :, left:] ** 2, axis=1) @ tally
        ranks[joined] = ranks[subsets] + rank
        complement = rest - whitened[:, :, :left].mT @ whitened
        if rest.size < BATCH_CELLS:
            walk(step + 1, np.concatenate([subsets, joined]), np.concatenate([rest, complement]))
        else:
            walk(step + 1, subsets, rest)
            walk(step + 1, joined, complement)

    walk(0, np.zeros(1, np.int64), np.hstack([total[np.ix_(at, at)], vectors[at]])[None])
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
