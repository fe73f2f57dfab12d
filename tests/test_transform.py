"""Scoring new rows: batches that must stop, reasons, and the type of `predicted`."""

import numpy as np
import pandas as pd
import pytest
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

import fedlda
from bench import BANK, SHOP, TELCO
from fedlda.encoding.label_types import label_type_of
from fedlda.errors import Reason
from helpers import cli, fit, in_people_order, people, run_cli, split, write_csvs

NAMES = ["bank", "shop", "telco"]


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    out = tmp_path_factory.mktemp("trained")
    return fit(split(*people()), out=out, names=NAMES), out


def test_every_faulty_column_of_every_file_is_named_at_once(trained, tables, tmp_path):
    tables[SHOP][["x4", "x5"]] *= 100
    tables[TELCO]["x9"] = np.nan
    arguments = "transform", trained[1], *write_csvs(tmp_path, tables), "--out", tmp_path / "s.csv"
    shop, telco, hint = cli(*arguments, status=2).stderr.splitlines()[-3:]
    assert "shop" in shop and "'x4' is over" in shop and "'x5' is over" in shop
    assert "telco" in telco and "'x9' is wholly blank" in telco and "--accept-drift" in hint
    assert not (tmp_path / "s.csv").exists()
    assert "'x9' is wholly blank" in cli(*arguments, "--accept-drift").stderr
    with pytest.raises(fedlda.InputError, match="'x9'"):
        trained[0].transform(*tables)
    assert len(fedlda.transform(trained[1], *tables, accept_drift=True)) == 400
    with pytest.raises(fedlda.InputError, match="'x4'"):
        fedlda.transform(trained[1] / "members/shop", tables[SHOP])


def test_one_unusual_applicant_is_scored(trained, tables):
    tables = [frame[frame["id"] == "p1"] for frame in tables]
    assert len(trained[0].transform(tables[BANK].assign(x0=1e6, x1=np.nan), *tables[1:])) == 1


def test_swapped_files_with_the_same_columns_and_similar_values_stop():
    def batch(seed):
        frames = split(*people(3000)[:2], seed=seed)
        frames[TELCO].columns = frames[SHOP].columns
        return [frame.sample(2000, random_state=seed) for frame in frames]

    fitted, (bank, shop, telco) = fit(batch(0), names=NAMES), batch(1)
    assert len(fitted.transform(bank, shop, telco))
    with pytest.raises(fedlda.InputError, match=r"^shop and telco look swapped[^\n]*\nCheck"):
        fitted.transform(bank, telco, shop)
    assert len(fitted.transform(bank, telco, shop, accept_drift=True))


@pytest.mark.parametrize("fault", ["cents", "swapped"])
def test_a_scoring_job_stops_too(bench, tables, fault):
    tables[TELCO].columns = tables[SHOP].columns
    tables[TELCO]["x4"] = 1000 + 50 * tables[TELCO]["x4"]
    job = bench(tables)
    job.play()
    bank, shop, telco = tables
    new = [bank, telco, shop] if fault == "swapped" else [bank, shop, telco.eval("x4 = 100 * x4")]
    job.scoring(new).play()
    assert job.history.complaint.reason is Reason.DRIFT
    assert not (job.out(BANK) / "reduced.parquet").exists()


def test_a_members_folder_gives_a_part_and_says_so(trained, tables, tmp_path):
    file, out = write_csvs(tmp_path, tables)[SHOP], tmp_path / "part.csv"
    said = cli("transform", trained[1] / "members/shop", file, "--out", out, "--reasons", 1).stdout
    part, model = pd.read_csv(out), trained[0].models["shop"]
    assert "one party's part" in said and list(part) == ["id", "ld1", "ld2", "reason_1"]
    centred = tables[SHOP].set_index("id") - [feature.mean for feature in model.features]
    moves = centred.abs() * np.linalg.norm(model.weights, axis=1)
    assert part["reason_1"].tolist() == moves.idxmax(axis=1).tolist()


