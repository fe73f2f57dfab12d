"""`run`, `demo`, `check`, `transform` and `audit DIR`, as a user calls them."""

import json
import re
import resource
import shlex
import shutil
import signal
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy.stats import ks_2samp
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.metrics import roc_auc_score

from fedlda.ledger.accounts import load_account
from fedlda.tasks.services import stored_password
from helpers import (
    assert_same_up_to_sign,
    cli,
    in_people_order,
    people,
    pooled,
    read_json,
    run_cli,
    split,
    write_csvs,
)


@pytest.fixture(scope="module")
def done(tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    files = write_csvs(folder, split(*people()))
    result = run_cli(files, folder / "out")
    return files, folder / "out", result


@pytest.fixture
def copy(done, tmp_path):
    return shutil.copytree(done[1], tmp_path / "copy")


def test_the_folder_and_the_terminal(done):
    files, out, result = done
    reduced, summary = pd.read_csv(out / "reduced.csv"), read_json(out / "summary.json")
    assert_same_up_to_sign(in_people_order(reduced, 400), pooled(*people()))
    assert reduced["id"].tolist() == [i for i in pd.read_csv(files[0])["id"] if i[0] == "p"]
    parts = [pd.read_csv(out / "members" / file.stem / "reduced.csv") for file in files]
    assert np.allclose(sum(in_people_order(p, 400) for p in parts), in_people_order(reduced, 400))
    assert (summary["rows"], summary["classes"], summary["job"]) == (400, 3, 1)
    assert [party["name"] for party in summary["parties"]] == ["bank", "shop", "telco"]
    assert result.stdout.startswith(summary["finding"]) and "Submit" in result.stderr


def test_nothing_is_overwritten(done, tmp_path):
    files, out, _ = done
    before = (out / "summary.json").read_bytes()
    assert "another job" in run_cli(files, out, status=2).stderr
    cli("transform", out, *files, "--out", out / "summary.json", status=2)
    assert (out / "summary.json").read_bytes() == before


@pytest.mark.parametrize(
    ("spoil", "options", "cause"),
    [
        (
            lambda t: t[1].pop("id"),
            [],
            "shop.csv: There is no column 'id'",
        ),
        (lambda t: t[0].pop("y"), [], "no column 'y'"),
        (lambda t: t[2].update(t[2]["id"].replace("p1", "p2")), [], "IDs are repeated"),
        (lambda t: t[0].update(0 * t[0]["y"]), [], "only one class"),
        (lambda t: None, ["--components", 3], "Too many components"),
        (lambda t: None, ["--components", 1, "--min-eigenvalue", 1], "not both"),
        (lambda t: None, ["--shrinkage", "nan"], "from 0 to 1"),
        (lambda t: None, ["--label-sets", 1], "from 2 to 64"),
        (lambda t: None, ["--drop", "x99"], "'x99'"),
    ],
)
def test_bad_input_is_named_before_anything_is_made(tmp_path, tables, spoil, options, cause):
    spoil(tables)
    assert (
        cause in run_cli(write_csvs(tmp_path, tables), tmp_path / "out", *options, status=2).stderr
    )
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(("kept", "status"), [(0, 2), (100, 0)])
def test_few_or_no_shared_rows(tmp_path, tables, kept, status):
    tables[1]["id"] = [i if i[0] == "p" and int(i[1:]) < kept else f"n{i}" for i in tables[1]["id"]]
    said = run_cli(write_csvs(tmp_path, tables), tmp_path / "out", status=status).stderr
    assert f"{kept} of its 407 rows" in said and "--keep-unmatched" in said
    assert ("Does --id name the same thing" in said) == (not kept)
    assert (tmp_path / "out/reduced.csv").exists() == bool(kept)
    cli("audit", tmp_path / "out", status=0 if kept else 1)


def test_composite_keys_same_names_and_options_for_one_file(tmp_path, tables):
    for seat, frame in enumerate(tables):
        frame.insert(0, "branch", frame["id"].str[:2])
        frame["id"] = "n" + frame["id"].str[2:]
        frame.columns = [f"x{int(c[1:]) % 4}" if c[0] == "x" else c for c in frame.columns]
        (tmp_path / str(seat)).mkdir()
        frame.to_parquet(tmp_path / f"{seat}/auditor.parquet")
    files = sorted(tmp_path.glob("?/*"))
    run_cli(files, tmp_path / "out", "--id", "branch", "--drop", "auditor-3:x0")
    reduced = pd.read_parquet(tmp_path / "out/reduced.parquet")
    reduced["id"] = reduced.pop("branch") + reduced["id"].str[1:]
    values, labels = people()
    assert_same_up_to_sign(in_people_order(reduced, 400), pooled(np.delete(values, 4, 1), labels))


def test_the_demo_repeats_itself(tmp_path):
    said = cli("demo", "--out", tmp_path / "my demo")
    assert "generated" in said.stderr and "[9/9] Close" in said.stderr
    assert read_json(tmp_path / "my demo/summary.json")["quality"]["gain"]["low"] > 0.02
    assert "Wrote 500 rows" in cli(*shlex.split(said.stdout.splitlines()[-3])[1:]).stdout
    again = cli(*shlex.split(said.stdout.splitlines()[-1])[1:])
    assert again.stdout.splitlines()[0] == said.stdout.splitlines()[0]
    cli("audit", tmp_path / "my demo")
    checked = cli("check", tmp_path / "my demo/inputs/bank.csv", "--id", "CUSTOMER_ID").stdout
    for decision in (
        r"loan_date +date",
        r"ever_overdue +2 categories",
        "'name' is left out",
        "blanks",
    ):
        assert re.search(decision, checked)


def test_check_says_what_would_stop_a_job(tmp_path, tables):
    tables[0]["same"], tables[0]["none"] = 1, None
    tables[0].loc[0, "y"] = 9
    result = cli("check", *write_csvs(tmp_path, tables[:1]), "--id", "id", "--label", "y", status=2)
    assert "Class '9' has only 1" in result.stderr
    assert "'same' is left out: it is constant" in result.stdout
    assert "'none' is left out: it is blank" in result.stdout


def test_check_shows_curves_and_what_a_single_column_needs(tmp_path, tables):
    tables[1].loc[::9, "x4"] = np.nan
    arguments = "check", write_csvs(tmp_path, tables)[1], "--id", "id", "--curves"
    said = cli(*arguments).stdout
    assert re.search(r"x4 +number, as a curve of 2 pieces, with a weight for blanks", said)
    assert "--accept-exposure" not in said
    assert "depth is 4.0, so as a participant its budget is 2 components" in said
    assert "budget is 1 component " in cli(*arguments, "--columns", "x4").stdout


def test_check_says_that_it_applies_the_guards_of_an_exact_job(tmp_path):
    wide = split(*people(40, 36), strangers=0)[1:]
    arguments = "check", write_csvs(tmp_path, wide)[0], "--id", "id"
    assert "guards of an exact job" in cli(*arguments, status=2).stderr
    assert "Nothing in this file would stop" in cli(*arguments, "--epsilon", 4).stdout


def test_transform_reproduces_the_training_rows(done, tmp_path):
    files, out, _ = done
    cli("transform", out, *files[::-1], "--out", tmp_path / "all.csv")
    cli("transform", out / "members/shop", files[1], "--out", tmp_path / "part.csv")
    for ours, theirs in [("all.csv", "reduced.csv"), ("part.csv", "members/shop/reduced.csv")]:
        again, first = (
            in_people_order(pd.read_csv(f), 400) for f in (tmp_path / ours, out / theirs)
        )
        assert np.allclose(again, first, rtol=0, atol=1e-12)
    assert len(pd.read_csv(tmp_path / "all.csv")) == 400  # nobody gets a partial sum
    assert len(pd.read_csv(tmp_path / "part.csv")) == 407


@pytest.mark.parametrize("classes", [2, 4])
def test_new_rows_get_scikit_learns_classes_and_figures(tmp_path, classes):
    values, labels = people(700, classes=classes)
    labels[:90] = 0
    run_cli(write_csvs(tmp_path, split(values[:400], labels[:400], strangers=0)), tmp_path / "out")
    new = [
        frame.iloc[:, ::-1].rename(columns=str.upper) for frame in split(values[400:], labels[400:])
    ]
    files = write_csvs(tmp_path / "new", new)
    said = cli("transform", tmp_path / "out", *files, "--out", tmp_path / "scores.csv").stdout
    scores = pd.read_csv(tmp_path / "scores.csv").rename(columns={"ID": "id"})
    both, own = (LinearDiscriminantAnalysis().fit(values[:400, :w], labels[:400]) for w in (12, 4))
    assert np.allclose(
        in_people_order(scores, 300, "^p_"), both.predict_proba(values[400:]), atol=1e-6
    )
    assert np.array_equal(
        in_people_order(scores, 300, "predicted")[:, 0], both.predict(values[400:])
    )

    def figures(model, rows):
        x, y = values[rows, : model.n_features_in_], labels[rows]
        found = {"accuracy": model.score(x, y)}
        if classes == 2:
            odds = model.decision_function(x)
            found |= {"auc": roc_auc_score(y, odds), "ks": ks_2samp(odds[y == 0], odds[y == 1])[0]}
        return found

    quality = read_json(tmp_path / "out/summary.json")["quality"]
    assert quality["measured_on"] == "training rows"
    assert quality["pooled"] == pytest.approx(figures(both, slice(400)))
    assert quality["alone"] == pytest.approx(figures(own, slice(400)))
    for name, value in figures(both, slice(400, None)).items():
        assert f"{value:.4f} against {figures(own, slice(400, None))[name]:.4f}" in said


def test_text_dates_and_blanks_in_training_and_later(tmp_path, tables):
    rng = np.random.default_rng(0)
    shop = tables[1]
    shop["city"] = rng.choice(["=cmd|x", "Oslo", ""], len(shop))
    days = rng.integers(19000, 19999, len(shop))
    shop["since"] = pd.to_datetime(days, unit="D").strftime("%d/%m/%Y")
    shop.loc[::9, "x4"] = np.nan
    run_cli(write_csvs(tmp_path, tables), tmp_path / "out")
    table = tables[0].merge(shop.assign(since=days)).merge(tables[2]).set_index("id")
    labels, encoded = table.pop("y"), pd.get_dummies(table, dtype=float)
    reduced = pd.read_csv(tmp_path / "out/reduced.csv", index_col="id")
    assert_same_up_to_sign(reduced.to_numpy(), pooled(encoded.fillna(encoded.mean()), labels))

    # A new row: blank numbers and an unseen category count as the mean; the day still comes first.
    (tmp_path / "new.csv").write_text("id,x4,x5,x6,x7,city,since\nn,,,,,Paris,01/02/2023\n")
    folder = tmp_path / "out/members/shop"
    said = cli("transform", folder, tmp_path / "new.csv", "--out", tmp_path / "part.csv").stderr
    since = next(f for f in read_json(folder / "model.json")["features"] if f["column"] == "since")
    expected = (19389 - since["mean"]) * np.array(since["weights"])
    assert pd.read_csv(tmp_path / "part.csv").iloc[0, 1:].tolist() == pytest.approx(expected)
    assert "unseen" in said
    (tmp_path / "new.csv").write_text("id,x4,x5,x6,city,since\nn,,,,,\n")
    said = cli(
        "transform", folder, tmp_path / "new.csv", "--out", tmp_path / "b.csv", status=2
    ).stderr
    assert "no column 'x7'" in said


def audit(folder, status):
    return json.loads(cli("audit", folder, "--json", status=status).stdout)


def test_audit_replays_a_moved_folder(copy):
    found, summary = audit(copy, 0), read_json(copy / "summary.json")
    assert found["ok"] and found["parties"] == summary["parties"]
    assert any("held every key" in gap for gap in found["not_verified"])
    shutil.rmtree(copy / "members")
    assert audit(copy, 0)["scope"] == "public"


@pytest.mark.parametrize("number", [0, 1, 4, 8, 13, 18, 20, 23])
@pytest.mark.parametrize("change", ["dropped", "data", "signature", "time"])
def test_an_altered_record_names_the_transactions_sender(copy, number, change):
    record = read_json(copy / "chain/record.json")
    entry = record["blocks"][number]
    if change == "dropped":
        record["blocks"].remove(entry)
    elif change == "time":
        entry["time"] += 1
    else:
        raw, at = entry["transaction"], -160 if change == "data" else -3
        entry["transaction"] = raw[:at] + "10"[raw[at] == "1"] + raw[at + 1 :]
    (copy / "chain/record.json").write_text(json.dumps(record))
    checks = audit(copy, 1)["checks"]
    assert {address for check in checks for address in check["accused"]} == {entry["sender"]}


@pytest.mark.parametrize("limit", [500, 20_000])
def test_a_full_disk_leaves_no_half_written_file(done, tmp_path, limit):
    def fill_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))

    files, out, _ = done
    for arguments in (
        ["run", *files, "--id", "id", "--label", "y", "--out", tmp_path / "out"],
        ["transform", out, *files, "--out", tmp_path / "scores.csv"],
        ["transform", out, *files, "--out", tmp_path / "scores.parquet"],
    ):
        command = [sys.executable, "-B", "-m", "fedlda", *arguments]
        ended = subprocess.run(
            command, preexec_fn=fill_disk, capture_output=True, text=True, timeout=60
        )
        assert (
            ended.returncode == 1
            and "too large" in ended.stderr
            and "Traceback" not in ended.stderr
        )
    assert not [
        p for p in tmp_path.rglob("*") if p.suffix in (".part", ".csv", ".parquet", ".html")
    ]


