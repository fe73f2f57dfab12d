"""An initiator works a partner's table out of the parts that the real agents send it.

It already knows the partner's values for a few people, and learns from them what the parts mean.
Each figure is a share of everyone else. The tables are synthetic.
"""

import argparse
import logging
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Enum
from functools import partial
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import polars as pl

import fedlda
from fedlda.errors import InputError
from fedlda.maths.arrays import Floats, Indices

ROWS, KNOWN = 4000, 300
CLOSE = 0.25  # standard deviations, within which a number counts as recovered
_FLAGGED = 0.3  # the share of people who have each flag


class Parts(Enum):
    NONE = "guessing"
    BUDGETED = "default budget"
    LIFTED = "budget lifted"
    EXACT = "exact parts"


@dataclass(frozen=True)
class Case:
    own: Floats
    secret: Floats  # the partner's table
    labels: Sequence[Indices]  # for each model


def received(case: Case, labels: Indices, **terms: Any) -> Floats:
    """The partner's part, from the two tables in the initiator's folder."""
    own, secret = (
        pl.DataFrame(it, orient="row").with_row_index("id") for it in (case.own, case.secret)
    )
    with TemporaryDirectory(prefix="fedlda-") as scratch:
        out = Path(scratch, "run")
        fedlda.run(
            own.with_columns(y=labels), secret, id="id", label="y", joint=True, out=out, **terms
        )
        whole, ours = (
            pl.read_parquet(out / f"members/initiator/{name}.parquet").sort("id").select(r"^ld\d+$")
            for name in ("joint", "reduced")
        )
    return (whole - ours).to_numpy()


def parts_of(case: Case, parts: Parts) -> Floats:
    if parts is Parts.NONE:
        return np.empty((len(case.own), 0))
    if parts is Parts.BUDGETED:
        # A service adds up the models, so we take what the first is allowed, and no second.
        try:
            return received(case, case.labels[0], epsilon=4)
        except InputError as refusal:
            if not (most := re.search(r"`n_components` (\d+) would pass", str(refusal))):
                raise
            return received(case, case.labels[0], epsilon=4, n_components=int(most[1]))
    epsilon = 4 if parts is Parts.LIFTED else None
    return np.hstack(
        [received(case, labels, epsilon=epsilon, accept_exposure=True) for labels in case.labels]
    )


def _fit(given: Floats, wanted: Floats) -> Callable[[Floats], Floats]:
    """By least squares, on the people whom we know."""
    centre, mean = given[:KNOWN].mean(axis=0), wanted[:KNOWN].mean(axis=0)
    slopes = np.linalg.lstsq(given[:KNOWN] - centre, wanted[:KNOWN] - mean, rcond=1e-6)[0]
    return lambda rows: (rows - centre) @ slopes + mean


def values_recovered(secret: Floats, parts: Floats) -> float:
    errors = (_fit(parts, secret)(parts) - secret) / secret.std(axis=0)
    return float(np.mean(np.abs(errors[KNOWN:]) < CLOSE))


def rows_recovered(secret: Floats, parts: Floats) -> float:
    """For each person, the likeliest of all the rows that yes-or-no columns can have."""
    rows = np.array(list(product([0.0, 1.0], repeat=secret.shape[1])))
    rates, expected = secret[:KNOWN].mean(axis=0), _fit(secret, parts)
    likelihood = np.tile(rows @ np.log(rates / (1 - rates)), (len(parts), 1))
    spreads = (parts - expected(secret))[:KNOWN].std(axis=0) + 1e-9
    for seen, due, spread in zip(parts.T, expected(rows).T, spreads, strict=True):
        likelihood -= ((seen[:, None] - due) / spread) ** 2 / 2
    return float(np.mean((rows[likelihood.argmax(axis=1)] == secret).all(axis=1)[KNOWN:]))


def _flags(rng: np.random.Generator, columns: int) -> Floats:
    return (rng.random((ROWS, columns)) < _FLAGGED).astype(np.float64)


def _made_up(rng: np.random.Generator, secret: Floats, classes: int, models: int) -> Case:
    labels = [rng.permutation(ROWS) % classes for _ in range(models)]
    return Case(rng.normal(size=(ROWS, 2)), secret, labels)


def made_up_classes_on_numbers(rng: np.random.Generator, parts: Parts) -> float:
    case = _made_up(rng, rng.normal(size=(ROWS, 10)), classes=10, models=2)
    return values_recovered(case.secret, parts_of(case, parts))


def made_up_classes_on_flags(rng: np.random.Generator, parts: Parts) -> float:
    case = _made_up(rng, _flags(rng, 10), classes=6, models=1)
    return rows_recovered(case.secret, parts_of(case, parts))


def honest_model_on_flags(columns: int, rng: np.random.Generator, parts: Parts) -> float:
    own, secret = rng.normal(size=(ROWS, 2)), _flags(rng, columns)
    risk = own[:, 0] + secret @ rng.normal(size=columns) + rng.normal(size=ROWS)
    case = Case(own, secret, [(risk > np.quantile(risk, 0.75)).astype(np.int64)])
    return rows_recovered(secret, parts_of(case, parts))


ATTACKS: dict[str, Callable[[np.random.Generator, Parts], float]] = {
    "two made-up models of ten classes, ten numbers: values": made_up_classes_on_numbers,
    "one made-up model of six classes, ten flags: whole rows": made_up_classes_on_flags,
    "an honest two-class model, six flags: whole rows": partial(honest_model_on_flags, 6),
    "an honest two-class model, ten flags: whole rows": partial(honest_model_on_flags, 10),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=5)
    logging.disable()  # the agents would warn of each exposure
    seeds = range(parser.parse_args().repeats)
    print(f"| recovered | {' | '.join(parts.value for parts in Parts)} |")
    for name, attack in ATTACKS.items():
        means = (np.mean([attack(np.random.default_rng(s), it) for s in seeds]) for it in Parts)
        print(f"| {name} | {' | '.join(f'{mean:.0%}' for mean in means)} |", flush=True)


if __name__ == "__main__":
    main()
