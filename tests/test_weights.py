"""The weights of a protected job, from sums alone: no agent plays here."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.metrics import roc_auc_score

from fedlda.audit.agreement import same_own_weights, same_projection, same_worth
from fedlda.encoding.model import Decision
from fedlda.maths.classify import probabilities
from helpers import people
from sums_only import scatter_of, solved, white, whitened_apart

TERMS = [{}, {"components": 1}, {"min_eigenvalue": 0}, {"shrinkage": "auto"}, {"shrinkage": 1}]


@given(
    seed=st.integers(0, 999),
    widths=st.lists(st.integers(0, 40), min_size=2, max_size=4).filter(any),
    classes=st.sampled_from([2, 3, 9, 100]),
    terms=st.sampled_from(TERMS),
    epsilon=st.sampled_from([0.01, 4, 100]),
)
@example(0, [14, 17], 2, {}, 4)
@example(0, [7, 34], 2, {}, 4)
@example(0, [0, 5], 3, {"shrinkage": "auto"}, 4)
@example(0, [5, 0], 3, {"shrinkage": "auto"}, 4)
def test_any_job_is_solved_and_another_machine_agrees(seed, widths, classes, terms, epsilon):
    values, labels = people(600, sum(widths), classes, seed)
    scatter = scatter_of(list(map(white, np.hsplit(values, np.cumsum(widths)[:-1]))), labels)
    ours = solved(scatter, widths, seed, epsilon=epsilon, **terms)
    kept = len(ours.projection.eigenvalues)
    assert ours.own.scalings.shape == (widths[0], kept) and 0 < kept < classes
    assert np.linalg.eigvalsh(ours.own.spread).min() > -1e-9 * ours.own.spread.max()
    assert 0 <= ours.noise_share <= 1

    error = 1 + 1e-15 * np.random.default_rng(0).normal(size=scatter.products.shape)
    elsewhere = replace(scatter, products=scatter.products * (error + error.T) / 2)
    theirs = solved(elsewhere, widths, seed, epsilon=epsilon, **terms)
    assert same_projection(ours.solved.total, ours.every, kept, theirs.projection)
    assert same_own_weights(ours.own, theirs.own) and same_worth(ours.worth, theirs.worth)


def table(rows, widths, strengths, chances):
    """Gaussian classes, with 3,000 more rows to test on."""
    rng = np.random.default_rng(7)
    labels = rng.choice(len(chances), rows + 3000, p=chances)
    traits, blocks = rng.normal(size=(len(labels), 2)), []
    for width, strength in zip(widths, strengths, strict=True):
        means = rng.normal(size=(len(chances), width)) * strength / np.sqrt(width)
        noise = rng.normal(size=(len(labels), width)) + 0.3 * traits @ rng.normal(size=(2, width))
        blocks.append(means[labels] + noise)
    trained, later = zip(*(whitened_apart(block, rows) for block in blocks), strict=True)
    scatter = scatter_of(trained, labels[:rows])
    return SimpleNamespace(
        widths=widths, scatter=scatter, trained=trained, later=later, labels=labels, rows=rows
    )


def protected(case, seed, **terms):
    """The chances of each class for the later rows."""
    found = solved(case.scatter, case.widths, seed, **terms)
    weights = np.vstack([found.own.scalings, found.projection.scalings[case.widths[0] :]])
    decision = Decision(
        priors=(case.scatter.counts / case.rows).tolist(),
        centroids=found.own.centroids.tolist(),
        within=found.own.spread.tolist(),
    )
    return probabilities(decision.log_odds(np.hstack(case.later) @ weights))


def oracle(case, parties, components=None):
    trained, later = np.hstack(case.trained[:parties]), np.hstack(case.later[:parties])
    trained, labels = trained * np.sqrt(case.rows), case.labels[: case.rows]
    reducer = LinearDiscriminantAnalysis(n_components=components).fit(trained, labels)
    classifier = LinearDiscriminantAnalysis().fit(reducer.transform(trained), labels)
    return classifier.predict_proba(reducer.transform(later))


def auc(case, chances):
    return roc_auc_score(case.labels[case.rows :, None] == np.arange(chances.shape[1]), chances)


TABLES = {
    "small": (200, [6, 6, 6], [1, 0.5, 0], [0.5, 0.5]),
    "a wide partner of noise": (1500, [5, 150], [0.8, 0], [0.7, 0.3]),
    "a class of 1%": (15_000, [40, 40, 40], [0.9, 0.1, 0.1], [0.99, 0.01]),
    "lopsided classes": (4000, [10, 20], [1.5, 1], [0.8, 0.15, 0.04, 0.01]),
    "more classes than columns": (2000, [8, 30], [3, 0], [0.025] * 40),
    "classes far apart": (600, [20, 20], [5, 5], [0.125] * 8),
}


@pytest.mark.parametrize(
    ("name", "components"), [*((name, None) for name in TABLES), ("more classes than columns", 2)]
)
def test_the_model_is_no_worse_than_the_initiators_own(name, components):
    case = table(*TABLES[name])
    ours = np.mean([auc(case, protected(case, seed, components=components)) for seed in range(4)])
    assert ours > auc(case, oracle(case, 1, components)) - 0.01


@pytest.mark.parametrize("chances", [[0.9, 0.1], [0.5, 0.3, 0.15, 0.05]])
def test_with_many_rows_the_probabilities_are_those_of_the_pooled_table(chances):
    case = table(30_000, [5, 5, 5], [0.5, 1, 0.7], chances)
    assert np.abs(protected(case, 0) - oracle(case, 3)).mean() < 0.01


def test_the_first_component_keeps_its_direction_under_shrinkage():
    case = table(300, [6, 6], [1.5, 0], [0.5, 0.5])
    for seed in range(20):
        first, second = solved(case.scatter, case.widths, seed, shrinkage=0.9).own.centroids
        assert first < 0 < second


@given(st.integers(0, 999))
def test_classes_of_one_row_do_not_take_the_first_component(seed):
    values, labels = people(4000, 6, 2)
    labels[:3] = 2, 3, 4
    blocks = [white(values[:, :3]), white(values[:, 3:])]
    noisy, exact = (
        solved(scatter_of(blocks, labels), [3, 3], seed, epsilon=epsilon) for epsilon in (4, None)
    )
    ours = np.vstack([noisy.own.scalings, noisy.projection.scalings[3:]])
    reduced = np.hstack(blocks) @ np.column_stack([ours[:, 0], exact.projection.scalings[:, 0]])
    assert abs(np.corrcoef(reduced.T)[0, 1]) > 0.8
