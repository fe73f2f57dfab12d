"""Outcomes in a scored file count as evidence only if they fit the model and are new."""

import pytest

from bench import BANK
from helpers import cli, fit, people, split, write_csvs

ROWS, TRAINED = 8000, 5000


def rows_from(start, stop):
    frames = split(*people(ROWS, classes=2), strangers=0)
    return [it[it["id"].str[1:].astype(int).between(start, stop - 1)].copy() for it in frames]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    out = tmp_path_factory.mktemp("trained")
    fit(rows_from(0, TRAINED), out=out, names=["bank", "shop", "telco"])
    return out


def said_of(folder, frames, tmp_path):
    files = write_csvs(tmp_path, frames)
    return cli("transform", folder, *files, "--out", tmp_path / "scores.csv").output


@pytest.mark.parametrize(
    ("start", "stop", "share"), [(0, TRAINED, "100%"), (0, 200, ""), (4000, ROWS, "about 2")]
)
def test_training_rows_give_no_gain(folder, tmp_path, start, stop, share):
    said = said_of(folder, rows_from(start, stop), tmp_path)
    assert "was trained on about" in said and share in said
    assert "AUC" in said and "interval" not in said


@pytest.mark.parametrize("same_people", [False, True])
def test_new_rows_give_one_even_for_the_same_people(folder, tmp_path, same_people):
    frames = rows_from(TRAINED, ROWS)
    for frame in frames if same_people else ():
        frame["id"] = "p" + (frame["id"].str[1:].astype(int) - TRAINED).astype(str)
    said = said_of(folder, frames, tmp_path)
    assert "On 3,000 labelled rows, the partners raise" in said and "trained on" not in said


def test_outcomes_in_another_coding_are_not_measured(folder, tmp_path):
    frames = rows_from(TRAINED, ROWS)
    frames[BANK]["y"] += 1
    said = said_of(folder, frames, tmp_path)
    assert "has '2' on" in said and "classes are '0', '1'" in said and "accuracy" not in said


def test_a_few_strange_outcomes_are_named_and_blank_ones_are_not(folder, tmp_path):
    frames = rows_from(TRAINED, ROWS)
    frames[BANK]["y"] = ["open"] * 30 + [""] * 70 + frames[BANK]["y"].tolist()[100:]
    said = said_of(folder, frames, tmp_path)
    assert "has 'open' on 30 rows" in said and "On 2,900 labelled rows" in said


def test_a_scoring_job_knows_its_training_rows_too(bench):
    job = bench()
    job.play()
    summary = job.scoring().play()[BANK]
    assert summary.quality.gain is None and "about 100%" in " ".join(summary.notices)
