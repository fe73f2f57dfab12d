"""How many of the initiator's IDs each partner holds, and what that does to its share."""

from dataclasses import replace

import numpy as np
import pytest

from bench import BANK, COORDINATOR, SHOP, corrupt
from fedlda.audit.certificate import certify
from fedlda.jobs.phases import Phase
from fedlda.protocol import matching
from helpers import people, split


def partly_known():
    frames = split(*people(), strangers=0)
    return [frames[BANK], frames[SHOP][:300], frames[2][:200]]


@pytest.mark.parametrize("keep_unmatched", [False, True])
def test_the_initiator_is_told_each_partners_coverage(bench, keep_unmatched):
    job = bench(partly_known(), keep_unmatched=keep_unmatched)
    job.play()
    assert job.inbox(COORDINATOR).coverage == [1, 0.75, 0.5] and job.audit().ok
    readers = job.history.job.sections(Phase.MATCH, COORDINATOR)["coverage"].readers
    assert BANK in readers and SHOP not in readers


def test_the_audit_catches_a_false_coverage(bench, monkeypatch):
    def flattered(found, *_):
        return replace(found, coverage=[1, 0.9, 0.5])

    corrupt(monkeypatch, COORDINATOR, matching, "match", flattered)
    job = bench(partly_known())
    job.play()
    assert job.accused() == {COORDINATOR}


@pytest.mark.parametrize("terms", [{}, {"epsilon": 100}, {"keep_unmatched": True}])
def test_every_reader_gets_shares_that_are_weighted_by_coverage(bench, fixed_secrets, terms):
    job = bench(partly_known(), **terms)
    ended, audit = job.play(), job.audit()
    certificate = certify(job.accounts[-1], job.history, audit)
    weights = [1, 1, 1] if "keep_unmatched" in terms else [1, 0.75, 0.5]
    worth = np.array([party.shapley for party in audit.parties]) * weights
    readers = [ended[BANK].summary, ended[SHOP].summary, ended[COORDINATOR], certificate]
    for parties in (reader.parties for reader in readers):
        assert [party.coverage for party in parties] == weights
        assert [party.share for party in parties] == pytest.approx(worth / worth.sum(), abs=0.007)
        assert {party.share_error > 0 for party in parties} == {"epsilon" in terms}
    assert (certificate.initiator_ids, certificate.rows) == (400, ended[BANK].summary.rows)
    assert ("participant 2 50%" in ended[BANK].summary.describe()) == (min(weights) < 1)
