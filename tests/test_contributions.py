from itertools import permutations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fedlda.maths import shapley
from fedlda.maths.lda import Moments
from helpers import fit, people, read_json, scatters, split


def worth(values, labels):
    if not values.shape[1]:
        return 0
    within, between = scatters(values, labels)
    trace = np.trace(np.linalg.pinv(within + between, rcond=1e-10) @ between)
    rank, rows, freedom = np.linalg.matrix_rank(values - values.mean(0)), len(values), labels.max()
    return freedom - (freedom - trace) * (rows - 1) / (rows - 1 - rank)


def by_every_order(values, labels, widths):
    owners = np.repeat(range(len(widths)), widths)
    orders = list(permutations(range(len(widths))))
    gains = np.zeros(len(widths))
    for order in orders:
        steps = [
            worth(values[:, np.isin(owners, order[:k])], labels) for k in range(len(order) + 1)
        ]
        gains[list(order)] += np.diff(steps)
    return gains / len(orders)


def moments_of(values, labels):
    standard = (values - values.mean(axis=0)) / values.std(axis=0)
    sums = np.eye(labels.max() + 1)[labels].T @ standard
    return Moments.from_sums(standard.T @ standard, sums, np.bincount(labels))


@given(st.integers(0, 999), st.lists(st.integers(0, 4), min_size=1, max_size=3), st.booleans())
def test_values_equal_the_average_over_every_order(seed, widths, split_batches):
    widths = [*widths, 4]
    values, labels = people(300, sum(widths), seed=seed)
    values[:, -1] = values[:, 0] + values[:, 1]
    values[:, -2] += labels
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(shapley, "BATCH_CELLS", 1 if split_batches else 1 << 22)
        found = shapley.contributions(moments_of(values, labels), widths)
    assert found[:, 0] == pytest.approx(by_every_order(values, labels, widths), abs=1e-8)


def test_a_job_reports_them_and_data_parties_get_three_decimals(tmp_path):
    values, labels = people()
    parties = fit(split(values, labels), out=tmp_path).summary.parties
    whole, owners = worth(values, labels), np.arange(12) // 4
    assert [p.shapley for p in parties] == pytest.approx(by_every_order(values, labels, [4] * 3))
    assert sum(p.shapley for p in parties) == pytest.approx(whole)
    assert sum(p.share for p in parties) == pytest.approx(1)
    for seat, party in enumerate(parties):
        assert party.alone == pytest.approx(worth(values[:, owners == seat], labels))
        assert party.without == pytest.approx(whole - worth(values[:, owners != seat], labels))
    theirs = read_json(tmp_path / "members/participant1/summary.json")["parties"]
    assert [p["shapley"] for p in theirs] == [round(p.shapley, 3) for p in parties]


def test_twins_share_equally_and_wide_noise_earns_nothing():
    values, labels = people(1000, 8)
    noise = np.random.default_rng(1).normal(size=(1000, 150))
    table = np.hstack([values, 5 * values[:, 4:], noise])
    _, twin, other, idle = fit(split(table, labels, [4, 4, 4, 150])).summary.parties
    assert twin.shapley == pytest.approx(other.shapley)
    assert twin.without == pytest.approx(0, abs=1e-6)
    assert abs(idle.share) < 0.04


@pytest.mark.parametrize("seed", range(4))
def test_pure_noise_gives_no_shares(seed):
    summary = fit(split(np.random.default_rng(seed).normal(size=(400, 9)), people()[1])).summary
    assert "no better than chance" in summary.finding
    assert {party.share for party in summary.parties} == {None}


def test_too_few_rows_give_no_shares():
    summary = fit(split(*people(30, 28)), accept_exposure=True).summary
    assert "too few" in summary.finding
    assert {party.share for party in summary.parties} == {None}
