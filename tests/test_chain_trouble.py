"""A chain node whose replies are short, stale, empty or undone misleads nobody."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from copy import copy
from dataclasses import replace
from functools import partial
from itertools import count, cycle

import pytest
import requests

import nodes
from bench import AUDITOR, BANK, SHOP, TELCO, Bench
from fedlda import InputError, ServiceError
from fedlda.errors import Reason
from fedlda.jobs.phases import Phase
from fedlda.jobs.terms import Terms
from fedlda.ledger import abi, chain, node
from fedlda.ledger.accounts import new_account
from fedlda.ledger.chain import connect
from fedlda.ledger.ledger import Ledger
from gateway import gateway
from helpers import people, split, until

pytestmark = pytest.mark.nodes
KEY, OTHER_KEY = (b"k" * 32,), (b"o" * 32,)


def on(url, bench, **terms):
    return bench(chain=connect(url), fund=partial(nodes.fund, url), **terms)


@pytest.fixture(scope="module")
def done(anvil, tmp_path_factory):
    with ExitStack() as stack:
        folder, fund = tmp_path_factory.mktemp("done"), partial(nodes.fund, anvil)
        job = Bench(stack, folder, split(*people()), connect(anvil), fund)
        job.play()
        assert job.history.phase is Phase.DONE
        yield job


@pytest.fixture
def brief_lag(monkeypatch):
    for module in (node, chain):
        monkeypatch.setattr(module, "LAG", 1)


def same(history, other):
    return replace(history, now=0) == replace(other, now=0)


@pytest.mark.parametrize("ending", ["done", "complaint", "verdict"])
def test_no_single_event_can_go_missing_unnoticed(done, bench, anvil, behind, ending):
    job = done if ending == "done" else on(anvil, bench)
    if ending != "done":
        job.ledger.post(job.accounts[SHOP], job.history.job, Phase.JOIN, b"", KEY)
        job.ledger.complain(job.accounts[BANK], job.history.job, (), Reason.OWN_DATA)
    if ending == "verdict":
        job.ledger.attest(job.accounts[AUDITOR], job.history.job, False, bytes(32))
    events = nodes.rpc(anvil, "eth_getLogs", {"address": job.ledger.address, "fromBlock": "0x0"})
    withheld = []

    def short(query):
        logs = nodes.rpc(anvil, "eth_getLogs", query)
        if withheld:
            logs.remove(withheld.pop())
        return {"result": logs}

    connection = behind(eth_getLogs=short)
    for event in events:
        withheld.append(event)
        assert same(Ledger(connection, job.ledger.address).history(job.number), job.history)
        assert not withheld


def test_a_node_that_cuts_every_range_to_ten_blocks(done, anvil, behind):
    def cut(query):
        last = min(int(query["toBlock"], 16), int(query["fromBlock"], 16) + 9)
        return {"result": nodes.rpc(anvil, "eth_getLogs", query | {"toBlock": hex(last)})}

    job = copy(done)
    job.ledger = Ledger(behind(eth_getLogs=cut), done.ledger.address)
    assert same(job.history, done.history) and job.audit().ok


def test_logs_that_never_add_up_are_our_own_trouble(done, behind, monkeypatch):
    monkeypatch.setattr(node, "PATIENCE", 0.3)
    ledger = Ledger(behind(eth_getLogs=lambda _: {"result": []}), done.ledger.address)
    with pytest.raises(ServiceError, match="disagree with the contract"):
        ledger.history(done.number)


def test_a_replica_that_lags_neither_hides_a_post_nor_takes_one_back(bench, anvil, behind):
    job, lags = on(anvil, bench), cycle([True, False])

    def logs(_):
        return {"result": []} if next(lags) else None

    def block(number, full):
        if number == "latest" and lagging:
            return {"result": nodes.rpc(anvil, "eth_getBlockByNumber", lagging, full)}
        return None

    lagging = None
    ledger = Ledger(behind(eth_getLogs=logs, eth_getBlockByNumber=block), job.ledger.address)
    before = nodes.rpc(anvil, "eth_blockNumber")
    ledger.complain(job.accounts[SHOP], ledger.history(job.number).job, (), Reason.OWN_DATA)
    lagging = before
    assert ledger.phase(job.number) is ledger.history(job.number).phase is Phase.FAILED


@pytest.mark.parametrize("answer", [{"result": None}, {"result": "0x"}, {"result": 7}, {"x": 1}])
def test_an_empty_answer_is_asked_for_again(done, behind, monkeypatch, answer):
    def at_first():
        calls = count()
        return lambda *_: answer if next(calls) < 2 else None

    reads = ("eth_call", "eth_getLogs", "eth_getBlockByNumber")
    ledger = Ledger(behind(**{read: at_first() for read in reads}), done.ledger.address)
    assert same(ledger.history(done.number), done.history)
    ledger = Ledger(behind(eth_call=lambda *_: answer), done.ledger.address)
    monkeypatch.setattr(node, "PATIENCE", 0)
    with pytest.raises(ServiceError, match="Cannot use the chain"):
        ledger.phase(done.number)


@pytest.mark.parametrize("status", [200, 400])
def test_a_revert_is_known_by_its_data(done, anvil, behind, status):
    def reworded(*params):
        call = {"jsonrpc": "2.0", "id": 1, "method": "eth_call", "params": params}
        data = requests.post(anvil, json=call, timeout=30).json()["error"]["data"]
        return status, {"error": {"code": -32015, "message": "VM execution error.", "data": data}}

    with pytest.raises(abi.Revert, match="no job 99"):
        Ledger(behind(eth_call=reworded), done.ledger.address).phase(99)


def test_a_refusal_that_will_not_pass_is_reported_at_once(behind):
    sent, said = [], "Sender account not authorized to send transactions"

    def refuse(raw):
        sent.append(raw)
        return {"error": {"code": -32007, "message": said}}

    with pytest.raises(ServiceError, match=said):
        Ledger.deploy(behind(eth_sendRawTransaction=refuse), new_account())
    assert len(sent) == 1
    with pytest.raises(ServiceError, match="host-allowlist"):
        behind(eth_chainId=lambda: (403, {"message": "Host not authorized."}))
    off = {"error": {"code": -32604, "message": "Method not enabled"}}
    with pytest.raises(ServiceError, match="does not offer eth_gasPrice"):
        behind(eth_gasPrice=lambda: off).price()


def test_a_contract_that_counts_milliseconds_is_refused(done, anvil, behind):
    def in_seconds(*params):
        block = nodes.rpc(anvil, "eth_getBlockByNumber", *params)
        return {"result": block | {"timestamp": hex(int(block["timestamp"], 16) // 1000)}}

    ledger = Ledger(behind(eth_getBlockByNumber=in_seconds), done.ledger.address)
    with pytest.raises(InputError, match="milliseconds"):
        ledger.history(done.number)
    with pytest.raises(InputError, match="milliseconds"):
        ledger.create(done.accounts[0], done.addresses[1:3], *done.addresses[3:], Terms())


def test_credentials_are_renewed_without_a_restart(anvil, stack):
    valid, asked = ["Bearer 1"], []

    def current():
        asked.append(valid[0])
        return valid[0]

    url = stack.enter_context(gateway(anvil, token=lambda: valid[0]))
    renewing, fixed = connect(url, current), connect(url, valid[0])
    valid[0] = "Bearer 2"
    assert renewing.price() == renewing.price() > 0
    assert asked == ["Bearer 1", "Bearer 2"]
    with pytest.raises(ServiceError, match="FEDLDA_RPC_AUTH"):
        fixed.price()


def test_threads_share_one_key_and_jobs_can_be_forgotten(bench, anvil):
    job = on(anvil, bench)
    ledger, account = job.ledger, job.accounts[BANK]
    before = int(nodes.rpc(anvil, "eth_getTransactionCount", account.address, "latest"), 16)

    def create_and_join(_):
        number = ledger.create(account, job.addresses[1:3], *job.addresses[3:], job.terms)
        joined = ledger.post(account, ledger.history(number).job, Phase.JOIN, b"", KEY)
        ledger.forget(number)
        return number, list(joined.posts)

    with ThreadPoolExecutor(8) as pool:
        made = dict(pool.map(create_and_join, range(8)))
    assert made == {number: [(Phase.JOIN, BANK)] for number in range(2, 10)}
    assert nodes.rpc(anvil, "eth_getTransactionCount", account.address, "latest") == hex(
        before + 16
    )
    assert set(ledger._followers) == {job.number}
    assert list(ledger.history(2).posts) == [(Phase.JOIN, BANK)]


@pytest.mark.parametrize("regrown", [0, 40], ids=["head is lower", "head is higher"])
def test_a_job_heals_after_a_reorganisation(bench, stack, monkeypatch, brief_lag, regrown):
    """The blocks go just as the shop has taken the nonce for its Submit post."""
    url = stack.enter_context(nodes.chain("anvil"))
    job, free_nonce = on(url, bench), chain.Chain._free_nonce
    snapshots = [nodes.rpc(url, "evm_snapshot")]

    def undermined(connection, account):
        nonce = free_nonce(connection, account)
        if account is job.accounts[SHOP] and nonce == 4 and snapshots:
            assert nodes.rpc(url, "evm_revert", snapshots.pop())
            nodes.rpc(url, "anvil_mine", hex(regrown), "0x0")
        return nonce

    monkeypatch.setattr(chain.Chain, "_free_nonce", undermined)
    ended = job.play()
    assert not snapshots and job.ledger.phase(job.number) is Phase.DONE, ended
    assert job.audit().ok


def test_a_reorganisation_that_replaces_a_post_stops_the_agent(bench, stack, brief_lag):
    url = stack.enter_context(nodes.chain("anvil"))
    job = on(url, bench)
    record, before = job.history.job, nodes.rpc(url, "evm_snapshot")
    job.ledger.post(job.accounts[TELCO], record, Phase.JOIN, b"", KEY)
    nodes.rpc(url, "evm_revert", before)
    other = Ledger(connect(url), job.ledger.address)
    other.post(job.accounts[TELCO], record, Phase.JOIN, b"", OTHER_KEY)
    with pytest.raises(ServiceError, match="reorganised"):
        until(lambda: job.history.word(Phase.JOIN, TELCO) != KEY[0])
