"""A column or a part that gives the label away is pointed out, to the initiator alone."""

import numpy as np
import pytest

from bench import BANK, SHOP
from helpers import cli, fit, split, write_csvs

ROWS, NAMES = 2000, ["bank", "shop", "telco"]
RNG = np.random.default_rng(0)
LABELS = (RNG.random(ROWS) < 0.1).astype(int)
VALUES = RNG.normal(size=(ROWS, 12)) + 0.4 * LABELS[:, None]
LEAKS = {
    "copy": LABELS,
    "recovered": LABELS * RNG.lognormal(8, 1, ROWS),
    "collections": LABELS * (RNG.random(ROWS) < 0.7),
    "status": np.where(LABELS, RNG.choice(["late", "sold"], ROWS), RNG.choice(["a", "z"], ROWS)),
}


def tables_with(seat, **columns):
    frames = split(VALUES, LABELS, strangers=0)
    rows = frames[seat]["id"].str[1:].astype(int)
    frames[seat] = frames[seat].assign(**{name: own[rows] for name, own in columns.items()})
    return frames


@pytest.mark.parametrize("name", LEAKS)
def test_the_initiators_own_column_is_named(name, tmp_path):
    frames, said = tables_with(BANK, **{name: LEAKS[name]}), f"{name!r} may give the label away"
    summary = fit(frames, out=tmp_path / "run").summary
    assert said in summary.describe() and said in summary.notices[-1]
    assert (tmp_path / "run/report.html").read_text().count("may give the label away") == 1
    file = write_csvs(tmp_path, frames)[BANK]
    assert said in cli("check", file, "--id", "id", "--label", "y").stdout


@pytest.mark.parametrize(
    ("name", "holdout"), [("copy", None), ("recovered", 0.3), ("collections", 0.3)]
)
def test_a_partners_part_is_named(name, holdout):
    summary = fit(tables_with(SHOP, odd=LEAKS[name]), names=NAMES, holdout=holdout).summary
    (caution,) = summary.cautions
    assert caution.startswith("The part of shop may give the label away")


def test_a_partner_that_knows_few_people_is_judged_on_those():
    frames = tables_with(SHOP, odd=LEAKS["copy"])
    frames[SHOP] = frames[SHOP][:700]
    said = fit(frames, names=NAMES, holdout=0.5, keep_unmatched=True).summary.describe()
    assert "The part of shop may give the label away" in said


def test_a_strong_column_or_many_categories_are_no_leak():
    branches = np.char.add("b", np.random.default_rng(1).integers(300, size=ROWS).astype(str))
    frames = tables_with(BANK, score=VALUES[:, 0] + 1.6 * LABELS, branch=branches)
    assert fit(frames, holdout=0.2).summary.cautions == []


def test_in_a_protected_job_only_the_initiator_is_told(bench):
    frames = tables_with(SHOP, odd=LEAKS["copy"])
    ended = bench(frames, epsilon=4, holdout=0.3).play()
    assert "participant 1 may give the label away" in ended[BANK].summary.describe()
    assert "give the label" not in " ".join(ended[SHOP].summary.notices)
