import warnings

import msgspec
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import stats
from sklearn import metrics

from fedlda.encoding.model import Decision
from fedlda.maths import classify
from fedlda.maths.calibration import Calibration, calibrate
from fedlda.maths.validation import Gain, accuracy_gain, auc_gain, roc_points, score_bands
from fedlda.report.quality import HELD_OUT
from fedlda.report.scores import Outcomes, Scored


def as_odds(scores):
    return np.column_stack([np.zeros(len(scores)), scores])


def tied_scores(rows=300, seed=0):
    rng = np.random.default_rng(seed)
    positive = rng.random(rows) < 0.3
    baseline = rng.normal(size=rows) + 0.5 * positive
    return (baseline + rng.normal(size=rows) + positive).round(), baseline.round(1), positive


def test_auc_and_ks_are_scipys():
    scores, _, positive = tied_scores()
    sides = scores[positive], scores[~positive]
    assert classify.ranking(scores, positive.astype(np.uint8)) == pytest.approx(
        {
            "auc": stats.mannwhitneyu(*sides).statistic / len(sides[0]) / len(sides[1]),
            "ks": stats.ks_2samp(*sides).statistic,
        }
    )


def test_the_gain_in_auc_agrees_with_a_paired_bootstrap():
    scores, baseline, positive = tied_scores()

    def difference(rows):
        a, b = (stats.rankdata(s[rows])[positive[rows]].mean() for s in (scores, baseline))
        return (a - b) / np.sum(~positive[rows])

    found = auc_gain(scores, baseline, positive, np.arange(300))
    aucs = [metrics.roc_auc_score(positive, s) for s in (scores, baseline)]
    assert found.value == pytest.approx(aucs[0] - aucs[1])
    draws = [difference(rows) for rows in np.random.default_rng(0).integers(300, size=(1000, 300))]
    assert found.high - found.low == pytest.approx(2 * 1.96 * np.std(draws), rel=0.08)


def coverage(gains, truth):
    return np.mean([gain.low <= truth <= gain.high for gain in gains])


@pytest.mark.parametrize(
    ("cases", "own", "added", "rows_each", "most"),
    [
        (5, 2.5, 2, 1, 1),
        (10, 1, 3, 1, 1),
        (30, 3.3, 3, 1, 1),
        (150, 0.5, 0.7, 1, 0.97),
        (60, 0.5, 0.7, 6, 0.98),
    ],
)
def test_the_interval_of_auc_covers_the_truth(cases, own, added, rows_each, most):
    rng, people = np.random.default_rng(0), np.arange(cases + 300).repeat(rows_each)
    positive, gains = people < cases, []
    for _ in range(600):
        first, second = rng.normal(size=(2, cases + 300))[:, people]
        alone = first + own * positive
        gains.append(auc_gain(alone + second + added * positive, alone, positive, people))
    truth = stats.norm.cdf((own + added) / 2) - stats.norm.cdf(own / 2**0.5)
    assert 0.935 < coverage(gains, truth) <= most


def test_the_interval_of_auc_allows_for_people_with_rows_of_both_classes():
    rng, people = np.random.default_rng(0), np.arange(150).repeat(4)
    positive, gains = np.arange(600) % 4 == 0, []
    for _ in range(600):
        alone = rng.normal(size=600) + positive
        gains.append(auc_gain(alone + rng.normal(size=150)[people], alone, positive, people))
    assert 0.935 < coverage(gains, stats.norm.cdf(0.5) - stats.norm.cdf(0.5**0.5)) < 0.99


@pytest.mark.parametrize(("count", "rows_each"), [(40, 1), (1000, 1), (60, 12)])
def test_the_interval_of_accuracy_covers_the_truth(count, rows_each):
    people = np.arange(count).repeat(rows_each)
    draws = np.random.default_rng(0).random((1000, count))[:, people]
    found = [accuracy_gain(draw < 0.8, (draw > 0.05) & (draw < 0.7), people) for draw in draws]
    found += [accuracy_gain(draw < 0.8, (draw > 0.2) & (draw < 0.85), people) for draw in draws]
    assert 0.93 < coverage(found, 0.15) < 0.975


def test_past_two_classes_the_gain_is_in_accuracy_over_all_the_rows():
    rng = np.random.default_rng(0)
    labels = rng.integers(3, size=9001).astype(np.uint8)
    decision = Decision(priors=[1 / 3] * 3, centroids=np.eye(3).tolist())
    rows = [np.eye(3)[labels] + spread * rng.normal(size=(9001, 3)) for spread in (0.5, 2)]
    people = np.arange(9001)
    found = Outcomes(HELD_OUT, *(Scored(decision, it) for it in rows), labels, people).quality()
    pooled, alone = (metrics.accuracy_score(labels, it.argmax(axis=1)) for it in rows)
    assert (found.pooled, found.alone) == ({"accuracy": pooled}, {"accuracy": alone})
    assert found.gain.value == pytest.approx(pooled - alone)


