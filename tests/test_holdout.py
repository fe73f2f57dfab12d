"""Which rows are held out, and what the outputs say of that."""

import numpy as np
import pandas as pd
import pytest

import fedlda
from bench import BANK, SHOP
from helpers import fit, people, read_json, split


def panel(seed):
    """A hundred people over twelve months. The shop's columns tell who is who, and no more."""
    rng, person = np.random.default_rng(seed), np.arange(100).repeat(12)
    keys = pd.DataFrame({"month": np.tile(np.arange(1, 13), 100), "id": person})
    bank = keys.assign(y=rng.integers(2, size=100)[person], x=rng.normal(size=1200))
    traits = rng.normal(size=(100, 20))[person] + 0.1 * rng.normal(size=(1200, 20))
    return bank, keys.join(pd.DataFrame(traits).add_prefix("s"))


@pytest.mark.parametrize("seed", range(3))
def test_whole_people_are_held_out_so_a_partner_of_noise_gains_nothing(seed):
    fitted = fedlda.run(*panel(seed), id=["month", "id"], label="y", holdout=0.305)
    held = fitted.reduced.groupby("id")["held_out"].mean()
    assert held.value_counts().to_dict() == {0: 70, 1: 30}
    assert fitted.summary.quality.gain.low < 0 < fitted.summary.quality.gain.high
    assert "360 of the 1,200 rows, drawn by lot on 'id'" in fitted.summary.describe()


def test_the_lottery_draws_the_same_people_whatever_else_is_in_the_id():
    frames = panel(0)
    monthly = fedlda.run(*frames, id=["month", "id"], label="y", holdout=0.3).reduced
    once = fit([it[it["month"] == 1] for it in frames], holdout=0.3, accept_exposure=True).reduced
    held = set(once["id"][once["held_out"]])
    assert set(monthly["id"][monthly["held_out"]]) == held
    assert sorted(held)[:5] == [5, 6, 11, 15, 17]  # as in every release


def test_the_latest_rows_of_people_who_were_trained_on_are_called_that():
    frames = panel(0)
    frames[BANK]["period"] = 202600 + frames[BANK]["month"]
    settings = {"holdout": 0.25, "holdout_by": "period", "drop": "period"}
    said = fedlda.run(*frames, id=["id", "month"], label="y", **settings).summary.describe()
    assert "100 are in the training rows too" in said and "202610 to 202612" in said


def test_the_report_gives_the_dates_of_a_hold_out_to_the_initiator_alone(tmp_path):
    frames = split(*people(), strangers=0)
    days = pd.to_timedelta(frames[BANK]["id"].str[1:].astype(int), "D")
    frames[BANK]["applied"] = pd.Timestamp("2020-01-01") + days
    fit(frames, holdout=0.25, holdout_by="applied", out=tmp_path, names=["bank", "shop", "telco"])
    dates = "2020-10-27 to 2021-02-03. The training rows have 2020-01-01 to 2020-10-26."
    for folder, told in (("", True), ("members/bank", True), ("members/shop", False)):
        for name in ("report.html", "summary.json"):
            assert (dates in (tmp_path / folder / name).read_text()) == told


def test_a_hold_out_of_no_rows_is_refused():
    frames = split(*people(), strangers=100)
    with pytest.raises(fedlda.InputError, match="The hold-out has no rows"):
        fit(frames, holdout=0.0005)
    frames[BANK]["late"] = frames[BANK]["id"].str.startswith("s").astype(int)
    with pytest.raises(fedlda.InputError, match="The hold-out has no rows"):
        fit(frames, holdout=0.1, holdout_by="late")


def test_a_partys_summary_says_that_its_file_holds_only_a_part(tmp_path, tables):
    said = "reduced.parquet holds only this party's part"
    assert said not in fit(tables, out=tmp_path, names=["a", "b", "c"]).summary.describe()
    for name in "ab":
        assert said in " ".join(read_json(tmp_path / f"members/{name}/summary.json")["notices"])


def test_a_partys_terminal_says_so_too(bench):
    ended = bench().play()
    assert all("only this party's part" in ended[seat].summary.describe() for seat in (BANK, SHOP))


@pytest.mark.parametrize("cases", [0, 1])
def test_a_protected_job_ends_as_usual_however_few_cases_are_held_out(bench, cases):
    frames = split(*people(1000, classes=2), strangers=0)
    held = fit(frames, holdout=0.2).reduced["held_out"].to_numpy()
    frames[BANK].loc[held, "y"] = (np.arange(held.sum()) < cases).astype(int)
    ended = bench(frames, holdout=0.2, epsilon=4).play()
    summary = ended[BANK].summary
    assert summary.status == "Done" and not summary.calibrated
    assert "too few people of some class" in summary.describe()
    assert "raise" not in summary.finding and "too few" not in ended[SHOP].summary.describe()
