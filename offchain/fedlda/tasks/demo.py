"""Generated files for the demo: a bank that knows who defaulted, and two online shops."""

from pathlib import Path

import numpy as np
import polars as pl

from fedlda.maths.arrays import Floats

ID, LABEL = "customer_id", "credit_class"
NOTE = (
    "These files are generated from a seeded random model. They describe no real person, bank or "
    "shop.\n"
)
_BORROWERS, _APPLICANTS, _STRANGERS = 12_000, 500, 1500
_PEOPLE = _BORROWERS + _APPLICANTS + _STRANGERS
_KNOWN = {"shop_a": 0.6, "shop_b": 0.5}  # the share of the people that each shop knows
_CITIES = np.array(["Hangzhou", "Shanghai", "Chengdu", "Wuhan", "Xi'an"])
_GOODS = np.array(["games", "clothes", "groceries", "electronics", "travel"])


def write_inputs(folder: Path) -> list[Path]:
    """The three parties' files. Beside them, `applicants.csv` has the bank's new customers.

    Default follows two hidden traits: the bank sees mostly means, and the shops mostly care. The
    young and the old are riskier too, which takes a curve to see.
    """
    rng = np.random.default_rng(7)

    def noisy(trait: Floats | float, noise: float = 1) -> Floats:
        return trait + noise * rng.standard_normal(_PEOPLE)

    def with_blanks(values: Floats) -> pl.Series:
        return pl.Series(np.where(rng.random(_PEOPLE) < 0.03, np.nan, values), nan_to_null=True)

    def dates(days: Floats) -> pl.Series:
        return pl.Series(days.astype(np.int32)).cast(pl.Date)

    means, care, age = noisy(0), noisy(0), rng.integers(20, 71, _PEOPLE)
    risk = -3.1 - 0.9 * means - 1.2 * care + 1.3 * ((age - 47) / 25) ** 2
    people = {
        ID: [f"C{number:06}" for number in rng.permutation(_PEOPLE)],
        "name": [f"Generated Person {number}" for number in range(_PEOPLE)],
    }
    tables = {
        "bank": {
            LABEL: np.where(rng.logistic(size=_PEOPLE) < risk, "default", "repaid"),
            "age": age,
            "monthly_income": with_blanks(np.exp(9 + 0.35 * noisy(means, 0.8)).round(-1)),
            "loan_amount": np.exp(10.5 + 0.3 * noisy(-0.3 * care)).round(-2),
            "loan_date": dates(19_600 + 200 * noisy(0)),
            "ever_overdue": np.where(noisy(0.5 * (care + means)) < -1, "yes", "no"),
        },
        "shop_a": {
            "city": rng.choice(_CITIES, _PEOPLE),
            "top_category": _GOODS[np.digitize(noisy(means), [-1.5, -0.5, 0.5, 1.5])],
            "yearly_spend": np.exp(8 + 0.3 * noisy(0.6 * means)).round(2),
            "return_rate": with_blanks((0.2 - 0.04 * noisy(care, 0.8)).clip(0).round(3)),
        },
        "shop_b": {
            "member_since": dates(18_000 - 250 * noisy(care, 0.9)),
            "orders": rng.poisson(np.exp(2.5 + 0.1 * means)),
            "late_payments": rng.poisson(np.exp(0.4 - 0.6 * care)),
            "pays_by": np.where(noisy(care, 1.5) > 0, "card", "instalments"),
        },
    }
    folder.mkdir(parents=True)
    (folder / "README.txt").write_text(NOTE)
    bank = pl.DataFrame(people | tables["bank"])
    bank.head(_BORROWERS).write_csv(folder / "bank.csv")
    bank.slice(_BORROWERS, _APPLICANTS).drop(LABEL).write_csv(folder / "applicants.csv")
    for name, share in _KNOWN.items():
        customers = rng.permutation(_PEOPLE)[: int(share * _PEOPLE)]
        pl.DataFrame(people | tables[name])[customers].write_csv(folder / f"{name}.csv")
    return [folder / f"{name}.csv" for name in tables]
