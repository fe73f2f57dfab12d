"""scripts/consortium, on generated tables and on a user's own."""

import json
import re
import subprocess
import sys

import pandas as pd
import pytest

import nodes
from caller import Caller
from helpers import people, split, write_csvs

pytestmark = [pytest.mark.nodes, pytest.mark.usefixtures("swarm")]  # skipped without Kubo
TRIAL = [sys.executable, nodes.ROOT / "scripts/tools/trial.py"]


def test_it_trains_scores_and_verifies():
    said = subprocess.check_output(TRIAL, text=True)
    assert "add up to pooled scikit-learn" in said and "scored" in said
    assert said.count("The chain holds this certificate") == 2
    assert json.loads(said.partition("over HTTP:")[2])["partners"]


def test_two_files_lead_to_a_live_score(tmp_path, stack):
    bank, shop, _ = split(*people(rows=1500, columns=18, classes=2))
    files, port = write_csvs(tmp_path, [bank, shop]), nodes.free_port()
    options = ["--id=id", "--label=y", f"--out={tmp_path / 'trial'}", f"--port={port}"]
    trial = subprocess.Popen([*TRIAL, *files, *options], stdout=subprocess.PIPE, text=True)
    stack.enter_context(trial)
    stack.callback(trial.terminate)
    said = next(line for line in trial.stdout if line.startswith("Post applicants"))
    token = (tmp_path / re.search(r"token in (.*)\. Press", said)[1]).read_text().strip()

    applicant = pd.read_csv(files[0]).merge(shop[["id"]]).drop(columns="y").iloc[0].to_dict()
    known, stranger = Caller(port, token).score([applicant, applicant | {"id": "nobody"}])
    assert (known["known_to_1"], stranger["known_to_1"]) == (True, False)
    assert known["p_0"] + known["p_1"] == pytest.approx(1) and known["reason_1"]
