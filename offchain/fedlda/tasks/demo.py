"""Generated files for the demo: a bank that knows credit classes, and two online shops."""

from pathlib import Path

import numpy as np
import polars as pl

from fedlda.maths.arrays import Floats

ID, LABEL = "customer_id", "credit_class"
NOTE = (
    "These files are generated from a seeded random model. They describe no real person, bank or "
    "shop.\n"
)
_PEOPLE = 6000
_CITIES = np.array(["Hangzhou", "Shanghai", "Chengdu", "Wuhan", "Xi'an"])
_GOODS = np.array(["games", "clothes", "groceries", "electronics", "travel"])


def write_inputs(folder: Path) -> list[Path]:
    """Classes follow two hidden traits. The bank sees mostly means; the shops, mostly care."""
    rng = np.random.default_rng(7)
    grade = rng.choice(3, _PEOPLE, p=[0.3, 0.45, 0.25])

    def noisy(trait: Floats | float, noise: float = 1) -> Floats:
        return trait + noise * rng.standard_normal(_PEOPLE)

    def with_blanks(values: Floats) -> pl.Series:
        return pl.Series(np.where(rng.random(_PEOPLE) < 0.03, np.nan, values), nan_to_null=True)

    def dates(days: Floats) -> pl.Series:
        return pl.Series(days.astype(np.int32)).cast(pl.Date)

    means = noisy(np.array([1.5, 0.1, -1.4])[grade], 0.6)
    care = noisy(np.array([-0.1, 1.3, -1.2])[grade], 0.6)
    people = {
        ID: [f"C{number:06}" for number in rng.permutation(_PEOPLE)],
        "name": [f"Generated Person {number}" for number in range(_PEOPLE)],
    }
    tables = {
        "bank": {
            LABEL: np.array(["high", "medium", "low"])[grade],
            "monthly_income": with_blanks(np.exp(9 + 0.22 * noisy(means, 0.8)).round(-1)),
            "loan_amount": np.exp(10.5 + 0.3 * noisy(0.3 * means)).round(-2),
            "loan_date": dates(19_600 + 200 * noisy(0)),
            "ever_overdue": np.where(noisy(0.5 * (care + means)) < -1, "yes", "no"),
        },
        "shop_a": {
            "sex": rng.choice(["female", "male"], _PEOPLE),
            "city": rng.choice(_CITIES, _PEOPLE),
            "top_category": _GOODS[np.digitize(noisy(means), [-1.5, -0.5, 0.5, 1.5])],
            "yearly_spend": np.exp(8 + 0.3 * noisy(0.6 * means)).round(2),
            "return_rate": with_blanks((0.2 - 0.03 * noisy(care, 1.4)).clip(0).round(3)),
        },
        "shop_b": {
            "member_since": dates(18_400 - 250 * noisy(care, 0.9)),
            "orders": rng.poisson(np.exp(2.5 + 0.1 * means)),
            "late_payments": rng.poisson(np.exp(0.6 - 0.45 * care)),
            "pays_by": np.where(noisy(care, 1.5) > 0, "card", "instalments"),
        },
    }
    folder.mkdir(parents=True)
    (folder / "README.txt").write_text(NOTE)
    for name, columns in tables.items():
        customers = rng.permutation(_PEOPLE)[: _PEOPLE * 9 // 10]
        pl.DataFrame(people | columns)[customers].write_csv(folder / f"{name}.csv")
    return [folder / f"{name}.csv" for name in tables]
