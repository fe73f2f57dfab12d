import asyncio
import re
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from threadpoolctl import threadpool_info

import fedlda
from fedlda.compute import open_executor
from fedlda.compute.tuning import TUNING, cores
from helpers import assert_same_up_to_sign, fit, in_people_order, people, write_csvs
from nodes import ROOT


def test_paths_pandas_and_polars_agree(tables, tmp_path):
    values, labels = people()
    model = LinearDiscriminantAnalysis().fit(values, labels)
    indexed = [frame.set_index("id").convert_dtypes() for frame in tables]
    for given in (tables, indexed, list(map(pl.from_pandas, tables)), write_csvs(tmp_path, tables)):
        fitted = fit(given)
        kind = pd.DataFrame if isinstance(given[0], pd.DataFrame) else pl.DataFrame
        assert isinstance(fitted.reduced, kind)
        assert_same_up_to_sign(fitted.scalings_, model.scalings_)
        assert (fitted.classes_, fitted.priors_.tolist()) == (
            ["0", "1", "2"],
            model.priors_.tolist(),
        )
    assert fitted.feature_names_[4] == "shop:x4"


def test_a_saved_run_transforms_like_the_fitted_one(tables, tmp_path):
    fitted = fit(tables, out=tmp_path, names=["bank", "shop", "telco"], drop="x1")
    scores = fitted.transform(*tables)
    assert np.allclose(in_people_order(scores, 400), in_people_order(fitted.reduced, 400))
    assert fedlda.load(tmp_path).transform(*tables).equals(scores)
    assert fedlda.transform(tmp_path, *tables).equals(scores)
    assert list(fedlda.transform(tmp_path / "members/shop", tables[1])) == ["id", "ld1", "ld2"]


def test_it_runs_inside_an_event_loop_as_in_a_notebook(tables):
    async def cell():
        return fit(tables)

    assert asyncio.run(cell()).summary.rows == 400


def test_mistakes_raise(tables):
    with pytest.raises(TypeError, match="colums"):
        fit(tables, colums=["x1"])
    with pytest.raises(fedlda.InputError, match="2 to 16"):
        fit(tables[:1])
    with pytest.raises(TypeError, match="ndarray"):
        fit([tables[0], np.eye(3)])


def test_the_example_in_the_docs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    exec(re.search(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.S)[1], names)
    assert names["fitted"].eigenvalues_ == pytest.approx([9.081739, 4.128469])
    assert len(names["scores"]) == 5


def test_jobs_that_overlap_leave_the_callers_process_as_it_was():
    before, first, second = sys.getswitchinterval(), open_executor(), open_executor()
    first.__enter__(), second.__enter__()
    first.__exit__(None, None, None)
    assert sys.getswitchinterval() < before
    second.__exit__(None, None, None)
    assert sys.getswitchinterval() == pytest.approx(before, rel=1e-2)


def test_any_agents_thread_can_give_a_wide_solve_all_the_cores():
    def counts():
        return {found["num_threads"] for found in threadpool_info() if found["user_api"] == "blas"}

    def solving(width):
        with TUNING.dense_algebra(width):
            return counts()

    before = counts()
    with open_executor(), ThreadPoolExecutor(1) as agent:
        assert list(agent.map(solving, [100, 4000, 100])) == [{1}, {cores()}, {1}]
    assert counts() == before
