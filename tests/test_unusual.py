"""One odd applicant is scored, and the score says in which columns it is odd."""

import numpy as np
import pandas as pd
import pytest

from bench import BANK
from fedlda.encoding.columns import Column
from fedlda.encoding.unusual import Unusual
from helpers import cli, fit, write_csvs

ROWS = 3000
ORDINARY = {"bureau": 670, "income": 3e4, "age": 40, "fraud": 0, "town": "a", "job": "x"}


def book(seed):
    rng = np.random.default_rng(seed)
    bank = pd.DataFrame({"id": range(ROWS), "y": rng.integers(2, size=ROWS)})
    bank["bureau"], bank["income"] = rng.normal(670, 55, ROWS), rng.lognormal(10, 1, ROWS)
    bank["age"] = np.where(rng.random(ROWS) < 0.2, np.nan, rng.integers(18, 80, ROWS))
    bank["fraud"] = (np.arange(ROWS) < 10).astype(int)
    bank["town"], bank["job"] = rng.choice(["a", "b"], ROWS), rng.choice(["x", "y", None], ROWS)
    shop = pd.DataFrame(rng.normal(size=(ROWS, 3)), columns=list("pqr")).assign(id=range(ROWS))
    return bank, shop


@pytest.fixture(scope="module", params=[False, True], ids=["straight", "curves"])
def trained(request, tmp_path_factory):
    out = tmp_path_factory.mktemp("trained")
    return fit(book(0), names=["bank", "shop"], curves=request.param, out=out), out


def test_each_row_names_the_columns_that_are_far_out_or_blank(trained):
    cases = [
        ({}, None),
        ({"bureau": 850, "income": 4e5, "fraud": 1}, None),
        ({"age": None, "job": None}, None),  # as many were in training
        ({"bureau": 9999}, "bureau"),
        ({"bureau": 1300}, "bureau"),
        ({"bureau": 0, "income": -5}, "bureau, income"),
        ({"income": None, "town": None}, "income, town"),
        ({"job": "z"}, "job"),
        (dict.fromkeys(ORDINARY), ", ".join(ORDINARY)),
    ]
    bank = pd.DataFrame([ORDINARY | odd | {"id": at} for at, (odd, _) in enumerate(cases)])
    found = trained[0].transform(bank, book(0)[1])["unusual"].fillna("").tolist()
    assert found == [expected or "" for _, expected in cases]


def test_few_rows_like_those_of_training_are_unusual(trained):
    assert trained[0].transform(*book(1))["unusual"].notna().mean() < 0.005


def test_the_terminal_says_so(trained, tmp_path):
    files = write_csvs(tmp_path, [pd.DataFrame([ORDINARY | {"id": 1, "bureau": 9999}]), book(0)[1]])
    said = cli("transform", trained[1], *files, "--out", tmp_path / "scores.csv").stderr
    assert "1 row is far outside training, or blank, in bureau" in said


def test_rare_flags_unweighed_categories_and_rows_of_ordinary_blanks():
    model = fit([book(0)[0][["id", "y", "age", "fraud", "job"]], book(0)[1]]).models["initiator"]
    age, fraud, job = model.columns
    columns = [age, fraud, Column("job", "category", ("new", *job.categories))]
    x, blank = map(columns[2].categories.index, ("x", ""))
    cells = np.array([[40, 1, x], [40, 9, x], [40, 0, 0], [np.nan, np.nan, blank]])
    found = Unusual(columns, model)(cells, np.array([3, 2, 1, 0]))
    assert found == ["age, fraud, job", "job", "fraud", None]


def test_a_scoring_job_marks_them_too(bench, tables):
    job = bench(tables)
    job.play()
    tables[BANK].loc[tables[BANK]["id"] == "p1", "x2"] = 9999
    job.scoring(tables).play()
    scores = pd.read_parquet(job.out(BANK) / "reduced.parquet").set_index("id")
    assert scores["unusual"].dropna().to_dict() == {"p1": "x2"}
