import msgspec
import numpy as np
import pytest

from fedlda.encoding.columns import Column
from fedlda.encoding.drift import count_batch, judge
from fedlda.encoding.features import tally
from fedlda.encoding.profiles import Profile, profiles
from fedlda.errors import InputError

DRAWS = {
    "age": lambda rng, n: rng.integers(18, 80, n),
    "income": lambda rng, n: rng.lognormal(10, 0.7, n),
    "wealth": lambda rng, n: rng.lognormal(5, 3, n),
    "profit": lambda rng, n: rng.standard_cauchy(n),
    "arrears": lambda rng, n: rng.lognormal(5, 1, n) * (rng.random(n) < 0.05),
    "days": lambda rng, n: np.where(rng.random(n) < 0.8, -1, rng.integers(1, 400, n)),
    "bureau": lambda rng, n: np.where(rng.random(n) < 0.97, np.nan, rng.normal(600, 50, n)),
    "flag": lambda rng, n: rng.random(n) < 0.3,
    "year": lambda rng, n: rng.integers(2021, 2024, n),
    "opened": lambda rng, n: rng.integers(19_000, 19_400, n),
    "region": lambda rng, n: rng.choice(4, n, p=[0.05, 0.5, 0.3, 0.15]),
}
COLUMNS = [
    *(Column(name, "number") for name in list(DRAWS)[:-2]),
    Column("opened", "date"),
    Column("region", "category", ("", "north", "south", "west")),
]


def draw(rows, seed=1, **changes):
    rng = np.random.default_rng(seed)
    columns = [changes.get(name, lambda v: v)(one(rng, rows) * 1.0) for name, one in DRAWS.items()]
    return np.column_stack(columns)


def train(cells):
    tallies = [tally(COLUMNS, cells, rows) for rows in np.array_split(np.arange(len(cells)), 3)]
    stored = msgspec.json.encode(profiles(COLUMNS, tallies, len(cells)))
    return msgspec.json.decode(stored, type=list[Profile])


TRAINED = train(draw(20_000, seed=0))


def verdict(cells, trained=TRAINED, columns=COLUMNS, accept_drift=True):
    pieces = np.array_split(np.arange(len(cells)), 2)
    counts = [count_batch(columns, trained, cells, rows) for rows in pieces]
    assert np.array_equal(sum(counts), count_batch(columns, trained, cells, np.arange(len(cells))))
    return judge(columns, trained, counts, accept_drift)


@pytest.mark.parametrize("trained_on", [30, 300, 20_000])
def test_honest_batches_of_any_size_are_not_refused_and_seldom_noticed(trained_on):
    noticed = 0
    for seed in range(12):
        trained = train(draw(trained_on, seed + 100))
        for rows in (0, 1, 20, 25, 60, 300, 3000):
            noticed += bool(verdict(draw(rows, seed), trained, accept_drift=False).notices)
    assert noticed <= 4


def test_every_faulty_column_is_named_in_one_message():
    batch = draw(500, age=lambda v: v * np.nan, income=lambda v: v * 100, region=lambda v: v * 0)
    with pytest.raises(InputError, match="accept_drift") as refusal:
        verdict(batch, accept_drift=False)
    assert refusal.value.message == (
        "These rows do not fit the model in 3 columns: 'age' is wholly blank; 'income' is over 8 "
        "times as large as in training; 'region' is wholly blank, or has no category that "
        "training had."
    )
    assert verdict(batch).notices[0].startswith(refusal.value.message)


@pytest.mark.parametrize("factor", [100, 1000, 0.01, 0.001])
def test_another_unit_is_found_in_every_shape_of_column(factor):
    numbers = list(DRAWS)[:-2]
    batch = draw(3000, **dict.fromkeys(numbers, lambda v: v * factor))
    assert list(verdict(batch).faults) == numbers


def test_other_plain_faults():
    def faults(**changes):
        return list(verdict(draw(2000, **changes)).faults)

    rng = np.random.default_rng(0)
    assert faults(days=lambda v: np.where(v > 0, v * 24, v)) == ["days"]
    assert faults(age=lambda v: v * 0, income=np.negative) == ["age", "income"]
    assert faults(flag=lambda v: rng.random(len(v))) == ["flag"]
    assert faults(opened=lambda v: v + 25_569) == ["opened"]
    assert faults(bureau=lambda v: v * np.nan, region=lambda v: v * np.nan) == ["bureau", "region"]


def test_few_odd_rows_and_the_passing_of_time_are_no_fault():
    assert not verdict(draw(19) * 1e6).faults and not verdict(draw(19) * np.nan).faults
    batch = draw(40)
    batch[0, :-1], batch[1] = 1e12, np.nan
    assert not verdict(batch).faults
    assert not verdict(draw(200, bureau=lambda v: v * np.nan)).faults
    later = verdict(draw(2000, opened=lambda v: v + 3650, year=lambda v: v * 0 + 2031))
    assert not later.faults and later.psi["opened"] == 0
    assert not verdict(draw(2000, days=lambda v: np.where(v > 0, v, 200))).faults
    assert not verdict(draw(2000, flag=lambda v: v * 0 + 0.5)).faults


def test_milder_drift_is_a_notice_with_its_psi():
    batch = draw(5000, income=lambda v: v * 1.5)
    batch[::3, -1] = 3
    drift = verdict(batch, accept_drift=False)
    deciles = np.quantile(draw(20_000, seed=0)[:, 1], np.arange(1, 10) / 10)
    shares = np.bincount(np.digitize(batch[:, 1], deciles)) / len(batch)
    assert drift.psi["income"] == pytest.approx(np.sum((shares - 0.1) * np.log(shares / 0.1)), 0.1)
    assert drift.notices == [
        f"Drift since training in 2 columns: 'region' (PSI {drift.psi['region']:.2f}), "
        f"'income' (PSI {drift.psi['income']:.2f})."
    ]


def test_columns_and_categories_go_by_name_and_unused_ones_are_skipped():
    columns = [Column("region", "category", ("west", "south", "north", "")), COLUMNS[0]]
    drift = verdict(draw(2000, region=lambda v: 3 - v)[:, [-1, 0]], columns=columns)
    assert drift.psi.keys() == {"region", "age"} and max(drift.psi.values()) < 0.02
    assert verdict(draw(50), trained=[]).psi == {}
