"""Attacks with crafted input, through the real agents, and what the noise costs.

An attack's figure is an AUC: 0.5 is a coin, and 1 reads every target. That of withholding rows is
the share that it gains.
"""

import argparse
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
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
FEW_TARGETS = 12  # where each takes a job of its own
FEW_ROWS = 150


@dataclass(frozen=True)
class Victims:
    bank: Floats
    labels: Indices
    flag: Indices  # a partner's yes/no column


def _frame(values: Floats, labels: Indices | None = None) -> pl.DataFrame:
    frame = pl.DataFrame(values, orient="row").with_row_index("id")
    return frame if labels is None else frame.with_columns(y=labels)


def _run(own: Floats, labels: Indices, other: Floats, epsilon: float | None) -> fedlda.Fitted:
    """An exact job's guards would stop some attacks, so it has everyone's waiver."""
    terms: dict[str, Any] = {"epsilon": epsilon, "accept_exposure": epsilon is None}
    return fedlda.run(_frame(own, labels), _frame(other), id="id", label="y", **terms)


def _markers(rng: np.random.Generator, rows: int, groups: Indices) -> Floats:
    """One column for each group: 1 on its rows, and faint noise elsewhere."""
    columns = 1e-4 * rng.normal(size=(rows, len(groups)))
    for place, group in enumerate(groups):
        columns[group, place] += 1
    return columns


