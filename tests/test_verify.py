"""`verify`: what it takes on trust, forgeries, and the bill."""

import json
from contextlib import ExitStack
from dataclasses import replace
from functools import partial

import pytest
from eth_utils import keccak
from msgspec import structs

import nodes
from bench import AUDITOR, BANK, COORDINATOR, SHOP, TELCO, Bench
from fedlda.audit.certificate import certify
from fedlda.audit.findings import Audit, LookupCounts
from fedlda.errors import Reason
from fedlda.files import write_json
from fedlda.jobs.terms import Terms
from fedlda.ledger import abi
from fedlda.ledger.accounts import new_account
from fedlda.ledger.chain import connect
from fedlda.ledger.ledger import Ledger
from fedlda.version import FORMAT
from helpers import cli, people, read_json, split
from stored import FORMATS

PASS = Audit(FORMAT, True, [])


def attested(job, audit, ledger=None, auditor=None):
    """The file of a certificate that says what the test likes, with its hash on the chain."""
    ledger, auditor = ledger or job.ledger, auditor or job.accounts[AUDITOR]
    history = ledger.history(audit.job)
    certificate = certify(auditor, history, audit)
    ledger.attest(auditor, history.job, audit.ok, certificate.digest)
    write_json(file := job.folder / f"{ledger.address}-{audit.job}.json", certificate)
    return file


@pytest.fixture(scope="module")
def job(tmp_path_factory, anvil):
    with ExitStack() as stack:
        folder, fund = tmp_path_factory.mktemp("verify"), partial(nodes.fund, anvil)
        job = Bench(stack, folder, split(*people()), chain=connect(anvil), fund=fund)
        job.play()
        job.certificate = attested(job, job.audit())
        job.on_chain = "--rpc", anvil, "--contract", job.ledger.address
        job.by_auditor = "--auditor", job.addresses[AUDITOR].lower()
        yield job


def verify(*arguments, status=0, env=None):
    said = cli("verify", *arguments, status=status, env=env).stdout
    assert json.loads(cli("verify", *arguments, "--json", status=status, env=env).stdout)["ok"] == (
        not status
    )
    return said


def test_it_passes_only_on_what_its_user_names(job, anvil):
    file, contract = job.certificate, job.ledger.address
    assert "The chain holds" in verify(file, *job.on_chain)
    assert "The chain holds" in verify(file, env={"FEDLDA_RPC": anvil, "FEDLDA_CONTRACT": contract})
    assert "The chain holds" in verify(file, "--rpc", anvil, *job.by_auditor)
    assert "Only the signature" in verify(file, *job.by_auditor)
    for too_little in ([], ["--rpc", anvil], ["--contract", contract]):
        assert "Say what you trust" in verify(file, *too_little, status=1)
    assert "did not name" in verify(file, *job.on_chain, "--auditor", job.addresses[BANK], status=1)
    assert "you named" in verify(file, *job.by_auditor, "--contract", job.addresses[BANK], status=1)


def test_a_self_signed_certificate_fails(job, tmp_path):
    forger, history = new_account(), job.history
    theirs = replace(
        history, job=replace(history.job, members=(*job.addresses[:4], forger.address))
    )
    write_json(file := tmp_path / "forged.json", certify(forger, theirs, PASS))
    assert "anyone can sign" in verify(file, status=1)
    assert "did not name" in verify(file, *job.by_auditor, status=1)
    assert "members is not what the chain has" in verify(file, *job.on_chain, status=1)


def push(value):
    return b"\x7f" + (value if isinstance(value, bytes) else value.to_bytes(32)).ljust(32, b"\0")


def slot(key, of):
    return int.from_bytes(keccak(key.to_bytes(32) + of.to_bytes(32)))


def forging_constructor(job, url, forger):
    """It copies job 1's record and events, with the forger as auditor, and leaves our code."""
    real, auditor = job.ledger.address, bytes.fromhex(job.addresses[AUDITOR][2:])
    record, own = slot(1, 2), bytes.fromhex(forger.address[2:])
    members = int.from_bytes(keccak((record + 3).to_bytes(32)))
    storage = {
        at: bytes.fromhex(nodes.rpc(url, "eth_getStorageAt", real, hex(at), "latest")[2:])
        for at in (*range(record, record + 4), *range(members, members + 5))
    }
    block, first = (int(nodes.rpc(url, "eth_blockNumber"), 16) + 1).to_bytes(8), storage[record]
    storage[record] = b"\0" + block + block + first[17:30] + b"\0" + first[31:]  # no verdict yet
    storage[slot(int.from_bytes(own), slot(1, 3))] = (1 << AUDITOR).to_bytes(32)
    code = b"".join(push(v.replace(auditor, own)) + push(at) + b"\x55" for at, v in storage.items())

    wanted = {"address": real, "fromBlock": "0x0", "topics": [None, f"0x{1:064x}"]}
    for place, log in enumerate(nodes.rpc(url, "eth_getLogs", wanted)[:-1]):
        data = bytes.fromhex(log["data"][2:]).replace(auditor, own)
        for at in range(0, len(data), 32):
            code += push(data[at : at + 32]) + push(at) + b"\x52"  # MSTORE
        if place == 1:  # the deadline of Join is counted from this block's TIMESTAMP
            code += push(job.terms.timeout) + b"\x42\x01" + push(32) + b"\x52"
        code += push(1) + push(int(log["topics"][0], 16)) + push(len(data)) + push(0) + b"\xa2"
    runtime = abi.CURRENT.runtime
    code += push(len(runtime)) + push(len(code) + 5 * 33 + 2) + push(0) + b"\x39"  # CODECOPY
    return code + push(len(runtime)) + push(0) + b"\xf3" + runtime