def test_ctrl_c_stops_a_run_that_would_wait(done, tmp_path):
    program = (
        "import fedlda.agents.auditor as a; a.observe = lambda *_: None; import fedlda.__main__"
    )
    command = [sys.executable, "-c", program, "run", *done[0], "--id", "id", "--label", "y"]
    with subprocess.Popen([*command, "--out", tmp_path], stderr=subprocess.PIPE, text=True) as run:
        assert "Join" in run.stderr.readline()
        run.send_signal(signal.SIGINT)
        try:
            assert "Traceback" not in run.communicate(timeout=30)[1] and run.returncode == 1
        finally:
            run.kill()
    assert not list(tmp_path.rglob("reduced*"))


def test_only_a_random_password_gets_a_keystore_that_is_quick_to_open(tmp_path, monkeypatch):
    monkeypatch.setenv("FEDLDA_PASSWORD", "chosen")
    key, password = tmp_path / "key", tmp_path / "secrets/password"
    address = cli("keygen", key, "--new-password", password).stdout.strip()
    monkeypatch.setenv("FEDLDA_PASSWORD_FILE", str(password))
    assert load_account(key, stored_password()).address == address
    assert len(bytes.fromhex(stored_password())) == 32 and password.stat().st_mode & 0o077 == 0

    kept = password.read_text()
    for again in (password, tmp_path / "other"):
        cli("keygen", tmp_path / "other", "--new-password", again, status=2)
    assert password.read_text() == kept and not (tmp_path / "other").exists()

    cli("keygen", tmp_path / "other")
    costs = [read_json(file)["crypto"]["kdfparams"]["n"] for file in (key, tmp_path / "other")]
    assert costs == [1 << 12, 1 << 18]