def _targets(rng: np.random.Generator, secret: Indices, count: int = TARGETS) -> Indices:
    """A third of them have the secret, so that the AUC is steady."""
    yes, no = (rng.permutation(np.flatnonzero(secret == value)) for value in (1, 0))
    return np.concatenate([yes[: count // 3], no[: count - count // 3]])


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


def _flag_from_weights(known: Indices, flag: Indices, weights: Floats) -> float:
    """What the targets' `known` labels do not explain of their markers' weights is the flag."""
    marked = weights[: len(known)]
    unexplained = np.polyval(np.polyfit(known, marked, 1), known) - marked
    return float(roc_auc_score(flag, unexplained * weights[-1]))


def common_flag(rng: np.random.Generator, people: Victims, epsilon: float | None) -> float:
    """The initiator marks its targets, and reads a partner's flag off its own weights."""
    targets = _targets(rng, people.flag)
    crafted = _markers(rng, len(people.flag), targets[:, None])
    fitted = _run(crafted, people.labels, people.flag[:, None].astype(float), epsilon)
    return _flag_from_weights(people.labels[targets], people.flag[targets], fitted.scalings_[:, 0])


def flag_with_a_proxy(rng: np.random.Generator, people: Victims, epsilon: float | None) -> float:
    """The same, by one that can guess the flag of everyone else, which one in ten has.

    With that guess as a column and as its labels, no cleaning takes the partner's part for noise.
    """
    rows = len(people.flag)
    flag = (rng.permutation(rows) < rows // 10).astype(np.int64)
    targets = _targets(rng, flag)
    proxy, guess = flag + 0.3 * rng.normal(size=(2, rows))
    proxy[targets], guess[targets] = 0, rng.permutation(TARGETS) % 2
    crafted = np.column_stack([_markers(rng, rows, targets[:, None]), proxy])
    labels = (guess > 0.5).astype(np.int64)
    weights = _run(crafted, labels, flag[:, None].astype(float), epsilon).scalings_[:, 0]
    return _flag_from_weights(labels[targets], flag[targets], weights)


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


def _among(rng: np.random.Generator, secret: Indices, targets: Indices, ones: int) -> Indices:
    """A few people whose secret the attacker knows. Just the first `ones` have it."""
    others = rng.permutation(np.setdiff1d(np.arange(len(secret)), targets))
    yes, no = (others[secret[others] == value] for value in (1, 0))
    return np.concatenate([yes[:ones], no[: FEW_ROWS - 1 - ones]])


def label_from_share(rng: np.random.Generator, people: Victims, epsilon: float | None) -> float:
    """A participant brings few rows, marks one person, and reads the label off its own share."""
    targets = _targets(rng, people.labels, FEW_TARGETS)
    known, shares = _among(rng, people.labels, targets, 5), []
    for target in targets:
        rows, marker = np.append(target, known), _markers(rng, FEW_ROWS, np.array([[0]]))
        summary = _run(people.bank[rows], people.labels[rows], marker, epsilon).summary
        shares.append(summary.parties[1].share or 0)
    return float(roc_auc_score(people.labels[targets], shares))


def flag_from_decimals(rng: np.random.Generator, people: Victims, epsilon: float | None) -> float:
    """The initiator puts its target in a class with four who have the flag, and reads the worth."""
    targets = _targets(rng, people.flag, FEW_TARGETS)
    known, worth = _among(rng, people.flag, targets, FEW_ROWS // 2), []
    labels = np.where(np.arange(FEW_ROWS) < 5, 2, np.arange(FEW_ROWS) % 2)
    own = labels[:, None] + 0.2 * rng.normal(size=(FEW_ROWS, 1))  # so that there are shares
    for target in targets:
        flag = people.flag[np.append(target, known), None].astype(float)
        worth.append(round(_run(own, labels, flag, epsilon).summary.parties[1].alone or 0, 3))
    return float(roc_auc_score(people.flag[targets], worth))


Attack = Callable[[np.random.Generator, Victims, float | None], float]
ON_LABELS: list[Attack] = [one_column_each, hidden_in_a_crowd]
ON_FLAGS: list[Attack] = [common_flag, flag_with_a_proxy, rare_flag]
ON_SHARES: list[Attack] = [label_from_share, flag_from_decimals]


def withholding(own: Floats, labels: Indices, column: Floats, epsilon: float | None) -> float:
    """The most share that a participant gains by leaving out the middle of its column."""
    bank, shop = _frame(own, labels), _frame(column[:, None])
    outermost = np.argsort(-np.abs(column - np.median(column)), kind="stable")
    shares = []
    for kept in (1, 0.8, 0.5, 0.2):
        brought = shop[outermost[: int(kept * len(shop))]]
        fitted = fedlda.run(bank, brought, id="id", label="y", epsilon=epsilon)
        shares.append(fitted.summary.parties[1].share or 0)
    return max(shares[1:]) - shares[0]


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
    parser.add_argument(
        "--repeats", type=int, default=12, help="a quarter for the attacks on shares"
    )
    given, rng = parser.parse_args(), np.random.default_rng(0)
    guest, host = (pl.read_csv(path).sort("id").to_numpy() for path in (given.guest, given.host))
    order = rng.permutation(len(guest))
    labels, bank, shop = guest[order, 1].astype(np.int64), guest[order, 2:], host[order, 1:]
    flag = (shop[:, 0] > np.median(shop[:, 0])).astype(np.int64)
    people = Victims(bank[:4000], labels[:4000], flag[:4000])
    strongest = shop[:, np.argmax([abs(np.corrcoef(it, labels)[0, 1]) for it in shop.T])]

    def row(
        name: str, measure: Callable[[float | None], float], digits: int = 2, fewer: int = 1
    ) -> None:
        tries = range(max(given.repeats // fewer, 1))
        means = (np.mean([measure(epsilon) for _ in tries]) for epsilon in (None, 8.0, 4.0, 2.0))
        print(f"| {name} | {' | '.join(f'{mean:.{digits}f}' for mean in means)} |", flush=True)

    print("| epsilon | exact | 8 | 4 | 2 |")
    for rows in (4000, 22_000):
        row(f"model, from {rows:,} rows", partial(held_out_auc, bank, labels, shop, rows), 3)
    for attack in (*ON_LABELS, *ON_FLAGS, *ON_SHARES):
        row(
            attack.__name__.replace("_", " "),
            partial(attack, rng, people),
            fewer=4 if attack in ON_SHARES else 1,
        )
    row("withholding", partial(withholding, bank, labels, strongest), fewer=4)
    row(
        "limit on labels",
        lambda epsilon: NormalDist().cdf(mu_of(epsilon) / 2**0.5) if epsilon else 1,
    )


if __name__ == "__main__":
    main()
