"""Cheats that are consistent in every message, which only the proofs can stop."""

from dataclasses import replace
from itertools import pairwise, starmap

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from bench import BANK, COORDINATOR, SHOP, TELCO, corrupt
from fedlda.errors import Reason
from fedlda.maths.ring import from_floats
from fedlda.protocol import folds as fold_step
from fedlda.protocol import labels as label_step
from fedlda.protocol import submit
from fedlda.protocol.proofs import Claim
from fedlda.wire.manifest import BLOCK_ROWS
from helpers import assert_same_up_to_sign, fit, in_people_order, people, pooled, split
from test_lies import in_matrix


def stopped(job):
    job.play()
    assert job.history.complaint.sender == COORDINATOR
    return job.history.complaint.reason, job.accused()


def reporting(variances):
    """The folds of B add up to these, on the diagonal."""

    def edit(folds, ring):
        share = np.diag(variances) * ring.length**2 / len(folds)
        return from_floats(np.broadcast_to(share, folds.shape))

    return in_matrix("B", "F2", edit)


def in_rows(monkeypatch, seat, edit):
    """The party masks other rows than its whitened ones, with check columns to match."""

    def change(checked, plan, *_):
        data = edit(checked[:-4].copy(), plan.shapes.ring)
        return np.vstack([data, plan.checks @ data])

    monkeypatch.setattr(submit, "to_ring", for_seat(seat, submit.to_ring, change))


def for_seat(seat, honest, change):
    def maybe(plan, *more):
        value = honest(plan, *more)
        return change(value, plan, *more) if plan.seat == seat else value

    return maybe


@pytest.fixture
def with_noise_party():
    values, labels = people(600, 8)
    noise = np.random.default_rng(1).normal(size=(600, 30))
    return split(np.hstack([values, noise]), labels, [4, 4, 30])


@pytest.mark.usefixtures("word_bits")
def test_noise_that_understates_its_block_gains_no_share(bench, monkeypatch, with_noise_party):
    corrupt(monkeypatch, TELCO, *reporting([30 - 29 * 0.012, *[0.012] * 29]))
    assert stopped(bench(with_noise_party)) == (Reason.OWN_BLOCK, {TELCO})


@pytest.mark.usefixtures("word_bits")
def test_nor_by_longer_columns_that_it_calls_white(bench, monkeypatch, with_noise_party):
    in_rows(monkeypatch, TELCO, lambda data, _: data * np.uint64(2))
    corrupt(monkeypatch, TELCO, *reporting(np.ones(30)))
    assert stopped(bench(with_noise_party)) == (Reason.OWN_BLOCK, {BANK, TELCO})


@pytest.mark.usefixtures("word_bits")
def test_a_column_whose_square_wraps_round(bench, monkeypatch):
    """Adding half the modulus to an even cell changes no product of even cells."""

    def wrapped(data, ring):
        data &= ~np.uint64(1)
        data[0, :1] += np.uint64(2 ** (ring.bits - 1))
        return data

    in_rows(monkeypatch, TELCO, wrapped)
    job = bench()
    assert stopped(job) == (Reason.OWN_BLOCK, {BANK, TELCO})
    assert any("wrapped round" in check.detail for check in job.audit().checks)


@pytest.mark.usefixtures("word_bits")
def test_a_column_whose_square_is_too_large_by_a_sixteenth_of_the_modulus(bench, monkeypatch):
    def longer(data, _):
        data[0] = from_floats(data[0].view(np.int64) * np.sqrt(17))
        return data

    def less(folds, ring):
        false = folds.copy()
        false[:, 0, 0] -= np.uint64(2 ** (ring.bits - 4))
        return false

    monkeypatch.setattr(fold_step, "_MOST_FOLDS", 1)
    in_rows(monkeypatch, TELCO, longer)
    corrupt(monkeypatch, TELCO, *in_matrix("B", "F2", less))
    assert stopped(bench()) == (Reason.OWN_BLOCK, {BANK, TELCO})


@pytest.mark.usefixtures("word_bits")
def test_a_false_cross_block_that_two_participants_agree_on(bench, monkeypatch):
    """They share their K, so the change passes the check columns."""
    plan_submit, mask_block = submit.plan_submit, submit.mask_block
    shared = np.random.default_rng(0).integers(2**64, size=(4, 4), dtype=np.uint64)
    extend = np.vstack([np.eye(4, dtype=np.uint64), shared])

    def colluding(me, *more):
        return replace(plan_submit(me, *more), checks=shared)

    def lying(value, plan, *_):
        change = np.full((4, 4), plan.shapes.ring.length**2 / 64).astype(np.uint64)
        value[1].V[TELCO] += extend @ change @ extend.T
        return value

    monkeypatch.setattr(submit, "plan_submit", colluding)
    monkeypatch.setattr(submit, "mask_block", for_seat(SHOP, mask_block, lying))
    assert stopped(bench()) == (Reason.CROSS_BLOCK, {BANK, SHOP, TELCO})


