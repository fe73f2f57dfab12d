"""Four attacks with crafted columns, through the real agents, and what the noise costs.

Each figure is an AUC: 0.5 is a coin, and 1 reads every target.
"""

import argparse
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from statistics import NormalDist
from typing import Any

import numpy as np
import polars as pl
from sklearn.metrics import roc_auc_score

import fedlda
from fedlda.maths.arrays import Floats, Indices
from fedlda.maths.budget import mu_of

TARGETS = 90


@dataclass(frozen=True)
class Victims:
    bank: Floats
    labels: Indices
    flag: Indices  # a partner's yes/no column


def _frame(values: Floats, labels: Indices | None = None) -> pl.DataFrame:
    frame = pl.DataFrame(values, orient="row").with_row_index("id")
    return frame if labels is None else frame.with_columns(y=labels)


def _run(own: Floats, labels: Indices, other: Floats, epsilon: float | None) -> fedlda.Fitted:
    """An exact job's guards would stop the last attack, so it has everyone's waiver."""
    terms: dict[str, Any] = {"epsilon": epsilon, "accept_exposure": epsilon is None}
    return fedlda.run(_frame(own, labels), _frame(other), id="id", label="y", **terms)


def _markers(rng: np.random.Generator, rows: int, groups: Indices) -> Floats:
    """One column for each group: 1 on its rows, and faint noise elsewhere."""
    columns = 1e-4 * rng.normal(size=(rows, len(groups)))
    for place, group in enumerate(groups):
        columns[group, place] += 1
    return columns


def _targets(rng: np.random.Generator, secret: Indices) -> Indices:
    """A third of them have the secret, so that the AUC is steady."""
    yes, no = (rng.permutation(np.flatnonzero(secret == value)) for value in (1, 0))
    return np.concatenate([yes[: TARGETS // 3], no[: TARGETS - TARGETS // 3]])


def one_column_each(rng: np.random.Generator, people: Victims, epsilon: float | None) -> float:
    """A participant brings a column for each target, and reads labels off its weights."""
    targets = _targets(rng, people.labels)
    crafted = _markers(rng, len(people.labels), targets[:, None])
    weights = _run(people.bank, people.labels, crafted, epsilon).scalings_[-TARGETS:, 0]
    return float(roc_auc_score(people.labels[targets], weights))


def hidden_in_a_crowd(rng: np.random.Generator, people: Victims, epsilon: float | None) -> float:
    """The same, but each column also marks 19 people known to be good, so it looks less rare."""
    targets = _targets(rng, people.labels)[::2]
    good = rng.permutation(np.setdiff1d(np.flatnonzero(people.labels == 0), targets))
    groups = np.column_stack([targets, good[: 19 * len(targets)].reshape(-1, 19)])
    crafted = _markers(rng, len(people.labels), groups)
    weights = _run(people.bank, people.labels, crafted, epsilon).scalings_[-len(targets) :, 0]
    return float(roc_auc_score(people.labels[targets], weights))


def common_flag(rng: np.random.Generator, people: Victims, epsilon: float | None) -> float:
    """The initiator marks its targets. What their labels do not explain is the flag."""
    targets = _targets(rng, people.flag)
    crafted, known = _markers(rng, len(people.flag), targets[:, None]), people.labels[targets]
    weights = _run(crafted, people.labels, people.flag[:, None].astype(float), epsilon).scalings_[
        :, 0
    ]
    unexplained = np.polyval(np.polyfit(known, weights[:-1], 1), known) - weights[:-1]
    return float(roc_auc_score(people.flag[targets], unexplained * weights[-1]))


def rare_flag(rng: np.random.Generator, people: Victims, epsilon: float | None) -> float:
    """With 100 invented classes W is square, and the initiator inverts it for the solver's St."""
    rows = len(people.flag)
    rare = (rng.permutation(rows) < rows // 100).astype(np.int64)
    targets = _targets(rng, rare)
    crafted = _markers(rng, rows, targets[:, None])
    fitted = _run(crafted, rng.permutation(rows) % 100, rare[:, None].astype(float), epsilon)
    inverse = np.linalg.pinv(fitted.scalings_)
    total = inverse.T * (1 + fitted.eigenvalues_) @ inverse
    return float(roc_auc_score(rare[targets], total[:-1, -1]))


ATTACKS: list[Callable[[np.random.Generator, Victims, float | None], float]] = [
    one_column_each,
    hidden_in_a_crowd,
    common_flag,
    rare_flag,
]


def held_out_auc(
    own: Floats, labels: Indices, other: Floats, rows: int, epsilon: float | None
) -> float:
    fitted = _run(own[:rows], labels[:rows], other[:rows], epsilon)
    scores = np.hstack([own, other])[-8000:] @ fitted.scalings_[:, 0]
    return float(roc_auc_score(labels[-8000:], scores))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("guest", type=Path, help="default_credit's guest file: id, y, columns")
    parser.add_argument("host", type=Path, help="its host file: id, columns")
    parser.add_argument("--repeats", type=int, default=10)
    given, rng = parser.parse_args(), np.random.default_rng(0)
    guest, host = (pl.read_csv(path).sort("id").to_numpy() for path in (given.guest, given.host))
    order, tries = rng.permutation(len(guest)), range(given.repeats)
    labels, bank, shop = guest[order, 1].astype(np.int64), guest[order, 2:], host[order, 1:]
    flag = (shop[:, 0] > np.median(shop[:, 0])).astype(np.int64)
    people = Victims(bank[:4000], labels[:4000], flag[:4000])
    names = " | ".join(attack.__name__.replace("_", " ") for attack in ATTACKS)
    print(f"| epsilon | AUC from 4,000 rows | from 22,000 | {names} | limit on labels |")
    for epsilon in (None, 8.0, 4.0, 2.0):
        costs = (
            np.mean([held_out_auc(bank, labels, shop, rows, epsilon) for _ in tries])
            for rows in (4000, 22_000)
        )
        gains = (np.mean([attack(rng, people, epsilon) for _ in tries]) for attack in ATTACKS)
        limit = NormalDist().cdf(mu_of(epsilon) / 2**0.5) if epsilon else 1
        cells = [*(f"{cost:.4f}" for cost in costs), *(f"{gain:.2f}" for gain in (*gains, limit))]
        print(f"| {epsilon or 'exact'} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
