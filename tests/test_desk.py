"""The coordinator's side of a live job, with a test in the initiator's place."""

import dataclasses
import secrets
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, nullcontext

import numpy as np
import pytest
from msgspec.structs import replace

from bench import AUDITOR, BANK, COORDINATOR, SHOP, TELCO, Allowing, corrupt
from fedlda.agents import desk as desks
from fedlda.agents.consent import Consent
from fedlda.agents.folder import open_folder
from fedlda.agents.member import Member
from fedlda.agents.scoring import Listings
from fedlda.crypto.tags import cmac_all
from fedlda.errors import BadPayload, FedldaError, MemberFault, Reason
from fedlda.jobs.phases import Phase
from fedlda.live.playing import check_statement
from fedlda.protocol import asking, join, listing, parts
from fedlda.protocol.asking import Channel, Reply, Request
from fedlda.tasks.auditing import audit_job
from fedlda.tasks.formats import read_model
from fedlda.tasks.services import Services
from fedlda.tasks.verifying import verify_files
from fedlda.wire.sections import Draft
from helpers import until


class Bank:
    """An initiator that asks whatever the test says."""

    def __init__(self, stack, job, asks):
        self.job, job.desks = job, {}
        job.scoring(asks=asks)
        pool = stack.enter_context(ThreadPoolExecutor(4))
        stack.callback(self.withdraw)
        self.others = {s: pool.submit(job.act, s) for s in (SHOP, TELCO, COORDINATOR, AUDITOR)}
        folder = stack.enter_context(open_folder(job.out(BANK), job.history, BANK))
        self.member = member = Member(job.workplace(BANK), job.history, folder)
        member.post(Phase.JOIN, lambda _: join.send_key(member.me))
        member.reach(Phase.MASKS)
        self.masks, self.model = member.agree_masks(), read_model(job.models[BANK])
        member.post(Phase.TAGS, lambda _: asking.Signer(member.me).introduce())
        self.channel = Channel.of(member.me, member.inbox.keys())
        until(lambda: job.desks or not job.history.running)
        if desk := job.desks.get(job.number):
            self.desk, self.listings = desk, Listings(member, self.masks, self.model)

    def request(self, *ids, closes=False, signer=BANK):
        tags = cmac_all(self.masks.tag_key, "".join(ids).encode(), np.array([*map(len, ids)], int))
        return asking.Signer(self.job.inbox(signer).me).sign(Request(tags.tobytes(), closes))

    def send(self, request):
        sealed = self.channel.seal(secrets.token_bytes(12), request)
        return self.channel.open(self.desk.respond(sealed), Reply, sealed).answers

    def ask(self, *ids, **how):
        return self.send(self.request(*ids, **how))

    def finish(self):
        self.member.post(Phase.CLOSE, lambda _: parts.confirm(self.model))
        self.others[AUDITOR].result()
        return self.job.certify()

    def withdraw(self):
        self.job.ledger.complain(self.job.accounts[BANK], self.job.history.job, (), Reason.OTHER)


@pytest.fixture
def trained(bench):
    job = bench(epsilon=4, keep_unmatched=True)
    job.play()
    return job


def found(certificate):
    return [party.found for party in certificate.parties[1:]]


def test_a_repeat_is_free_and_the_last_ask_closes_the_job(trained, stack):
    bank = Bank(stack, trained, asks=4)
    first = bank.ask("p0", "s1-0")
    assert [bank.ask("p0", "s1-0") for _ in range(5)] == [first] * 5
    assert len(bank.ask("nobody")) == len(bank.ask("p0")) == len(first) // 2
    assert bank.ask("p1", "p1") and bank.ask("p0") is None
    certificate = bank.finish()
    assert (certificate.verdict, certificate.asks, found(certificate)) == ("pass", 4, [3, 2])
    assert bank.others[SHOP].result().rows == 3


@pytest.mark.parametrize("limit", ["asks", "allowance"])
def test_the_first_request_past_a_limit_closes_the_job_unanswered(trained, stack, limit):
    trained.consents[SHOP] = Consent(quota=Allowing(2 if limit == "allowance" else 9))
    bank = Bank(stack, trained, asks=2 if limit == "asks" else 9)
    assert bank.ask("p0") and bank.ask("p1", "p2") is None and bank.ask("p1") is None
    assert found(bank.finish()) == [1, 1]


