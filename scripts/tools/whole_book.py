"""Held-out AUC on a lender's whole book, when its two partners know 60% and 50% of the people.

    python scripts/tools/whole_book.py FOLDER

FOLDER holds the two default_credit files that docs/modelling.md lists.
"""

import argparse
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

import accuracy
import fedlda
from accuracy import Case

KNOWN = (0.6, 0.5)


def partly_known(case: Case) -> tuple[Case, list[Any]]:
    """The pooled table, with blanks for those whom a partner lacks, and each party's own table."""
    rng, table = np.random.default_rng(0), case.table.reset_index(drop=True).rename_axis("id")
    tables = [table.iloc[:, : case.own].assign(y=case.labels)]
    halves = np.array_split(table.columns[case.own :], len(KNOWN))
    for columns, share in zip(halves, KNOWN, strict=True):
        tables.append(table.loc[rng.random(len(table)) < share, columns])
    pooled = tables[0].drop(columns="y").join(tables[1:])
    return Case(case.name, pooled, case.labels, case.own), tables


def federated(tables: list[Any], case: Case, train: Any, test: Any, **settings: Any) -> Any:
    """A person who gets no score counts as average."""
    bank, *partners = tables
    fitted = fedlda.run(bank.iloc[train], *partners, id="id", label="y", **settings)
    scores = fitted.transform(bank.iloc[test], *partners).set_index("id")
    chances = scores["p_1"].reindex(test, fill_value=fitted.priors_[1]).to_numpy()
    return np.column_stack([1 - chances, chances])


def bank_alone(case: Case, train: Any, test: Any) -> Any:
    own = Case(case.name, case.table.iloc[:, : case.own], case.labels, case.own // 2)
    return accuracy.federated(own, train, test, curves=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    case, tables = partly_known(next(accuracy.public(parser.parse_args().folder)))
    shared = partial(federated, tables)
    everyone = partial(shared, keep_unmatched=True)
    models: dict[str, Callable[[Case, Any, Any], Any]] = {
        "the lender's own columns, with curves": bank_alone,
        "fedlda on the shared rows": shared,
        "with `--keep-unmatched`": everyone,
        "with `--keep-unmatched --curves`": partial(everyone, curves=True),
        "the same, protected at epsilon 4": partial(everyone, curves=True, epsilon=4),
        "pooled scorecard": accuracy.scorecard,
        "pooled boosting": accuracy.boosting,
    }
    print("| model | AUC on the whole book |\n|---|---|")
    for name, model in models.items():
        print(f"| {name} | {accuracy.held_out_auc(case, model):.3f} |", flush=True)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
