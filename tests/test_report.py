"""`report.html` and the terminal summary: what they say, and to whom."""

import re
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from bench import BANK, SHOP
from helpers import cli, fit, in_people_order, people, read_json, run_cli, split, write_csvs

NAMES = ["bank", "shop", "telco"]


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.text = set(), [], ""
        self.feed(path.read_text())

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.links += [name for name, _ in attrs if name in ("src", "href") or name[:2] == "on"]

    def handle_data(self, data):
        self.text += f"{data} "


def test_users_text_stays_text(tmp_path, tables):
    attack = "<script>alert(1)</script>\x1b[2J"
    for frame in tables:
        frame["id"] = "=" + frame["id"]
    tables[0]["y"] = tables[0]["y"].map({0: attack, 1: "@sum", 2: "优"})
    tables[1] = tables[1].rename(columns={"x4": '"><img src=x>'})
    tables[1].loc[::9, '"><img src=x>'] = np.nan  # so that a notice names it
    files = write_csvs(tmp_path, tables, ["<b onclick=x>", "shop", "telco"])
    run_cli(files, tmp_path / "out")
    page = Page(tmp_path / "out/report.html")
    assert not page.tags & {"script", "img"} and not page.links
    assert attack in page.text and "<img src=x>" in page.text
    assert "\x1b" not in cli("check", files[0], "--id", "id", "--label", "y").output
    cli("transform", tmp_path / "out", *files, "--out", tmp_path / "scores.csv")
    scores = pd.read_csv(tmp_path / "scores.csv")
    assert scores["id"].str.startswith("'=").all() and "'@sum" in set(scores["predicted"])


def test_a_report_holds_what_its_reader_may_know(tmp_path, tables):
    tables[0]["y"] = tables[0]["y"].map({0: "gold", 1: "silver", 2: "bronze"})
    summary = fit(tables, out=tmp_path, names=NAMES).summary
    whole, bank, shop = (
        Page(tmp_path / p / "report.html").text for p in ("", "members/bank", "members/shop")
    )
    for shown in (summary.finding, summary.result_hash, "x0", "x5", "bafy", "Variance explained"):
        assert shown in whole
    columns = [set(re.findall(r"\bx\d{1,2}\b", text)) for text in (bank, shop)]
    assert columns == [{"x0", "x1", "x2", "x3"}, {"x4", "x5", "x6", "x7"}]
    assert "gold" in bank and "gold" not in shop and "telco" not in shop
    assert "ROC curve" in whole and "ROC curve" not in bank
    for text in (whole, bank, summary.describe()):
        assert "training figures" in text and "assume Gaussian classes" in text
        assert "The result is exact" in text and "<code>" not in text


def test_with_a_hold_out_it_leads_with_the_gain_and_its_bands_are_the_held_out_rows(tmp_path):
    values, labels = people(2000, classes=2)
    labels[:700] = 1  # so that the first class is the rarer one
    frames = split(values, labels, strangers=0)
    fitted = fit(frames, out=tmp_path, names=NAMES, holdout=0.25)
    gain, said = fitted.summary.quality.gain, fitted.summary.describe()
    interval = f"{gain.value:+.3f} (95% interval {gain.low:+.3f} to {gain.high:+.3f})"
    assert interval in said.splitlines()[0] and "Gaussian" not in said

    held = in_people_order(fitted.reduced, 2000, "held_out")[:, 0]
    chances = in_people_order(fitted.transform(*frames), 2000, "p_0")[held, 0]
    top = np.argsort(chances)[-50:]
    band = f" 50 {chances[top].mean():.1%} {np.mean(labels[held][top] == 0):.1%}"
    for folder in ("", "members/bank"):
        path = tmp_path / folder / "report.html"
        assert interval in re.search("<h1>(.*)</h1>", path.read_text())[1]
        assert band in Page(path).text and "Variance explained" not in Page(path).text
    assert "interval" not in Page(tmp_path / "members/shop/report.html").text


def test_effects_have_the_sign_and_size_of_the_pooled_models(tmp_path):
    values, labels = people(classes=2)
    fit(split(values, labels), out=tmp_path)
    expected = LinearDiscriminantAnalysis().fit(values, labels).coef_[0] * values.std(axis=0)
    text = Page(tmp_path / "report.html").text
    shown = dict(re.findall(r"x(\d+) size \S+\s+one deviation more (\S+)", text))
    assert [float(shown[str(j)]) for j in range(12)] == pytest.approx(expected, abs=0.02)
    assert expected.min() < -0.2 < 0.2 < expected.max()


def test_a_resellers_copy_is_pointed_out(tmp_path, tables):
    assert "almost nothing" not in fit(tables).summary.describe()
    reseller = tables[SHOP][["id"]].assign(a=2 * tables[SHOP]["x4"], b=tables[SHOP]["x5"] + 1)
    summary = fit([*tables, reseller], out=tmp_path, names=[*NAMES, "reseller"]).summary
    for text in (summary.describe(), Page(tmp_path / "report.html").text):
        assert re.findall(r"(\w+) adds almost nothing", text) == ["reseller"]


def test_in_a_protected_job_all_have_the_errors_and_the_promise(bench, fixed_secrets):
    job = bench(split(*people(1500)), epsilon=2)
    ended = job.play()
    for seat in (BANK, SHOP):
        summary, share = ended[seat].summary, rf"party{seat} \d+% ± \d+%"
        for text in (summary.describe(), Page(job.out(seat) / "report.html").text):
            assert re.search(share, text) and summary.privacy.describe() in text
            assert text.count("Noise costs much") == 1


@pytest.mark.parametrize("classes", [2, 3])
def test_a_scoring_job_leaves_each_party_a_report(bench, classes):
    frames = split(*people(classes=classes))
    job = bench(frames, keep_unmatched=True)
    job.play()
    frames[SHOP]["x4"] += 1.5
    job.scoring(frames).play()
    bank, shop = (Page(job.out(seat) / "report.html").text for seat in (BANK, SHOP))
    scores = pd.read_parquet(job.out(BANK) / "reduced.parquet")
    for shown in ("scored 407 rows", f"1 {scores['p_1'].mean():.1%}", f"{400 / 407:.1%}", "ROC"):
        assert shown in bank
    psi = read_json(job.out(SHOP) / "summary.json")["drift"]["x4"]
    assert f"x4 {psi:.3f}" in shop and " x4 " not in bank and "ROC" not in shop