def test_only_the_initiators_own_signed_requests_are_answered(trained, stack):
    bank = Bank(stack, trained, asks=9)
    asked, sealed = bank.request("p0"), bank.channel.seal(bytes(12), bank.request("p0"))
    for wrong in (bank.request("p0", signer=SHOP), replace(asked, tags=bank.request("p1").tags)):
        with pytest.raises(BadPayload, match="not signed"):
            bank.send(wrong)
    for wrong in (b"", sealed[:-1], bank.desk.respond(sealed)):
        with pytest.raises(BadPayload, match="fails to decrypt"):
            bank.desk.respond(wrong)
    with pytest.raises(BadPayload):  # a reply to another request
        bank.channel.open(
            bank.desk.respond(sealed), Reply, bank.channel.seal(bytes(12), bank.request("p1"))
        )
    assert asked.tags not in sealed and bank.ask(closes=True) is None
    assert found(bank.finish()) == [1, 1]


def test_an_initiator_that_posts_no_usable_key_is_named(trained, stack, monkeypatch):
    monkeypatch.setattr(asking.Signer, "introduce", lambda _: Draft({"tags": b"", "signer": b"1"}))
    bank = Bank(stack, trained, asks=9)
    assert "not an Ed25519 key" in bank.others[COORDINATOR].exception().message
    assert trained.accused() == {BANK}


def test_a_coordinator_that_counts_an_ask_of_its_own_is_named(trained, stack, monkeypatch):
    bank = Bank(stack, trained, asks=9)
    forged = bank.request("p7", signer=COORDINATOR)
    corrupt(monkeypatch, COORDINATOR, desks, "_requests_in", lambda real, *_: [*real, forged])
    bank.ask("p0"), bank.ask(closes=True)
    assert bank.finish().verdict == "fail" and trained.accused() == {COORDINATOR}


@pytest.mark.parametrize("cheat", [None, "drops", "denies"])
def test_the_initiator_confirms_only_a_statement_with_the_answers_that_it_got(
    trained, stack, monkeypatch, cheat
):
    bank = Bank(stack, trained, asks=9)
    got = {bank.request(name).tags: bank.ask(name) for name in ("p0", "p1")}
    bank.ask("p2")  # as if its reply was lost
    if cheat == "drops":
        corrupt(monkeypatch, COORDINATOR, desks, "_requests_in", lambda real, *_: real[1:])
    elif cheat == "denies":
        got = {tag: bytes(len(answer)) for tag, answer in got.items()}
    bank.ask(closes=True)
    bank.member.reach(Phase.REDUCE)
    with pytest.raises(MemberFault, match="lacks an answer") if cheat else nullcontext():
        check_statement(bank.member, bank.listings, got.items())


def test_the_bill_adds_up_real_certificates(trained, stack):
    def certified():
        trained.certify()
        return trained.out(AUDITOR) / "certificate.json"

    def spoiled(draft, *_):
        return dataclasses.replace(draft, messages=draft.messages | {"header": b"?"})

    trained.scoring().play()
    files = [certified()]
    for withdraws in (False, True):
        with ExitStack() as playing:
            bank = Bank(playing, trained, asks=9)
            bank.ask("p0", "s1-0"), bank.ask("p0")
            bank.withdraw() if withdraws else (bank.ask(closes=True), bank.finish())
        files.append(certified())
    with pytest.MonkeyPatch.context() as patch:
        corrupt(patch, SHOP, listing, "send_listing", spoiled)
        trained.scoring().play()
    bill = verify_files([*files, certified()], Services(), trained.addresses[-1:]).bill
    assert [(it.jobs, it.found, it.at_most) for it in bill.totals] == [(3, 402, 411), (3, 401, 410)]
    assert [jobs.numbers for jobs in (*bill.upper_bound_only, *bill.uncounted)] == [[4], [5]]


def test_a_desk_that_only_stops_does_not_call_the_job_closed(trained, stack):
    """The initiator would drop a job that resumes, and its allowances would stay charged."""
    bank = Bank(stack, trained, asks=9)
    bank.desk.stop()
    with pytest.raises(BadPayload, match="stopped"):
        bank.ask("p0")
    assert trained.history.stage is Phase.MATCH and not bank.desk.closed


def test_a_job_stopped_in_match_has_bounds_and_the_coordinator_has_counts(trained, stack):
    bank = Bank(stack, trained, asks=9)
    bank.ask("p0", "s1-0")
    bank.withdraw()
    assert all(isinstance(one.exception(), FedldaError) for one in bank.others.values())
    assert not trained.desks
    with pytest.raises(BadPayload, match="stopped"):
        bank.ask("p1")
    folder = trained.out(COORDINATOR)
    audit = audit_job(trained.ledger, trained.number, trained.stores[0], trained.executor, folder)
    assert [tally.found for tally in audit.tallies] == [2, 1]
    certificate = trained.certify()
    assert [(it.found, it.allowance) for it in certificate.parties[1:]] == [(None, 9)] * 2
    assert certificate.stopped_by == trained.addresses[:1]
