"""What users stored in each released format still opens."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

import fedlda
from fedlda.agents.folder import Journal
from fedlda.files import read_json as read_document
from helpers import cli, read_json

STORED = sorted((Path(__file__).parent / "formats").iterdir())


@pytest.mark.parametrize("stored", STORED, ids=lambda path: path.name)
def test_a_stored_run_audits_and_scores(stored, tmp_path):
    run = stored / "run"
    assert "The full audit passed" in cli("audit", run).stdout
    cli(
        "transform", run, stored / "bank.csv", stored / "shop.csv", "--out", tmp_path / "scores.csv"
    )
    pd.testing.assert_frame_equal(*(pd.read_csv(at / "scores.csv") for at in (tmp_path, stored)))
    assert fedlda.load(run).summary.eigenvalues == read_json(run / "summary.json")["eigenvalues"]
    assert len(read_document(run / "members/shop/journal.json", Journal).posts) == 6


@pytest.mark.parametrize(
    ("old", "new", "cause"), [('"version": 1', '"version": 2', "Upgrade"), ("[", "", "damaged")]
)
def test_a_newer_or_damaged_model_is_refused(tmp_path, old, new, cause):
    model = shutil.copytree(STORED[0] / "run/members/shop", tmp_path / "shop") / "model.json"
    model.write_text(model.read_text().replace(old, new))
    arguments = "transform", model.parent, STORED[0] / "shop.csv", "--out", tmp_path / "part.csv"
    assert cause in cli(*arguments, status=2).stderr
