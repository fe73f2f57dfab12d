"""How many of the initiator's IDs each partner holds, and what that does to its share."""

from dataclasses import replace

import pytest

from bench import BANK, COORDINATOR, SHOP, corrupt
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
