from itertools import pairwise

import msgspec
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.metrics import roc_auc_score

import fedlda
from fedlda.encoding.columns import Column, Notation
from fedlda.encoding.curves import SAMPLE_ROWS
from fedlda.encoding.encoder import Encoder
from fedlda.encoding.features import FEW_ROWS, Feature, choose_features, tally
from helpers import assert_same_up_to_sign, fit, in_people_order, people, pooled, split

X = [Column("x", "number")]


def choose(values, columns=X, pieces=1, guarded=True, curves=True, **more):
    cells = np.asarray(values, float).reshape(len(values), -1)
    tallies = [
        tally(columns, piece, np.arange(len(piece)), curves=curves, **more)
        for piece in (np.array_split(cells, pieces))
    ]
    return choose_features(columns, tallies, len(cells), guarded, curves=curves)


def knots(values, **more):
    return sorted({end for f in choose(values, **more)[0] for end in f.span or ()})


def test_knots_are_quantiles_however_the_table_is_cut_or_ordered():
    values = np.random.default_rng(0).lognormal(size=100_001)
    expected = np.quantile(values, np.linspace(0.01, 0.99, 6), method="inverted_cdf").tolist()
    assert knots(values) == knots(np.sort(values), pieces=7, total=len(values)) == expected
    assert [len(knots(values[:rows])) for rows in (499, 500, 1500, 5000)] == [3, 4, 5, 6]


def test_a_large_table_is_sampled_evenly_whatever_its_order_and_pieces():
    values = np.arange(600_000.0) % 2 * 300_000 + np.arange(600_000) // 2
    pieces = np.split(values[:, None], [0, 10, 50_000])
    found = []
    for total in (0, len(values)):
        tallies = [tally(X, p, np.arange(len(p)), curves=True, total=total) for p in pieces]
        found.append(choose_features(X, tallies, len(values), True, curves=True)[0])
    assert sum(len(t.sample.cells) for t in tallies) <= SAMPLE_ROWS + len(pieces)
    assert found[0] == found[1]
    ends = [found[0][0].span[0], *(feature.span[1] for feature in found[0])]
    assert np.array(ends) / len(values) == pytest.approx(np.linspace(0.01, 0.99, 6), abs=1e-3)


def test_ties_and_outliers():
    rng = np.random.default_rng(0)
    assert knots([0] * 9990 + [1] * 10) == [0, 1]
    assert knots([0] * 500 + [1] * 500 + [999] * 4) == [0, 1]
    mostly_zero = knots(np.r_[np.zeros(19_900), 1 + rng.random(100)])
    assert mostly_zero[0] == 0 and len(mostly_zero) >= 5
    assert max(knots(np.r_[rng.random(60), [1e12] * 4])) < 1


@pytest.mark.parametrize("rows", [100, 400, 1400])
@pytest.mark.parametrize("sign", [1, -1])
def test_a_column_that_is_mostly_zero_can_step_there(rows, sign):
    values = sign * np.r_[np.zeros(rows * 3 // 5), 1 + np.arange(rows * 2 // 5) % 20]
    assert sorted(map(abs, knots(values)))[:2] == [0, 1]


def test_a_column_that_varies_on_few_rows_is_left_out_or_stays_straight():
    features, notices = choose([0] * 100 + [1] * 4)
    assert not features and "fewer than 5 rows differ" in notices[0]
    assert [f.span for f in choose([0] * 100 + [1] * 4, guarded=False)[0]] == [None]
    assert [f.span for f in choose([-3, -2, -1] + [0] * 100 + [1, 2, 3])[0]] == [None]


def test_blanks_get_a_flag_unless_it_would_mark_few_rows():
    def names(values, **more):
        return [feature.name for feature in choose(values, **more)[0]]

    assert names([0, 1] * 20 + [np.nan] * 5) == ["x from 0 to 1", "x = (blank)"]
    assert names([0, 1] * 20 + [np.nan] * 4) == ["x from 0 to 1"]
    assert names([0, 1] * 20 + [np.nan], guarded=False) == ["x from 0 to 1", "x = (blank)"]
    assert names([1, np.nan] * 20) == ["x = (blank)"]
    assert names([np.nan] * 40) == names([np.nan] * 40 + [1, 2, 3, 4]) == []


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.floats(-1e9, 1e9) | st.just(np.nan), st.integers(1, 400)), min_size=1))
def test_every_feature_varies_on_enough_rows_and_is_centred(runs):
    values = np.repeat(*zip(*runs, strict=True))
    features = choose(values, pieces=3)[0]
    encoded = Encoder(X, features)(values[:, None])
    for feature, column in zip(features, encoded.T, strict=True):
        assert len(column) - np.unique(column, return_counts=True)[1].max() >= FEW_ROWS
        assert abs(column.mean()) <= 1e-9 * max(abs(column).max(), abs(feature.mean), 1e-300)
        assert feature.name.startswith("x")
    spans = [feature.span for feature in features if feature.span]
    for (low, knot), (same, high) in pairwise(spans):
        assert knot == same and np.sum((low < values) & (values < high)) >= FEW_ROWS