def test_a_contract_that_was_born_with_a_finished_job_fails(job, anvil):
    nodes.fund(anvil, (forger := new_account()).address)
    sent = job.chain.transact(forger, None, forging_constructor(job, anvil, forger), 9_000_000)
    forged = Ledger(job.chain, sent["contractAddress"]).verified()
    file = attested(job, structs.replace(PASS, job=1), forged, forger)
    assert [party["address"] for party in read_json(file)["parties"]] == job.addresses[:3]
    verify(file, "--rpc", anvil, "--contract", forged.address)  # it is flawless on its own contract
    verify(file, "--rpc", anvil, status=1)
    verify(file, *job.on_chain, status=1)
    verify(file, "--rpc", anvil, *job.by_auditor, status=1)


def stopped(job, **terms):
    members = job.addresses[SHOP:COORDINATOR], job.addresses[COORDINATOR], job.addresses[AUDITOR]
    number = job.ledger.create(job.accounts[BANK], *members, Terms(**terms))
    job.ledger.complain(job.accounts[BANK], job.ledger.history(number).job, (), Reason.OWN_DATA)
    return number


def test_a_pass_for_a_job_that_is_not_done_fails(job):
    file = attested(job, structs.replace(PASS, job=stopped(job)))
    for trust in (job.on_chain, job.by_auditor):
        assert "is Failed" in verify(file, *trust, status=1)


def test_the_hash_on_the_chain_cannot_be_matched_by_guessing_the_shares(job):
    """An outsider who guesses every figure, and so writes the same certificate, gets another."""
    audit, account = job.audit(), job.accounts[AUDITOR]
    assert len({certify(account, job.history, audit).digest for _ in range(3)}) == 3


def test_the_bill(job, tmp_path):
    def scored(shop, telco):
        tallies = [
            LookupCounts(job.addresses[seat], listed=407, allowance=1000, found=found)
            for seat, found in ((SHOP, shop), (TELCO, telco))
        ]
        number = stopped(job, joint=True, scores=1)
        return attested(job, Audit(FORMAT, False, [], number, asks=1000, tallies=tallies))

    def bill(*arguments):
        return json.loads(cli("verify", *arguments, "--json", status=1).stdout)["bill"]

    before, first, left_out = scored(1, 1), scored(700, 30), scored(5, 5)
    stopped(job)  # a training job is on no bill
    unstated, padded, last = scored(None, None), scored(9, 9), scored(600, 0)
    after = scored(1, 1)
    padded.write_text(padded.read_text().replace('"found": 9', '"found": 999'))
    (damaged := tmp_path / "damaged.json").write_text("{")
    month = first, last, first, unstated, padded, damaged

    def jobs(*files):
        return [{"contract": job.ledger.address, "numbers": [read_json(f)["job"] for f in files]}]

    found = bill(*month, *job.on_chain)
    assert [(t["participant"], t["jobs"], t["found"], t["at_most"]) for t in found["totals"]] == [
        (job.addresses[SHOP], 3, 1300, 2300),
        (job.addresses[TELCO], 3, 30, 1030),
    ]
    assert found["upper_bound_only"] == jobs(unstated)
    assert found["missing"] == jobs(left_out, padded)
    assert bill(before, after, *job.on_chain)["missing"] == jobs(
        first, left_out, unstated, padded, last
    )
    assert bill(*month, *job.by_auditor) == found | {"missing": None}
    assert bill(*month)["totals"] == []
    said = verify(*month, *job.on_chain, status=1)
    assert f"{job.addresses[SHOP]} was found for 1,300 (at most 2,300) in 3 scoring jobs" in said

    # Away from the chain, an auditor can sign a second certificate for one job.
    history = job.ledger.history(read_json(first)["job"])
    audit = structs.replace(PASS, tallies=[LookupCounts(job.addresses[SHOP], 407, 1000, 1000)])
    write_json(second := tmp_path / "second.json", certify(job.accounts[AUDITOR], history, audit))
    assert bill(first, second, *job.by_auditor)["totals"][0]["found"] == 700
    assert "differs from it" in verify(first, second, *job.by_auditor, status=1)


def test_a_certificate_of_format_2_verifies_and_cannot_be_given_counts(tmp_path):
    stored = FORMATS / "2/consortium/job2/member4/certificate.json"
    document = read_json(stored)
    trust = "--auditor", document["members"]["auditor"]
    assert "no counts for job 2" in verify(stored, *trust)
    for counted in (
        document | {"asks": 0},
        document | {"parties": [party | {"found": 0} for party in document["parties"]]},
    ):
        (tmp_path / "counted.json").write_text(json.dumps(counted))
        assert "It was changed" in verify(tmp_path / "counted.json", *trust, status=1)