def test_no_shared_rows_is_an_ordinary_outcome(trained, tables, tmp_path):
    tables[SHOP]["id"] = "other " + tables[SHOP]["id"]
    files, out = write_csvs(tmp_path, tables), tmp_path / "scores.csv"
    said = cli("transform", trained[1], *files, "--out", out, "--reasons", 2, "--accept-drift")
    assert "Wrote 0 rows" in said.stdout and "--keep-unmatched" in said.stderr
    assert {"predicted", "reason_2"} < set(pd.read_csv(out))


def test_reasons_are_the_pooled_models_largest_pushes_even_where_a_partner_lacks_the_person():
    values, labels = people(800, classes=2)
    known = np.random.default_rng(0).random(800) < np.where(labels, 0.2, 0.8)
    bank, shop = split(values[:, :6], labels, widths=[3, 3], strangers=0)
    shop = shop[known[shop["id"].str[1:].astype(int)]].rename(columns={"x3": "x0"})
    fitted = fit([bank, shop], names=NAMES, keep_unmatched=True)
    scores = fitted.transform(bank, shop, reasons=8)

    theirs = (values[:, 3:6] - values[known, 3:6].mean(axis=0)) * known[:, None]
    table = np.column_stack([values[:, :3], theirs, known])
    pushes = (table - table.mean(axis=0)) * LinearDiscriminantAnalysis().fit(table, labels).coef_
    riskier = pushes.sum(axis=1) > 0
    assert np.array_equal(in_people_order(scores, 800, "pushed_toward")[:, 0], riskier)
    found = in_people_order(scores.fillna(""), 800, "^reason_")
    for row, own in enumerate(np.where(riskier[:, None], pushes, -pushes)):
        mark = "(known to shop)" if known[row] else "(unknown to shop)"
        names = ["bank:x0", "x1", "x2", "shop:x0", "x4", "x5", mark]
        expected = [names[place] for place in np.argsort(-own) if own[place] > 1e-9]
        assert found[row].tolist() == expected + [""] * (8 - len(expected))
    assert "(unknown to shop)" in found[:, 0]


@pytest.mark.parametrize("reasons", [0, 101, 1.5, "2"])
def test_a_bad_number_of_reasons_is_refused(trained, tables, reasons):
    with pytest.raises(fedlda.InputError, match="`reasons` must be"):
        trained[0].transform(*tables, reasons=reasons)


@pytest.mark.parametrize("names", [[-1, 10], [0.5, 2.0], [False, True], ["007", "8"], ["no", "sí"]])
def test_predicted_keeps_the_type_of_the_labels(bench, tmp_path, names):
    values, codes = people(classes=2)
    labels = pd.Series(names).to_numpy()[codes]
    frames = split(values, labels)
    expected = LinearDiscriminantAnalysis().fit(values, codes).predict(values)
    job = bench(frames)
    job.play()
    job.scoring().play()
    files = write_csvs(tmp_path, frames)
    run_cli(files, tmp_path / "run")
    cli("transform", tmp_path / "run", *files, "--out", tmp_path / "scores.parquet")
    for scores in (
        fit(frames).transform(*frames),
        pd.read_parquet(job.out(BANK) / "reduced.parquet"),
        pd.read_parquet(tmp_path / "scores.parquet"),
    ):
        predicted = in_people_order(scores, 400, "predicted")[:, 0]
        assert predicted.dtype == labels.dtype
        agree = predicted == pd.Series(names).to_numpy()[expected]
        assert agree.mean() > 0.95 if "job" in scores else agree.all()  # a scoring job has bands


@pytest.mark.parametrize(
    "classes", [["1", "a"], ["+1", "2"], ["nan", "1"], ["1", "9" * 19], ["1_0", "2"], ["yes", "no"]]
)
def test_names_that_only_resemble_numbers_stay_text(classes):
    assert label_type_of(classes) == "text"


@pytest.mark.parametrize(
    ("dtype", "kind"),
    [(str, str), (float, float), ("Int64", int), ("boolean", bool), ("category", int)],
)
def test_a_frame_states_the_type_of_its_labels(dtype, kind):
    frames = split(*people(classes=2))
    frames[BANK]["y"] = frames[BANK]["y"].astype(dtype)
    assert {*map(type, fit(frames).transform(*frames)["predicted"].tolist())} == {kind}
