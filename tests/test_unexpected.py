"""A defect ends the job and accuses nobody. A member's own trouble leaves the job standing."""

import errno
import logging
import os
import time
from concurrent.futures import ThreadPoolExecutor
from threading import Thread

import polars as pl
import pytest
from distributed import Future, LocalCluster

from bench import AUDITOR, BANK, COORDINATOR, SHOP, TELCO, corrupt
from fedlda import ServiceError
from fedlda.agents import auditor, passes, solving
from fedlda.compute import open_executor
from fedlda.errors import Reason, Unexpected
from fedlda.ledger.accounts import load_account
from fedlda.protocol import matching
from fedlda.service.config import read_config
from fedlda.service.halting import Stopping
from fedlda.service.serving import serve
from fedlda.tasks import organisation
from fedlda.tasks.services import Services
from helpers import cli, run_cli, until, write_csvs
from partners import Partners
from test_cluster import LOOPBACK
from test_ending import verdict_on


def raising(error):
    def fail(*_, **__):
        raise error

    return fail


@pytest.mark.parametrize(
    ("seat", "owner", "name", "kind"),
    [
        (BANK, matching, "sort_tags", KeyError),
        (TELCO, passes, "measure", pl.exceptions.PanicException),
        (COORDINATOR, solving, "match", ZeroDivisionError),
        (AUDITOR, auditor, "_keep", ValueError),
    ],
)
def test_a_defect_in_any_agent_ends_the_job(bench, monkeypatch, seat, owner, name, kind):
    job = bench()
    with monkeypatch.context() as patch, pytest.raises(Unexpected) as caught:
        corrupt(patch, seat, owner, name, raising(kind("alice")))
        job.play()
    assert f"{kind.__name__} at " in caught.value.message and "alice" not in str(caught.value)
    complaint = job.history.complaint
    assert (complaint.sender, complaint.accused, complaint.reason) == (seat, (), Reason.OTHER)
    assert job.accused() == set()


def test_a_defect_that_the_audit_meets_too_still_gets_a_verdict(bench, monkeypatch):
    monkeypatch.setattr(solving, "solution", raising(ArithmeticError("alice")))
    job = bench()
    with pytest.raises(Unexpected):
        job.play()
    certificate = verdict_on(job)
    assert (certificate.verdict, certificate.stopped_by) == ("fail", [job.addresses[COORDINATOR]])
    assert not any(check.accused or "alice" in check.detail for check in certificate.checks)


def test_a_defect_in_the_audit_alone_fails_no_job(bench, monkeypatch):
    job = bench()
    job.play()
    monkeypatch.setattr(solving, "solution", raising(ArithmeticError()))
    with pytest.raises(ArithmeticError):
        verdict_on(job)
    assert not job.history.verdict


def test_own_trouble_and_ctrl_c_leave_the_job_to_be_resumed(bench, monkeypatch):
    troubles = [
        ServiceError("Our node is down."),
        OSError(errno.ENOSPC, os.strerror(errno.ENOSPC)),
        MemoryError(),
        KeyboardInterrupt(),
    ]
    job = bench()
    with ThreadPoolExecutor(4) as pool:
        others = [pool.submit(job.act, seat) for seat in (BANK, TELCO, COORDINATOR, AUDITOR)]
        for trouble in troubles:
            with monkeypatch.context() as patch, pytest.raises(type(trouble)):
                corrupt(patch, SHOP, matching, "sort_tags", raising(trouble))
                job.act(SHOP)
        job.act(SHOP)
    assert not any(other.exception() for other in others) and job.audit().ok


@pytest.mark.nodes
def test_work_that_the_cluster_drops_is_own_trouble_where_it_is_met(stack):
    local = stack.enter_context(LocalCluster(n_workers=1, processes=False, **LOOPBACK))
    executor = stack.enter_context(open_executor(local.scheduler_address))
    pending, client = executor.map(time.sleep, [1]), executor.client
    client.cancel([Future(key, client) for key in client.futures])
    with pytest.raises(ServiceError, match="cluster failed"):
        list(pending)


def test_run_says_so_in_one_line_and_its_record_accuses_nobody(tables, tmp_path, monkeypatch):
    monkeypatch.setattr(solving, "solution", raising(ArithmeticError("alice")))
    said = run_cli(write_csvs(tmp_path, tables), tmp_path / "out", status=1).stderr
    (line,) = [line for line in said.splitlines() if "ArithmeticError" in line]
    assert line.startswith("Error: An unexpected error stopped coordinator") and "alice" not in said
    audit = cli("audit", tmp_path / "out", status=1).stdout
    assert "stopped it" in audit and "Named" not in audit


def test_a_one_off_agent_before_it_joins_and_a_service(
    anvil, swarm, tmp_path, monkeypatch, stack, caplog
):
    members = Partners(tmp_path, anvil, swarm, audited=False).set_up()
    with monkeypatch.context() as patch:
        patch.setattr(organisation, "read_table", raising(KeyError("alice")))
        arguments = members.arguments(job := members.begin(), SHOP, members.files, "id", "")
        said = members.refusal(SHOP, *arguments, "--exact", status=1)
    assert "KeyError at" in said and "alice" not in said and members.refused(job) is Reason.OTHER

    caplog.set_level(logging.INFO, "fedlda.service")
    monkeypatch.setattr("fedlda.protocol.join.send_key", raising(KeyError("alice")))
    members.allow(SHOP)
    services, stopping = Services(anvil, contract=members.contract, ipfs=swarm[0]), Stopping()
    account = load_account(members.key(SHOP), members.password)
    service = Thread(
        target=serve, args=[read_config(members.config(SHOP)), services, account, stopping]
    )
    service.start()
    stack.callback(service.join)
    stack.callback(stopping.set)
    job = members.begin()
    assert members.refused(job) is Reason.OTHER
    until(lambda: f"Job {job} is Failed" in caplog.text)
    assert "KeyError at" in caplog.text and "alice" not in caplog.text
    assert not (members.served(job, SHOP) / "secret.json").exists()