@pytest.mark.parametrize("widths", [[4, 4, 4], [0, 6, 6]])
@pytest.mark.parametrize("cheat", ["weighted", "wrapped"])
def test_labels_that_are_not_zero_or_one(bench, monkeypatch, word_bits, widths, cheat):
    """The counts still add up to the rows, and every product is made from the same labels."""

    def false_labels(codes, classes):
        labels = np.eye(classes, dtype=np.uint64).take(codes, axis=1)
        first, second = np.flatnonzero(codes == 0)[:2]
        step = np.uint64(1 if cheat == "weighted" else 2 ** (word_bits - 1))
        labels[0, [first, second]] += np.array([step, ~step + np.uint64(1)])
        return labels

    def sets_of(sets, number, codes):
        padded, change = honest(sets, number, codes), false_labels(codes[0], 3)
        change -= np.eye(3, dtype=np.uint64).take(codes[0], axis=1)
        return padded + np.hstack(list(sets.mixers)).T @ change

    honest = label_step.label_block
    monkeypatch.setattr(label_step, "label_block", sets_of)
    monkeypatch.setattr(submit, "indicators", false_labels)
    assert stopped(bench(split(*people(), widths))) == (Reason.LABEL_SETS, {BANK, SHOP})


@pytest.mark.parametrize(
    ("rows", "widths", "classes"),
    [
        (20, [2, 2], 2),
        (200, [0, 3, 3], 3),
        (200, [3, 0, 3], 3),
        (400, [1] * 16, 3),
        (900, [9] * 3, 100),
    ],
    ids=["20 rows", "labels only", "a witness of width 0", "16 parties", "100 classes"],
)
@pytest.mark.parametrize("epsilon", [None, 4])
def test_no_honest_job_is_accused(bench, rows, widths, classes, epsilon):
    values, labels = people(rows, sum(widths), classes)
    values[:, -1] = np.arange(rows) == 0  # one row is a whole column
    job = bench(split(values, labels, widths), accept_exposure=True, epsilon=epsilon)
    job.play()
    assert job.audit().ok


@given(st.integers(1, 5 * BLOCK_ROWS), st.integers(1, 512))
def test_folds_do_not_depend_on_the_row_blocks(rows, folds):
    claim, found = (
        Claim("", Reason.OWN_BLOCK, 0, {}, None, rows, min(folds, rows)),
        np.full(rows, -1),
    )
    for block, start in enumerate(range(0, rows, BLOCK_ROWS)):
        part = found[start : start + BLOCK_ROWS]
        met, bounds = claim.cuts(block, len(part))
        for fold, cut in zip(met, starmap(slice, pairwise(bounds)), strict=True):
            part[cut] = fold
    sizes = np.diff(np.arange(claim.folds + 1) * rows // claim.folds)
    assert np.array_equal(found, np.repeat(range(claim.folds), sizes))


def test_one_row_of_nines_does_not_erase_a_party():
    values, labels = people(600)
    values[0, 4:8] = 999_999
    frames = split(values, labels, strangers=0)
    scores = fit(frames).transform(*frames)
    expected = LinearDiscriminantAnalysis(solver="eigen").fit(values, labels).predict_proba(values)
    assert np.allclose(in_people_order(scores, 600, "^p_"), expected, atol=1e-4)


def test_two_timestamps_keep_the_signal_in_their_gap():
    values, labels = people(600)
    opened = 1.7e9 + np.random.default_rng(0).uniform(0, 3e7, 600).round()
    gap = (300 + 60 * (values[:, 5] + labels)).round()
    values[:, 4], values[:, 5] = opened, gap
    expected = pooled(values, labels)
    values[:, 5] += opened
    fitted = fit(split(values, labels, strangers=0))
    assert_same_up_to_sign(in_people_order(fitted.reduced, 600), expected, 1e-5)


@pytest.mark.parametrize(
    ("copy", "gap", "told"), [(5, 0, 0), (5, 1e-8, 1), (9, 0, 0), (9, 1e-5, 1)]
)
def test_a_direction_that_is_dropped_is_named_unless_it_is_exactly_dependent(copy, gap, told):
    values, labels = people()
    values[:, copy] = 3 * values[:, 4] + gap * values[:, copy]
    notices = fit(split(values, labels)).summary.notices
    assert sum("1 combination of columns" in notice for notice in notices) == told
