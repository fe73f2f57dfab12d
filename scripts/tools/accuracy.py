"""Held-out AUC of fedlda, plain and with curves, beside two models that see the pooled table.

    python scripts/tools/accuracy.py [FOLDER]

It uses scikit-learn's bundled tables, and those in FOLDER that docs/modelling.md lists. On the
larger ones it also compares the top decile's predicted and observed rates.
"""

import argparse
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import permutations
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn import datasets
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedKFold
from sklearn.tree import DecisionTreeClassifier
from threadpoolctl import threadpool_limits

import fedlda
from fedlda.maths.calibration import calibrate
from fedlda.maths.classify import probabilities

FOLDS = 5
LARGE = 4_000  # rows
PAIRS = {
    "default_credit": ("id", "y"),
    "vehicle_scale": ("id", "y"),
    "ionosphere_scale": ("sid", "label"),
}


@dataclass(frozen=True)
class Case:
    name: str
    table: Any  # a pandas frame
    labels: Any  # 0, 1, ...
    own: int  # the initiator has this many of the first columns, and a participant the rest


def halved(name: str, table: Any, labels: Any) -> Case:
    return Case(name, table, np.unique(labels, return_inverse=True)[1], table.shape[1] // 2)


def bundled() -> Iterator[Case]:
    for name in ("breast_cancer", "wine", "digits"):
        yield halved(name, *getattr(datasets, f"load_{name}")(return_X_y=True, as_frame=True))
    table, progress = datasets.load_diabetes(return_X_y=True, as_frame=True)
    yield halved("diabetes, above the median", table, progress > progress.median())


def public(folder: Path) -> Iterator[Case]:
    for name, (key, label) in PAIRS.items():
        guest, host = (
            pd.read_csv(folder / f"{name}_hetero_{side}.csv", index_col=key)
            for side in ("guest", "host")
        )
        labels, guest = guest.pop(label).to_numpy(), guest.dropna(axis=1, how="all")
        yield Case(name, guest.join(host.add_prefix("host ")), labels, guest.shape[1])
    bank = pd.read_csv(folder / "bank.csv", sep=";")
    labels = bank.pop("y")
    yield halved("bank", bank, labels)
    # The length of the sales call is not known before the call.
    yield halved("bank, without duration", bank.drop(columns="duration"), labels)


def fitted(case: Case, train: Any, **settings: Any) -> Any:
    columns = list(case.table)
    parties = [columns[: case.own], columns[case.own :]]
    # The guards on width would refuse the smallest tables.
    model = fedlda.FederatedLDA(parties, accept_exposure=True, **settings)
    return model.fit(case.table.iloc[train], case.labels[train])


def federated(case: Case, train: Any, test: Any, **settings: Any) -> Any:
    return fitted(case, train, **settings).predict_proba(case.table.iloc[test])


def boosting(case: Case, train: Any, test: Any) -> Any:
    table = case.table.apply(lambda c: c if c.dtype.kind in "if" else c.astype("category"))
    model = HistGradientBoostingClassifier(learning_rate=0.05, max_depth=4, random_state=0)
    return model.fit(table.iloc[train], case.labels[train]).predict_proba(table.iloc[test])


def scorecard(case: Case, train: Any, test: Any) -> Any:
    """Logistic regression on weights of evidence, for each class against the rest."""
    shares = []
    for code in np.unique(case.labels):
        member = case.labels[train] == code
        evidence = np.column_stack([_evidence(c, train, member) for _, c in case.table.items()])
        model = LogisticRegression(max_iter=1000).fit(evidence[train], member)
        shares.append(model.predict_proba(evidence[test])[:, 1])
    return np.column_stack(shares) / np.sum(shares, axis=0)[:, None]


def _evidence(column: Any, train: Any, member: Any) -> Any:
    """A number is cut by a small tree into up to 8 bins, each with 5% of the rows or more."""
    if column.dtype.kind in "if":
        values = column.to_numpy(float)[:, None]
        tree = DecisionTreeClassifier(max_leaf_nodes=8, min_samples_leaf=0.05, random_state=0)
        bins = tree.fit(values[train], member).apply(values)
    else:
        bins = pd.factorize(column, use_na_sentinel=False)[0]
    inside, outside = (
        (np.bincount(bins[train][side], minlength=bins.max() + 1) + 0.5) / side.sum()
        for side in (member, ~member)
    )
    return np.log(inside / outside)[bins]


MODELS: dict[str, Callable[[Case, Any, Any], Any]] = {
    "fedlda": federated,
    "with curves": partial(federated, curves=True),
    "with curves and shrinkage": partial(federated, curves=True, shrinkage="auto"),
    "pooled scorecard": scorecard,
    "pooled boosting": boosting,
}


def held_out_auc(case: Case, model: Callable[[Case, Any, Any], Any], folds: int = FOLDS) -> float:
    """The mean over the folds, and over each class against the rest."""
    figures = []
    splitter = StratifiedKFold(folds, shuffle=True, random_state=0)
    for train, test in splitter.split(case.table, case.labels):
        shares = model(case, train, test)
        members = case.labels[test, None] == np.arange(shares.shape[1])
        figures.append(roc_auc_score(members, shares))
    return float(np.mean(figures))


def top_decile(case: Case, curves: bool) -> Any:
    """The rates by LDA, by Platt scaling, calibrated, and observed, for two classes.

    A third of the rows train, a third calibrate and a third test, in all six orders.
    """
    figures = []
    splitter = StratifiedKFold(3, shuffle=True, random_state=0)
    thirds = [third for _, third in splitter.split(case.table, case.labels)]
    for train, held, test in permutations(thirds):
        scores = fitted(case, train, curves=curves).decision_function(case.table)
        odds = np.column_stack([np.zeros(len(scores)), scores])
        top = test[scores[test] >= np.quantile(scores[test], 0.9)]
        platt = LogisticRegression().fit(odds[held], case.labels[held])
        calibration = calibrate(odds[held], case.labels[held], held)
        assert calibration
        ways = probabilities(odds), platt.predict_proba(odds), probabilities(calibration(odds))
        figures.append([*(way[top, 1].mean() for way in ways), case.labels[top].mean()])
    return np.mean(figures, axis=0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, help="the public tables")
    folder = parser.parse_args().folder
    cases, results = [*(public(folder) if folder else ()), *bundled()], []
    _head("table", "rows", *MODELS)
    for case in cases:
        results.append([held_out_auc(case, model) for model in MODELS.values()])
        _row(case.name, f"{len(case.labels):,}", *results[-1])
    _row("**mean**", "", *np.mean(results, axis=0))
    if large := [case for case in cases if len(case.labels) >= LARGE]:
        _head("top decile", "curves", "LDA", "Platt scaling", "calibrated", "observed")
    for case in large:
        _row(case.name, "no", *top_decile(case, curves=False))
        _row(case.name, "yes", *top_decile(case, curves=True))


def _head(*titles: str) -> None:
    print()
    _row(*titles)
    print("|---" * len(titles) + "|")


def _row(*cells: str | float) -> None:
    print("|", " | ".join(c if isinstance(c, str) else f"{c:.3f}" for c in cells), "|", flush=True)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