def test_gains_on_too_little():
    scores, flags, people = np.arange(4.0), np.arange(4) == 3, np.arange(4)
    assert auc_gain(scores, -scores, flags, people) == Gain(1, -1, 1)
    assert auc_gain(scores, scores, scores > 1, people) == Gain(0, -1, 1)
    assert auc_gain(scores, scores, scores > 9, people) is None
    assert accuracy_gain(flags[:0], flags[:0], people[:0]) is None


def test_roc_points_are_scikit_learns():
    scores, _, positive = tied_scores()
    expected = metrics.roc_curve(positive, scores, drop_intermediate=False)[:2]
    assert roc_points(scores, positive) == pytest.approx(np.transpose(expected))
    scores = np.random.default_rng(1).normal(size=300) + positive
    few = roc_points(scores, positive, most=50)
    assert len(few) <= 50 and few[[0, -1]].tolist() == [[0, 0], [1, 1]]
    assert metrics.auc(*few.T) == pytest.approx(metrics.roc_auc_score(positive, scores), abs=0.005)
    assert roc_points(scores, positive & False).shape == (0, 2)


def test_bands_are_even_and_keep_ties_together():
    predicted = np.random.default_rng(0).permutation(100) / 100
    bands = score_bands(predicted, predicted >= 0.95)
    assert [band.rows for band in bands] == [10] * 10
    assert msgspec.structs.astuple(bands[0]) == pytest.approx((10, 0.9, 0.99, 0.945, 0.5))
    assert [band.rows for band in score_bands(predicted.clip(0.7), predicted > 0)] == [10, 10, 80]
    assert score_bands(predicted[:0], predicted[:0] > 0) == []


@pytest.mark.parametrize("rare", [0, 1])
def test_calibration_mends_every_band_of_a_skewed_score_and_keeps_its_order(rare):
    rng = np.random.default_rng(0)
    risk = rng.normal(size=60_000)
    happened = rng.random(len(risk)) < 1 / (1 + np.exp(2.5 - risk))
    odds, labels = as_odds(np.exp(risk) - 4), happened.astype(np.uint8)
    odds, labels = (odds, labels) if rare else (odds[:, ::-1], 1 - labels)
    fitted = calibrate(odds[:20_000], labels[:20_000], np.arange(20_000))
    fitted = msgspec.json.decode(msgspec.json.encode(fitted), type=Calibration)
    raw, mended = (classify.probabilities(o[20_000:])[:, rare] for o in (odds, fitted(odds)))
    errors = [
        max(abs(band.predicted - band.observed) for band in score_bands(p, happened[20_000:]))
        for p in (raw, mended)
    ]
    assert errors[0] > 0.15 and errors[1] < 0.025
    assert np.all(np.diff(mended[np.argsort(risk[20_000:])]) > 0)


def test_calibration_of_many_classes_comes_near_the_truth():
    rng = np.random.default_rng(0)
    truth = rng.normal(size=(8000, 4)) * 1.5
    labels = (truth + rng.gumbel(size=truth.shape)).argmax(axis=1).astype(np.uint8)
    boastful = 3 * truth + [1, 0, 0, -1]
    mended = calibrate(boastful[:3000], labels[:3000], np.arange(3000))(boastful)
    best, raw, ours = (
        metrics.log_loss(labels[3000:], classify.probabilities(odds[3000:]))
        for odds in (truth, boastful, mended)
    )
    assert raw > best + 0.3 and ours < best + 0.02


@pytest.mark.parametrize(
    ("cases", "rows_each", "fitted"),
    [(1, 1, False), (19, 1, False), (20, 1, True), (48, 12, False)],
)
def test_calibration_needs_twenty_people_of_the_rarest_class(cases, rows_each, fitted):
    rows = np.arange(2000)
    labels = (rows < cases).astype(np.uint8)
    odds = as_odds(np.random.default_rng(0).normal(size=2000) + labels)
    assert bool(calibrate(odds, labels, rows // rows_each)) == fitted


def test_perfect_separation_gives_confidence_but_not_certainty():
    rows = np.arange(100)
    labels = (rows % 2).astype(np.uint8)
    odds = as_odds(np.random.default_rng(0).normal(size=100) + 1000.0 * labels - 500)
    right = classify.probabilities(calibrate(odds, labels, rows)(odds))[rows, labels]
    assert right.min() > 0.9 and right.max() < 0.9999


@settings(max_examples=120, derandomize=True, deadline=None)
@given(st.data(), st.sampled_from([0, 1, 39, 40, 90]), st.integers(2, 4))
def test_calibration_never_raises_or_warns(data, rows, classes):
    odds = data.draw(arrays(float, (rows, classes), elements=st.floats(-3, 3) | st.floats()))
    labels = np.array(data.draw(st.permutations(range(rows))), np.uint8) % classes
    with warnings.catch_warnings(action="error"):
        fitted = calibrate(odds, labels, np.arange(rows))
        assert (fitted is None) == (rows < 20 * classes)
        if fitted:
            assert np.isfinite(fitted(odds)).all()
