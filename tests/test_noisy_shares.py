"""A protected job's shares: how near they are, what their errors claim, and what cannot buy one."""

import numpy as np
import pytest

from fedlda.maths.shapley import SHARE, NoShares
from fedlda.protocol.shares import ERROR
from sums_only import scatter_of, solved, white

ROWS = 10_000
RNG = np.random.default_rng(0)
VALUES, JUNK = RNG.normal(size=(ROWS, 9)), RNG.normal(size=(ROWS, 40))
VALUES[:, 3] += VALUES[:, 0]
RISK = VALUES @ [0.5, 0.2, 0, 0.3, 0.4, 0, 0.3, 0, 0] + RNG.normal(size=ROWS)
BLOCKS = list(map(white, np.hsplit(VALUES, 3)))


def classes(*quantiles):
    return np.searchsorted(np.quantile(RISK, quantiles), RISK)


def worth(blocks, labels, runs=1, **terms):
    scatter, widths = scatter_of(blocks, labels), [block.shape[1] for block in blocks]
    return np.array([solved(scatter, widths, seed, **terms).worth for seed in range(runs)])


@pytest.mark.parametrize("quantiles", [[0.9], [0.3, 0.6, 0.8, 0.9, 0.95]])
def test_they_centre_on_the_exact_ones_and_scatter_as_their_errors_say(quantiles):
    labels, coverage = classes(*quantiles), [1, 0.8, 0.6]
    exact = worth(BLOCKS, labels, epsilon=None, coverage=coverage)[0, :, SHARE]
    noisy = worth(BLOCKS, labels, 60, epsilon=1.5, coverage=coverage)
    gaps, errors = noisy[:, :, SHARE] - exact, noisy[:, :, ERROR]
    assert np.abs(gaps.mean(axis=0)).max() < 0.02
    assert 0.58 < np.mean(np.abs(gaps) < errors) < 0.8 and np.mean(np.abs(gaps) < 2 * errors) > 0.9


IDLE = {
    "noise": white(JUNK),
    "markers": white(np.eye(ROWS, 20) + 1e-6 * JUNK[:, :20]),
    "a constant, which no proof refuses": np.full((ROWS, 1), ROWS**-0.5),
}


@pytest.mark.parametrize("kind", IDLE)
def test_a_party_that_knows_nothing_gets_nothing(kind):
    found = worth([*BLOCKS, IDLE[kind]], classes(0.7), 8)
    assert abs(found[:, -1, SHARE].mean()) < 0.015


def test_junk_columns_gain_a_real_party_nothing():
    padded = white(np.hstack([VALUES[:, 6:], JUNK]))
    plain, more = (worth([*BLOCKS[:2], own], classes(0.7), 8)[:, 2] for own in (BLOCKS[2], padded))
    assert more[:, SHARE].mean() < plain[:, SHARE].mean() + 0.01


def test_one_mistyped_label_does_not_drown_them():
    labels = classes(0.7)
    plain, typed = (worth(BLOCKS, it)[0] for it in (labels, np.append(2, labels[1:])))
    assert typed[:, SHARE] == pytest.approx(plain[:, SHARE], abs=0.04)
    assert typed[:, ERROR].max() < 0.02


@pytest.mark.parametrize("epsilon", [0.5, 4, 100])
def test_labels_that_no_column_predicts_give_none(epsilon):
    for seed in range(10):
        labels = np.random.default_rng(seed).integers(3, size=ROWS)
        found = solved(scatter_of(BLOCKS, labels), [3, 3, 3], seed, epsilon=epsilon)
        assert found.worth is NoShares.NOISE