def test_pieces_flags_and_categories_side_by_side():
    comma = Notation("comma")
    columns = [Column("kind", "category", ("a", "b"), comma), Column("x", "number", (), comma)]
    cells = np.column_stack([np.arange(40) % 2, [0, 10, 20, np.nan] * 10])
    features = choose(cells, columns)[0]
    assert {feature.notation for feature in features} == {comma}
    new = np.array([[0, -99], [1, 15], [np.nan, 1e9], [0, np.nan]])
    assert Encoder(columns, features)(new) + [f.mean for f in features] == pytest.approx(
        np.array(
            [[1, 0, 0, 10, 0], [0, 1, 10, 15, 0], [0.5, 0.5, 10, 20, 0], [1, 0, 20 / 3, 40 / 3, 1]]
        )
    )


def test_names_and_storage():
    def name(kind, *span):
        return Feature("x", kind, 0.0, span=span).name

    assert name("number", 1200.4, 35000.77) == "x from 1200 to 35001"
    assert name("number", -1e-9, 0.123456) == "x from 0 to 0.123"
    assert name("date", 19723.0, 19754.0) == "x from 2024-01-01 to 2024-02-01"
    features = choose([0, 1, 2, np.nan] * 20)[0]
    assert msgspec.json.decode(msgspec.json.encode(features), type=list[Feature]) == features
    assert choose([0, 1] * 20, curves=False)[0] == [Feature("x", "number", 0.5)]
    with pytest.raises(msgspec.ValidationError, match="span"):
        msgspec.convert({"column": "x", "kind": "number", "mean": 0, "span": [1, 1]}, Feature)


def test_a_curve_finds_a_bend_and_a_telling_blank_that_a_line_misses():
    rng = np.random.default_rng(0)
    labels = rng.random(6000) < 0.3
    cells = rng.normal(size=(6000, 1)) * (1 + 2 * labels[:, None])
    cells[labels & (rng.random(6000) < 0.3)] = np.nan
    auc = {}
    for curves in (False, True):
        encoded = Encoder(X, choose(cells[:3000], curves=curves)[0])(cells)
        model = LinearDiscriminantAnalysis().fit(encoded[:3000], labels[:3000])
        auc[curves] = roc_auc_score(labels[3000:], model.decision_function(encoded[3000:]))
    assert auc[False] < 0.55 and auc[True] > 0.82


def test_a_job_with_curves_is_pooled_lda_on_the_pieces_and_its_stored_model_agrees(tmp_path):
    values, labels = people(columns=4)
    values[::9, 1], values[:, 3] = np.nan, (values[:, 3] * 100).round() + 19_000
    frames = split(values, labels, widths=[2, 2], strangers=0)
    frames[1]["x3"] = pd.to_datetime(frames[1]["x3"], unit="D")
    fitted = fit(frames, curves=True, out=tmp_path)

    pieces = [np.isnan(values[:, 1])]
    for column in values.T:
        ends = np.sort(column[~np.isnan(column)])[[FEW_ROWS - 1, -FEW_ROWS]]
        middle = np.nanquantile(column, 0.5, method="inverted_cdf")
        for clipped in (column.clip(ends[0], middle), column.clip(middle, ends[1])):
            pieces.append(np.nan_to_num(clipped, nan=np.nanmean(clipped)))
    expected = pooled(np.column_stack(pieces), labels)
    for reduced in (fitted.reduced, fedlda.transform(tmp_path, *frames)):
        assert_same_up_to_sign(in_people_order(reduced, 400), expected, 1e-5)
    assert fitted.feature_names_[-1].startswith("participant1:x3 from 202")
