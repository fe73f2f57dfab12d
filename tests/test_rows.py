"""Which rows a job has: unmatched ones, held-out ones, and none at all."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.metrics import roc_auc_score

from bench import BANK, SHOP, TELCO, corrupt
from fedlda import InputError
from fedlda.agents.consent import Consent
from fedlda.errors import Reason
from fedlda.protocol import holdout, matching
from helpers import assert_same_up_to_sign, fit, in_people_order, people, pooled, split

ROWS = 1000


@pytest.fixture
def book():
    """Partners that know 60% and 50% of the bank's customers, and the pooled table to match."""
    values, labels = people(ROWS, classes=2)
    known = np.random.default_rng(0).random((2, ROWS)) < [[0.6], [0.5]]
    known[0] |= (labels == 1) & (np.arange(ROWS) % 3 == 0)
    frames, table = split(values, labels, strangers=0), [values[:, :4]]
    for seat, held in enumerate(known, 1):
        frames[seat] = frames[seat][held[frames[seat]["id"].str[1:].astype(int)]]
        own = values[:, 4 * seat : 4 * seat + 4]
        table += [(own - own[held].mean(axis=0)) * held[:, None], held[:, None]]
    return frames, np.hstack(table), labels, known


def test_every_applicant_is_trained_on_and_scored(book, bench):
    frames, table, labels, known = book
    fitted = fit(frames, keep_unmatched=True)
    assert_same_up_to_sign(in_people_order(fitted.reduced, ROWS), pooled(table, labels))
    expected = LinearDiscriminantAnalysis().fit(table, labels).predict_proba(table)
    job = bench(frames, keep_unmatched=True, joint=True)
    job.play()
    assert job.audit().ok
    job.scoring().play()
    assert job.audit().ok
    banded = pd.read_parquet(job.out(BANK) / "reduced.parquet")
    for scores, gap in ((fitted.transform(*frames), 1e-6), (banded, 0.03)):
        assert np.abs(in_people_order(scores, ROWS, "^p_") - expected).mean() < gap
        assert np.array_equal(in_people_order(scores, ROWS, "^known_to_[12]$"), known.T)


def test_shrinkage_counts_the_mark_as_a_standardised_column(book):
    frames, table, labels, _ = book
    same = fit(split(table, labels, strangers=0), shrinkage="auto")
    kept = fit(frames, keep_unmatched=True, shrinkage="auto")
    assert kept.eigenvalues_ == pytest.approx(same.eigenvalues_)


@pytest.mark.parametrize("keep_unmatched", [False, True])
def test_a_person_whom_nobody_else_knows_is_an_ordinary_outcome(book, bench, keep_unmatched):
    frames = book[0]
    job = bench(frames, keep_unmatched=keep_unmatched, epsilon=4)
    job.play()
    ended = job.scoring([frames[BANK][:1].assign(id="new").drop(columns="y"), *frames[1:]]).play()
    scores = pd.read_parquet(job.out(BANK) / "reduced.parquet")
    assert len(scores) == ended[BANK].rows == keep_unmatched and ended[SHOP].rows == 0
    assert "predicted" in scores and job.audit().ok


def test_a_hold_out_is_measured_against_all_the_initiators_own_rows(book, bench):
    frames, table, labels, known = book
    job = bench(frames, holdout=0.3)
    quality = job.play()[BANK].summary.quality
    reduced = pd.read_parquet(job.out(BANK) / "reduced.parquet")
    everyone = fit(frames, holdout=0.3, keep_unmatched=True).reduced
    held, shared = in_people_order(everyone, ROWS, "held_out")[:, 0], known.all(axis=0)
    assert held.sum() == 300 and reduced["held_out"].sum() == quality.rows == (held & shared).sum()
    assert "held_out" not in pd.read_parquet(job.out(SHOP) / "reduced.parquet")

    def auc(columns, trained_on):
        model = LinearDiscriminantAnalysis().fit(columns[trained_on], labels[trained_on])
        return roc_auc_score(labels[held & shared], model.decision_function(columns[held & shared]))

    both, alone = auc(people(ROWS, classes=2)[0], shared & ~held), auc(table[:, :4], ~held)
    assert (quality.pooled["auc"], quality.alone["auc"]) == pytest.approx((both, alone))
    assert quality.gain.low < quality.gain.value == pytest.approx(both - alone)
    assert job.audit().ok


def test_the_latest_rows_are_held_out_even_by_a_column_that_is_dropped(book):
    frames = book[0]
    days = pd.to_timedelta(frames[BANK]["id"].str[1:].astype(int), "D")
    frames[BANK]["applied"] = (pd.Timestamp("2020-01-01") + days).dt.strftime("%Y-%m-%d")
    settings = {"holdout": 0.25, "keep_unmatched": True, "drop": "applied"}
    fitted = fit(frames, holdout_by="applied", **settings)
    assert np.array_equal(
        in_people_order(fitted.reduced, ROWS, "held_out")[:, 0], np.arange(ROWS) >= 750
    )
    for column, cause in [("Y", "may not name the label"), ("nothing", "no column")]:
        with pytest.raises(InputError, match=cause):
            fit(frames, holdout_by=column, **settings)


def test_a_participant_refuses_a_hold_out_past_its_own_limit(bench, monkeypatch):
    corrupt(monkeypatch, BANK, holdout, "choose", lambda held, *_: np.arange(len(held)) % 3 > 0)
    job = bench(holdout=0.1)
    job.consents[TELCO] = Consent(holdout=0.1)
    job.play()
    complaint = job.history.complaint
    assert (complaint.sender, complaint.reason) == (TELCO, Reason.HOLDOUT)


def test_parts_for_misaligned_rows_give_no_projection(book, bench, monkeypatch):
    def rolled(found, *_):
        return replace(found, indices=[*found.indices[:2], np.roll(found.indices[2], 1)])

    corrupt(monkeypatch, 3, matching, "match", rolled)
    job = bench(book[0], keep_unmatched=True, joint=True, epsilon=4)
    job.play()
    assert not (job.out(BANK) / "joint.parquet").exists() and 3 in job.accused()


@pytest.mark.parametrize("applicants", [1, ROWS])
def test_a_blank_feed_stops_scoring_unless_its_owner_accepts_it(bench, applicants):
    frames = split(*people(ROWS), strangers=0)
    job = bench(frames)
    job.play()
    frames = [frames[BANK][:applicants], frames[SHOP].assign(x4=np.nan, x6=np.nan), frames[TELCO]]
    said = str(job.scoring(frames).play()[SHOP])
    assert "'x4'" in said and "'x6'" in said and job.history.complaint.reason is Reason.DRIFT
    job.consents[SHOP] = Consent(accept_drift=True, components_per_year=2)  # blanks have no depth
    assert job.scoring().play()[BANK].rows == applicants
