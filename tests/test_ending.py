"""After a job: the auditor's verdict, and the erasure of secrets."""

import pytest

from bench import AUDITOR, COORDINATOR, SHOP, TELCO, corrupt
from fedlda import InputError, JobFailed, ServiceError
from fedlda.agents.erasure import erasing_secret, recall
from fedlda.agents.folder import open_folder
from fedlda.audit.certificate import chain_problems
from fedlda.crypto import cid
from fedlda.jobs.phases import Phase
from fedlda.store.kubo import KuboStore
from fedlda.tasks.certifying import audit_to_verdict
from fedlda.tasks.unpinning import unpin_job
from stored import StoredBench
from test_lies import LIES


def verdict_on(job):
    return audit_to_verdict(job.workplace(AUDITOR), job.history, job.out(AUDITOR))


def test_a_wrong_result_gets_a_failing_verdict_that_anyone_can_see(bench, monkeypatch):
    corrupt(monkeypatch, COORDINATOR, *LIES["W"][1])
    job = bench()
    job.play()
    assert job.audit(full=False).ok
    certificate = verdict_on(job)
    assert (certificate.verdict, chain_problems(certificate, job.history)) == ("fail", [])
    assert {a for check in certificate.checks for a in check.accused} == {
        job.addresses[COORDINATOR]
    }
    assert not job.audit(full=False).ok


def test_no_verdict_is_given_while_a_payload_is_lacking(bench, tmp_path):
    job = bench()
    job.play()
    block = job.folder / "store" / cid.text(job.history.posts[Phase.SUBMIT, TELCO].cid)
    block.rename(tmp_path / "aside")
    with pytest.raises(ServiceError, match="no verdict yet"):
        verdict_on(job)
    assert not job.history.verdict and job.accused() == {TELCO}
    (tmp_path / "aside").rename(block)
    assert not chain_problems(verdict_on(job), job.history)
    block.unlink()
    assert job.audit().ok and verdict_on(job).verdict == "pass"


def test_a_secret_outlasts_our_own_trouble_but_not_the_job(bench):
    job = bench()
    before, secret = job.history, job.out(SHOP) / "secret.json"
    job.play(absent=[TELCO])
    with pytest.raises(OSError), erasing_secret(job.ledger, before, SHOP, job.out(SHOP)):
        raise OSError
    assert secret.exists()
    for _ in range(2):
        with pytest.raises(JobFailed, match="missed by participant 2"):
            recall(job.history, SHOP, job.out(SHOP))
        assert not secret.exists()
    # As after a reorganisation that undid our Join.
    with open_folder(job.out(SHOP), before, SHOP) as folder, pytest.raises(JobFailed):
        folder.identity("")
    assert not secret.exists()


def test_unpinning_erases_the_secrets_in_folders_of_format_2(stack, tmp_path, swarm):
    stored = StoredBench(stack, tmp_path, 2).at(1)
    for seat in (COORDINATOR, AUDITOR):
        unpin_job(stored.history, KuboStore(swarm[0]), out=stored.out(seat))
        assert not (stored.out(seat) / "secret.json").exists()
    with pytest.raises(InputError, match="is erased"):
        stored.audit()
    assert stored.audit(full=False).ok and (stored.out(AUDITOR) / "certificate.json").exists()
