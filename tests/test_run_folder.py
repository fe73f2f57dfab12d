"""What is changed in a run's folder afterwards is noticed."""

import json
import shutil

import pytest
from msgspec.structs import replace

from fedlda.files import write_json
from fedlda.tasks.formats import read_model
from helpers import cli, people, read_json, run_cli, split, write_csvs


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    files = write_csvs(folder, split(*people(classes=2)))
    for name in ("one", "other"):
        run_cli(files, folder / name, "--epsilon", 4)
    return files, folder / "one", folder / "other"


@pytest.fixture
def copy(runs, tmp_path):
    return shutil.copytree(runs[1], tmp_path / "copy")


def failures(folder):
    checks = json.loads(cli("audit", folder, "--json", status=1).stdout)["checks"]
    assert not any(check["accused"] for check in checks)
    return {check["name"]: check["detail"] for check in checks if not check["ok"]}


@pytest.mark.parametrize(
    ("edit", "field"),
    [
        (lambda s: s["parties"][1].update(share=0.9), "parties"),
        (lambda s: s.update(rows=401), "rows"),
        (lambda s: s["privacy"].update(noise_share=0), "privacy"),
        (lambda s: s["quality"]["pooled"].update(auc=0.99), "signature"),
    ],
)
def test_an_edited_summary_fails_the_audit(copy, edit, field):
    summary = read_json(copy / "summary.json")
    edit(summary)
    (copy / "summary.json").write_text(json.dumps(summary))
    assert field in failures(copy)["summary"]


def test_a_summary_that_is_only_saved_again_passes_and_its_quality_is_disclaimed(copy):
    (copy / "summary.json").write_text(json.dumps(read_json(copy / "summary.json"), sort_keys=True))
    gaps = json.loads(cli("audit", copy, "--json").stdout)["not_verified"]
    assert any("operator's word" in gap and "quality" in gap for gap in gaps)


@pytest.mark.parametrize("change", ["weight", "feature", "restamped", "version", "other job"])
def test_a_changed_model_is_refused(runs, copy, tmp_path, change):
    path = copy / "members/shop/model.json"
    stored, model = read_json(path), read_model(path)
    if change == "other job":
        for name in ("bank", "shop", "telco"):
            shutil.copy(runs[2] / "members" / name / "model.json", copy / "members" / name)
    elif change == "restamped":
        write_json(path, replace(model, features=model.features[1:]).stamped())
    else:
        if change == "feature":
            stored["features"].pop()
        else:
            stored["features"][0]["weights"] = [0.0]
        path.write_text(json.dumps(stored | {"version": 1 if change == "version" else 2}))
    said = cli("transform", copy, *runs[0], "--out", tmp_path / "scores.csv", status=2).stderr
    assert "digest" in said or "not those that its job ended with" in said
    assert list(failures(copy)) == ["models"]


def test_an_absent_store_is_said_to_be_absent(copy):
    shutil.rmtree(copy / "store")
    assert "no store/" in failures(copy)["blocks"]


@pytest.mark.parametrize("name", ["auditor/secret.json", "bank/model.json"])
def test_a_damaged_file_never_gives_a_traceback(runs, copy, tmp_path, name):
    path = copy / "members" / name
    whole = read_json(path)
    for field in whole:
        for value in (None, "", "AAAA", [], -1):
            if whole[field] != value and (field, value) not in [("input", "AAAA")]:
                path.write_text(json.dumps(whole | {field: value}))
                used = (
                    ["audit", copy]
                    if "secret" in name
                    else ["transform", copy, *runs[0], "--out", tmp_path / "s.csv"]
                )
                assert "Error" in cli(*used, status=2).stderr, field
