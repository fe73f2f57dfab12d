"""Whole jobs against scikit-learn, SciPy and the patent's own steps."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import block_diag, eigh, orthogonal_procrustes
from sklearn import datasets
from sklearn.covariance import oas
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.preprocessing import scale

from bench import COORDINATOR
from fedlda import InputError
from fedlda.agents import solving
from fedlda.protocol import submit
from fedlda.wire import manifest
from helpers import (
    assert_same_up_to_sign,
    eigenvalues_of,
    fit,
    in_people_order,
    people,
    pooled,
    scatters,
    split,
)


def assert_pooled(fitted, values, labels):
    expected = pooled(values, labels)
    assert_same_up_to_sign(in_people_order(fitted.reduced, len(values)), expected)
    assert fitted.eigenvalues_ == pytest.approx(eigenvalues_of(expected, labels), rel=1e-6)


@pytest.mark.parametrize("name", ["iris", "wine", "breast_cancer", "digits"])
def test_public_tables(name):
    values, labels = getattr(datasets, f"load_{name}")(return_X_y=True)
    fitted = fit(split(values, labels), accept_exposure=name == "digits")
    assert_pooled(fitted, values, labels)
    ratios = LinearDiscriminantAnalysis().fit(values, labels).explained_variance_ratio_
    assert fitted.explained_variance_ratio_ == pytest.approx(ratios, abs=1e-6)


@pytest.mark.parametrize("name", ["iris", "wine", "breast_cancer", "digits"])
def test_public_tables_with_shrinkage(name):
    values, labels = getattr(datasets, f"load_{name}")(return_X_y=True)
    fitted = fit(split(values, labels), shrinkage=0.2, accept_exposure=True)
    standard = scale(values[:, values.std(axis=0) > 0])
    # scikit-learn shrinks each class's covariance, which adds up to our Sw.
    model = LinearDiscriminantAnalysis(solver="eigen", shrinkage=0.2).fit(standard, labels)
    vectors = eigh(scatters(standard, labels)[1], model.covariance_)[1]
    expected = standard @ vectors[:, ::-1][:, : labels.max()]
    assert_same_up_to_sign(in_people_order(fitted.reduced, len(values)), expected)


@given(
    seed=st.integers(0, 2**32),
    widths=st.lists(st.integers(1, 5), min_size=2, max_size=6),
    classes=st.integers(2, 7),
    constant=st.booleans(),
    duplicated=st.booleans(),
    clear_labels=st.booleans(),
    label_sets=st.integers(2, 5),
)
def test_any_table(seed, widths, classes, constant, duplicated, clear_labels, label_sets):
    rng = np.random.default_rng(seed)
    values, labels = people(300, sum(widths) + 2, classes, seed)
    values = (values + 3 * rng.normal(size=values.shape[1])) * 10 ** rng.uniform(
        -9, 12, values.shape[1]
    )
    independent = values[:, [True] * sum(widths) + [not constant, not duplicated]]
    if constant:
        values[:, -2] = 0.1
    if duplicated:
        values[:, -1] = -3 * values[:, rng.integers(sum(widths))]
    frames = split(values, labels, [*widths[:-1], widths[-1] + 2], seed)
    assert_pooled(
        fit(frames, clear_labels=clear_labels, label_sets=label_sets), independent, labels
    )


@pytest.mark.parametrize(
    ("rows", "widths", "classes"),
    [(400, [2] * 16, 3), (400, [0, 3, 3], 3), (400, [3, 0], 2)],
    ids=["16 parties", "labels only", "IDs only"],
)
def test_the_edges_of_size(rows, widths, classes):
    values, labels = people(rows, sum(widths), classes)
    assert_pooled(fit(split(values, labels, widths)), values, labels)


def test_a_hundred_classes():
    values, labels = people(3000, 110, 100)
    fitted, expected = fit(split(values, labels, [60, 50])), pooled(values, labels)
    assert fitted.eigenvalues_ == pytest.approx(eigenvalues_of(expected, labels), rel=1e-6)
    # Among 99 eigenvalues some nearly tie, and then only the space that they span is sharp.
    ours = in_people_order(fitted.reduced, 3000)
    assert_same_up_to_sign(ours @ orthogonal_procrustes(ours, expected)[0], expected)


def test_many_blocks_and_pieces_with_heavy_tails(monkeypatch):
    for module in ("fedlda.wire.manifest", "fedlda.store.reading"):
        monkeypatch.setattr(f"{module}.PAGE_LINKS", 16)
    values, labels = people(38 * manifest.BLOCK_ROWS + 5, 48)
    values[:, 0] = np.random.default_rng(0).standard_cauchy(len(values))
    assert_pooled(fit(split(values, labels, [4, 40, 4]), joint=True), values, labels)


def test_rounding_noise_is_constant_and_a_huge_offset_costs_nothing():
    values, labels = people()
    values[:, 5] += 1e12
    values[:, 6] = np.where(values[:, 6] > 0, 0.3, 0.1 + 0.2)
    fitted = fit(split(values, labels, strangers=0), joint=True)
    assert any("'x6' is left out: it is constant" in notice for notice in fitted.summary.notices)
    values[:, 5] -= 1e12
    assert_pooled(fitted, np.delete(values, 6, 1), labels)


def test_the_first_class_lies_on_the_negative_side():
    values, labels = people(classes=4)
    reduced = in_people_order(fit(split(values, 8 + labels)).reduced, len(values))
    assert np.all(reduced[labels == 0].mean(axis=0) < 0)  # 8 sorts before 10


def test_top_components_and_threshold():
    values, labels = people(classes=5)
    frames, expected = split(values, labels), pooled(values, labels)
    middle = eigenvalues_of(expected, labels)[2:].mean()
    for settings, kept in [({"n_components": np.int64(2)}, 2), ({"min_eigenvalue": middle}, 3)]:
        fitted = fit(frames, **settings)
        assert_same_up_to_sign(in_people_order(fitted.reduced, 400), expected[:, :kept])
        assert fitted.explained_variance_ratio_.sum() < 1
    with pytest.raises(InputError, match="No eigenvalue is above 1000"):
        fit(frames, min_eigenvalue=1000)


@pytest.mark.parametrize("shrinkage", [0.3, 1, "auto"])
def test_shrinkage(shrinkage):
    values, labels = people()
    values[:, 5] = values[:, 0]
    standard = (values - values.mean(axis=0)) / values.std(axis=0)
    within, between = scatters(standard, labels)
    means = np.array([standard[labels == c].mean(axis=0) for c in range(3)])
    amount = oas(standard - means[labels])[1] if shrinkage == "auto" else shrinkage
    shrunk = (1 - amount) * within + amount * np.trace(within) / 12 * np.eye(12)
    eigenvalues, vectors = eigh(between / 400, shrunk / 400)
    fitted = fit(split(values, labels), shrinkage=shrinkage)
    assert fitted.summary.shrinkage == pytest.approx(amount)
    assert fitted.eigenvalues_ == pytest.approx(eigenvalues[:-3:-1])
    assert_same_up_to_sign(in_people_order(fitted.reduced, 400), standard @ vectors[:, :-3:-1])


def test_a_copy_of_the_label_brings_shrinkage_and_says_so():
    values, labels = people()
    values[:, 7] = labels
    summary = fit(split(values, labels)).summary
    assert summary.shrinkage > 0
    assert any("perfectly" in notice for notice in summary.notices)
    with pytest.raises(InputError, match="no inverse"):
        fit(split(values, labels), shrinkage=0)
    with pytest.raises(InputError, match="No column varies within a class"):
        fit(split(np.column_stack([labels, 2.0 * labels]), labels, [1, 1]))


def test_classes_with_equal_means_give_no_component(tmp_path):
    half = people(200, 6)[0]
    fitted = fit(split(np.vstack([half, half]), np.repeat([0, 1], 200)), out=tmp_path, joint=True)
    assert list(fitted.reduced.columns) == ["id"]
    assert "no better than chance" in fitted.summary.finding


def test_joint_gives_the_initiator_the_whole(bench):
    job = bench(joint=True)
    job.play()
    whole = in_people_order(pd.read_parquet(job.out(0) / "joint.parquet"), 400)
    assert_same_up_to_sign(whole, pooled(*people()))
    assert not (job.out(1) / "joint.parquet").exists()


def patent_scatters(parts, labels):
    """Steps 4 to 10: class-centred rows, one block for each class and pair, then their sum."""
    classes = np.unique(labels)
    means = [[part[labels == c].mean(axis=0) for c in classes] for part in parts]
    within = 0
    for j, c in enumerate(classes):
        centred = [part[labels == c] - mean[j] for part, mean in zip(parts, means, strict=True)]
        within += np.block([[e.T @ f for f in centred] for e in centred])
    if len(classes) == 2:
        gaps = [mean[0] - mean[1] for mean in means]
        return within, np.block([[np.outer(e, f) for f in gaps] for e in gaps])
    between = 0
    for j, c in enumerate(classes):
        gaps = [mean[j] - part.mean(axis=0) for part, mean in zip(parts, means, strict=True)]
        between += np.sum(labels == c) * np.block([[np.outer(e, f) for f in gaps] for e in gaps])
    return within, between


@pytest.mark.parametrize("classes", [2, 4])
def test_our_scatters_are_the_patents(bench, monkeypatch, classes):
    whitening, honest = {}, submit.plan_submit

    def noting(me, shapes, masks, prepared):
        whitening[me.seat] = prepared.whitening
        return honest(me, shapes, masks, prepared)

    monkeypatch.setattr(submit, "plan_submit", noting)
    values, labels = people(301, classes=classes)
    job = bench(split(values, labels))
    job.play()
    inbox = job.inbox(COORDINATOR)
    moments = solving.scatter(inbox, job.executor).moments
    undo = np.linalg.inv(block_diag(*(whitening[seat] for seat in range(3)))).T
    ours_within = 301 * undo.T @ moments.within @ undo
    ours_between = 301 * undo.T @ (moments.total - moments.within) @ undo
    if classes == 2:
        ours_between *= 301 / np.prod(np.bincount(labels))

    within, between = patent_scatters(np.hsplit(values, 3), labels)
    assert np.abs(ours_within - within).max() < 1e-7 * np.abs(within).max()
    assert np.abs(ours_between - between).max() < 1e-7 * np.abs(between).max()
