import pickle
import re
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.special import log_softmax
from sklearn.base import clone
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import accuracy
from fedlda import FederatedLDA, InputError, api
from helpers import assert_same_up_to_sign, people
from nodes import ROOT

HALVES = [range(6), range(6, 12)]


@pytest.mark.parametrize("names", [np.array([10, -2, 7]), np.array(["b", "007", "7"], object)])
def test_it_is_scikit_learns_lda_with_the_labels_and_the_order_kept(names):
    values, codes = people()
    ours = pickle.loads(pickle.dumps(FederatedLDA(HALVES).fit(values, names[codes])))
    theirs, new = LinearDiscriminantAnalysis().fit(values, names[codes]), people(50, seed=1)[0]
    assert_same_up_to_sign(ours.transform(new), theirs.transform(new), 1e-4)
    assert ours.predict_proba(new) == pytest.approx(theirs.predict_proba(new), abs=1e-4)
    predicted = ours.predict(new)
    assert predicted.dtype == names.dtype and np.array_equal(predicted, theirs.predict(new))


def test_it_passes_scikit_learns_own_checks(monkeypatch):
    run, jobs = api.run, {}

    def run_once(*tables, **settings):
        """The checks fit the same few tables again and again, and each fit is a whole job."""
        key = repr([settings, *((table.schema, table.rows()) for table in tables)])
        if key not in jobs:
            jobs[key] = run(*tables, **settings)
        return jobs[key]

    monkeypatch.setattr(api, "run", run_once)
    model = FederatedLDA([[0], [-1]], accept_exposure=True, accept_drift=True)
    results = check_estimator(model, on_skip=None)
    assert sum(result["status"] == "passed" for result in results) > 50


@pytest.mark.parametrize("classes", [2, 3])
def test_the_decision_function_does_not_saturate(classes):
    values, labels = people(classes=classes)
    far = values[:5] * [[1], [10], [1e3], [1e4], [-1e5]]
    ours = FederatedLDA(HALVES).fit(values, labels).set_output(transform="pandas")
    expected = LinearDiscriminantAnalysis().fit(values, labels).decision_function(far)
    expected = expected if classes == 2 else log_softmax(expected, axis=1)
    assert ours.decision_function(far) == pytest.approx(expected, rel=1e-3, abs=1e-3)


def test_pandas_na_is_a_blank():
    values, labels = people()
    values[::7, 3] = np.nan
    nullable = pd.DataFrame(values).astype("Float64")
    objects = nullable.astype(object).to_numpy()
    assert objects[0, 3] is pd.NA
    expected = FederatedLDA(HALVES).fit(values, labels).predict_proba(values)
    for table in (nullable, objects):
        assert np.allclose(FederatedLDA(HALVES).fit(table, labels).predict_proba(table), expected)
    for kind in ("Int64", "string", "category"):
        with pytest.raises(ValueError, match=r"blank|NaN"):
            FederatedLDA(HALVES).fit(values, pd.Series([pd.NA, *labels[1:]], dtype=kind))


def test_pipelines_and_cross_validation():
    values, labels = people(classes=2)
    ours, theirs = (
        cross_val_score(make_pipeline(StandardScaler(), m), values, labels, cv=2, scoring="roc_auc")
        for m in (FederatedLDA(HALVES), LinearDiscriminantAnalysis())
    )
    assert ours == pytest.approx(theirs, abs=1e-3)
    reducer = FederatedLDA(HALVES, n_components=np.int64(1)).set_output(transform="pandas")
    pipeline = clone(make_pipeline(reducer, LogisticRegression())).fit(*people())
    assert list(pipeline[-1].feature_names_in_) == ["federatedlda0"]


def test_a_grid_search_finds_the_curves_in_a_frame_with_text_and_a_repeated_index():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        rng.normal(size=(600, 3)), columns=["id", "age", "unused"], index=[0] * 600
    )
    frame["town"], frame["branch"] = rng.choice(["a", "b"], 600), rng.integers(3, size=600)
    labels = frame["age"].abs() > 1
    model = FederatedLDA({"bank": ["id", "branch"], "shop": ["age", 3]}, categorical="branch")
    search = GridSearchCV(model, {"curves": [False, True]}, cv=2, error_score="raise")
    best = search.fit(frame, labels).best_estimator_
    assert search.best_params_ == {"curves": True} and search.best_score_ > 0.85
    assert {"bank:branch = 2", "shop:town = b"} < set(best.fitted_.feature_names_)
    assert not any("unused" in name for name in best.fitted_.feature_names_)
    assert np.array_equal(best.predict(pl.from_pandas(frame)), best.predict(frame))
    assert best.predict(frame[:1]).dtype == bool
    with pytest.raises(ValueError, match="feature names"):
        best.predict(frame.iloc[:, ::-1])


def test_epsilon_adds_noise_that_costs_little_on_many_rows(fixed_secrets):
    values, labels = people(4000, classes=2)
    exact, noisy = (FederatedLDA(HALVES, epsilon=e).fit(values, labels) for e in (None, 4))
    assert exact.fitted_.summary.privacy is None and noisy.fitted_.summary.privacy.epsilon == 4
    assert np.abs(exact.predict_proba(values) - noisy.predict_proba(values)).max() > 1e-3
    assert noisy.score(values, labels) == pytest.approx(exact.score(values, labels), abs=0.02)


def test_a_batch_in_another_unit_is_predicted_only_with_accept_drift():
    values, labels = people()
    model, cents = FederatedLDA(HALVES).fit(values, labels), values * ([1] * 11 + [100])
    with pytest.raises(InputError, match="'x11' is over"):
        model.predict(cents)
    expected = LinearDiscriminantAnalysis().fit(values, labels).predict(cents)
    assert np.array_equal(model.set_params(accept_drift=True).predict(cents), expected)


def test_mistakes_raise():
    values, labels = people()
    with pytest.raises(NotFittedError):
        FederatedLDA(HALVES).predict(values)
    for wrong in (12, "income"):
        with pytest.raises(ValueError, match=f"`parties` has {wrong!r}"):
            FederatedLDA([[0], [wrong]]).fit(values, labels)
    with pytest.raises(ValueError, match="one class"):
        FederatedLDA(HALVES).fit(values, labels * 0)
    with pytest.raises(ValueError, match="continuous"):
        FederatedLDA(HALVES).fit(values, values[:, 0])


def test_scikit_learn_is_optional():
    program = "import sys; sys.modules['sklearn'] = None; from fedlda import *; print(run.__name__)"
    program += "; from fedlda import FederatedLDA"
    done = subprocess.run([sys.executable, "-c", program], text=True, capture_output=True)
    assert done.stdout == "run\n" and "fedlda[sklearn]" in done.stderr


def test_the_benchmark_shows_what_a_straight_line_misses():
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(600, 4)), columns=list("abcd"))
    case = accuracy.halved("bent", table, table["d"].abs() > 1)
    plain, *others = (accuracy.held_out_auc(case, m, folds=2) for m in accuracy.MODELS.values())
    assert plain < 0.65 and min(others) > 0.95


def test_the_example_in_the_docs():
    names = {}
    page = (ROOT / "docs/modelling.md").read_text()
    exec(re.search(r"```python\n(.*?)```", page, re.S)[1], names)
    assert names["search"].best_score_ > 0.98
