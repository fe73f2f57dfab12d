"""What geth, GoQuorum, Besu and hosted nodes are documented to do, played in front of Anvil."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from functools import partial
from threading import Barrier

import psutil
import pytest
from eth_utils import keccak
from rlp import decode

import nodes
from bench import AUDITOR, BANK
from fedlda import ServiceError
from fedlda.errors import Reason
from fedlda.jobs.phases import Phase
from fedlda.jobs.terms import Terms
from fedlda.ledger import chain, follower, ledger, node, provider
from fedlda.ledger.accounts import new_account, save_account
from fedlda.ledger.chain import connect
from fedlda.ledger.ledger import Ledger
from gateway import TOKEN, gateway
from helpers import cli, until

pytestmark = pytest.mark.nodes
KEY = (b"k" * 32,)
FORTNIGHT = 14 * 86_400


@pytest.fixture
def payer(anvil):
    nodes.fund(anvil, (account := new_account()).address)
    return account


@pytest.fixture
def job(anvil, bench):
    return bench(chain=connect(anvil), fund=partial(nodes.fund, anvil), timeout=FORTNIGHT)


def create(on, payer, **terms):
    return on.create(payer, [new_account().address], new_account().address, None, Terms(**terms))


def test_a_refused_host_name_is_not_called_bad_credentials(behind):
    with pytest.raises(ServiceError, match=r"host name(?s:.*)--http\.vhosts"):
        behind(eth_chainId=lambda: (403, "invalid host specified\n"))


def test_threads_share_a_few_connections(anvil):
    chains, port = [connect(anvil) for _ in range(3)], int(anvil.rpartition(":")[2])
    together = Barrier(90)

    def ask(number):
        together.wait()
        return chains[number % 3].price()

    with ThreadPoolExecutor(together.parties) as pool:
        assert all(pool.map(ask, range(together.parties)))
    ends = [one.raddr.port for one in psutil.Process().net_connections() if one.raddr]
    assert 0 < ends.count(port) <= provider.CONNECTIONS


def test_a_chain_that_charges_more_than_our_constants(anvil, payer, monkeypatch):
    """Anvil has today's prices, so the constants are lowered instead."""
    for name in ("DEPLOY_GAS", "CALL_GAS", "WORD_GAS", "MEMBER_GAS"):
        monkeypatch.setattr(ledger, name, getattr(ledger, name) // 10)
    deployed = Ledger.deploy(connect(anvil), payer)
    job = deployed.history(create(deployed, payer)).job
    assert deployed.post(payer, job, Phase.JOIN, b"", KEY).posts


@pytest.mark.parametrize("code", [-32601, -32000], ids=["turned off", "failing"])
def test_without_an_estimate_the_constant_serves_or_gas_runs_out(behind, payer, monkeypatch, code):
    connection = behind(eth_estimateGas=lambda *_: {"error": {"code": code, "message": "no"}})
    assert Ledger.deploy(connection, payer).is_genuine()
    monkeypatch.setattr(ledger, "DEPLOY_GAS", 1_000_000)
    with pytest.raises(ServiceError, match="ran out of gas at 1,000,000"):
        Ledger.deploy(connection, payer)


@pytest.mark.parametrize("blocks_come", [True, False])
def test_a_free_transaction_that_peers_drop_does_not_hide_an_empty_account(
    anvil, behind, monkeypatch, blocks_come
):
    monkeypatch.setattr(chain, "STUCK", 0.3)
    monkeypatch.setattr(chain, "PATIENCE", 60 if blocks_come else 1)
    kept = set()

    def send(raw):
        if decode(transaction := bytes.fromhex(raw[2:]))[1]:  # it has a price
            return {"error": {"code": -32004, "message": "Upfront cost exceeds account balance"}}
        kept.add(name := f"0x{keccak(transaction).hex()}")
        if blocks_come:
            nodes.rpc(anvil, "anvil_mine", "0x2", "0x0")
        return {"result": name}

    def find(name):
        return {"result": {"hash": name} if name in kept else None}

    besu = behind(eth_sendRawTransaction=send, eth_getTransactionByHash=find)
    with pytest.raises(ServiceError, match="cannot pay for gas") as caught:
        Ledger.deploy(besu, new_account())
    assert kept and ("does not mine" in str(caught.value)) != blocks_come


def test_confirmations_may_take_longer_than_our_patience(job, anvil, behind, monkeypatch):
    job.ledger.complain(job.accounts[BANK], job.history.job, (), Reason.OWN_DATA)

    def another_block(number, _):
        if number == "latest" and time.monotonic() > due[0]:
            nodes.rpc(anvil, "anvil_mine", "0x1", "0x0")
            due[0] = time.monotonic() + 0.1

    due = [0]
    slow = Ledger(behind(eth_getBlockByNumber=another_block), job.ledger.address)
    slow.chain.confirmations = 20
    monkeypatch.setattr(chain, "PATIENCE", 1)
    assert slow.history(job.number).job == job.history.job
    assert slow.attest(job.accounts[AUDITOR], job.history.job, False, bytes(32)).verdict
    assert create(slow, job.accounts[BANK]) == job.number + 1


def test_create_prints_a_job_whose_confirmations_never_come(anvil, payer, tmp_path, monkeypatch):
    deployed = Ledger.deploy(connect(anvil), payer)
    save_account(tmp_path / "key", payer, "password", cost=16)
    monkeypatch.setattr(chain, "PATIENCE", 1)
    said = cli(
        *("create", "--participant", new_account().address, "--coordinator", new_account().address),
        *("--rpc", anvil, "--contract", deployed.address, "--key", tmp_path / "key"),
        *("--confirmations", 30),
        status=1,
        env={"FEDLDA_PASSWORD": "password"},
    )
    assert said.stdout == "1\n" and deployed.jobs_of(payer.address) == [1]
    assert "Job 1 was created" in said.stderr and "too few blocks" in said.stderr


def join_on_both_sides_of_a_gap(job, anvil, blocks):
    job.ledger.post(job.accounts[BANK], job.history.job, Phase.JOIN, b"", KEY)
    nodes.rpc(anvil, "anvil_mine", hex(blocks), "0x0")
    return job.ledger.post(job.accounts[AUDITOR], job.history.job, Phase.JOIN, b"", KEY).posts


@pytest.mark.parametrize("refusal", [413, 504, "silence"])
def test_a_log_range_shrinks(job, anvil, behind, monkeypatch, refusal):
    posts = join_on_both_sides_of_a_gap(job, anvil, 12)

    def capped(query):
        if int(query["toBlock"], 16) - int(query["fromBlock"], 16) < 10:
            return {"result": nodes.rpc(anvil, "eth_getLogs", query)}
        if refusal == "silence":
            time.sleep(1.5)
            return 500
        return refusal

    monkeypatch.setattr(provider, "_SILENCE", 1)
    monkeypatch.setattr(node, "PATIENCE", 3)
    assert Ledger(behind(eth_getLogs=capped), job.ledger.address).history(job.number).posts == posts


def test_the_quiet_middle_of_a_long_job_is_not_read(job, anvil, behind, monkeypatch):
    posts, asked = join_on_both_sides_of_a_gap(job, anvil, 100), []
    monkeypatch.setattr(follower, "LOG_RANGE", 3)
    reader = Ledger(behind(eth_getLogs=asked.append), job.ledger.address)
    assert reader.history(job.number).posts == posts and len(asked) == 2


@pytest.mark.parametrize("timeout", [FORTNIGHT, 3600])
def test_a_waiting_member_sits_out_an_outage_while_the_deadline_is_far_off(
    job, behind, monkeypatch, timeout
):
    job.again(timeout=timeout)
    failures = []
    waiter = Ledger(
        behind(eth_getBlockByNumber=lambda *_: failures.pop() if failures else None),
        job.ledger.address,
    )
    monkeypatch.setattr(node, "PATIENCE", 0)

    def joined(history):
        if not history.posts:
            failures.extend([503] * 5)
            job.ledger.post(job.accounts[AUDITOR], history.job, Phase.JOIN, b"", KEY)
        return bool(history.posts)

    with nullcontext() if timeout == FORTNIGHT else pytest.raises(ServiceError, match="HTTP 503"):
        assert waiter.wait(job.accounts[BANK], job.number, joined).posts and not failures


def test_a_long_wait_costs_three_requests_every_five_seconds(job, anvil, stack):
    asked = []
    url = stack.enter_context(gateway(anvil, lambda call: asked.append(call["method"])))
    waiter = Ledger(connect(url, TOKEN), job.ledger.address)
    waiter.history(job.number)
    nodes.rpc(anvil, "anvil_mine", "0x3", "0x0")
    asked.clear()
    until(lambda: waiter.history(job.number) and "eth_call" in asked)
    assert sorted(asked) == ["eth_call", "eth_getBlockByNumber", "eth_getBlockByNumber"]
    assert [node.pause_after(waited) for waited in (0, 10, 300, FORTNIGHT)] == [0.03, 0.5, 1, 5]
