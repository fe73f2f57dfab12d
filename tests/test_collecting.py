"""The coordinator's early fetches may save time, and must change nothing else."""

import threading
import time

import pytest

from bench import BANK, COORDINATOR, SHOP, TELCO, corrupt
from fedlda import ServiceError
from fedlda.errors import Reason, Refusal
from fedlda.jobs.phases import Phase
from fedlda.protocol import submit
from fedlda.store.blocks import FolderStore, missing
from helpers import until
from test_faults import BROKEN


@pytest.fixture
def job(bench):
    return bench(timeout=60)


@pytest.fixture
def on_early_fetch(job, monkeypatch):
    """Calls the action with the phase and the sender of each payload that is pinned in a hurry."""

    def watch(action):
        def pin(store, root, patience, label):
            if patience.payload < 20:
                action(next(key for key, post in job.history.posts.items() if post.cid == root))

        monkeypatch.setattr(FolderStore, "pin", pin)

    return watch


@pytest.mark.filterwarnings("error::pytest.PytestUnhandledThreadExceptionWarning")
@pytest.mark.parametrize("failure", [ServiceError("The node is down."), missing(bytes(36))])
def test_a_failed_early_fetch_stops_and_accuses_nobody(job, on_early_fetch, failure):
    tried = []

    def fail(payload):
        tried.append(payload)
        raise failure

    on_early_fetch(fail)
    job.play()
    assert len(tried) == 6 and job.history.phase is Phase.DONE


def test_rows_of_the_wrong_shape_are_never_fetched(job, on_early_fetch, monkeypatch):
    on_early_fetch((fetched := []).append)
    corrupt(monkeypatch, SHOP, *BROKEN["wrong shape"][0])
    job.play()
    assert job.history.complaint.accused == (SHOP,)
    assert {sender for phase, sender in fetched if phase is Phase.SUBMIT} == {BANK, TELCO}


def test_the_initiators_rows_wait_for_the_participants(job, on_early_fetch, monkeypatch):
    telco_had_posted = {}

    def late(sums, *_):
        until(lambda: (Phase.SUBMIT, BANK) in job.history.posts)
        until(lambda: (Phase.SUBMIT, SHOP) in telco_had_posted)
        time.sleep(0.3)  # room for the coordinator to go wrong
        return sums

    on_early_fetch(
        lambda it: telco_had_posted.update({it: (Phase.SUBMIT, TELCO) in job.history.posts})
    )
    corrupt(monkeypatch, TELCO, submit, "send_sums", late)
    job.play()
    assert telco_had_posted[Phase.SUBMIT, BANK] and not telco_had_posted[Phase.SUBMIT, SHOP]


def test_a_stalled_fetch_does_not_outlast_the_job(job, on_early_fetch, monkeypatch):
    stalled, released, gave_up = threading.Event(), threading.Event(), threading.Event()

    def stall(payload):
        if payload == (Phase.SUBMIT, SHOP):
            stalled.set()
            if not released.wait(30):
                gave_up.set()

    def withdraw(*_):
        until(stalled.is_set)
        raise Refusal(Reason.OWN_DATA, "We leave.")

    on_early_fetch(stall)
    corrupt(monkeypatch, TELCO, submit, "send_sums", withdraw)
    job.play()
    released.set()
    assert job.history.phase is Phase.FAILED and not gave_up.is_set()


def test_a_finished_job_is_not_fetched_again(job, on_early_fetch):
    job.play()
    on_early_fetch((fetched := []).append)
    assert job.act(COORDINATOR) and not fetched
