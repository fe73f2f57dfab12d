"""The ledger on real nodes."""

import re
import threading
from functools import partial
from itertools import count

import pytest

import build_contract
import nodes
from bench import SHOP, TELCO
from fedlda import InputError, JobFailed, ServiceError
from fedlda.errors import Reason
from fedlda.jobs.phases import Phase
from fedlda.jobs.terms import Terms
from fedlda.ledger import abi, chain
from fedlda.ledger.accounts import new_account
from fedlda.ledger.chain import connect
from fedlda.ledger.ledger import MEMBER_BUDGET, Ledger
from gateway import TOKEN, gateway
from helpers import assert_same_up_to_sign, cli, people, pooled, run_cli, split, until, write_csvs

pytestmark = pytest.mark.nodes
FREE = ("--hardfork", "berlin", "--gas-price", "0")
KEY = (b"k" * 32,)


def test_the_shipped_artifact_is_current():
    assert build_contract.ARTIFACT.read_text() == build_contract.compile_artifact(), (
        "run scripts/build_contract.py"
    )


@pytest.mark.parametrize("kind", [Phase, Reason])
def test_our_enums_are_the_contracts(kind):
    source = (nodes.ROOT / "contracts/FedLDA.sol").read_text()
    names = re.findall(r"\w+", re.search(rf"enum {kind.__name__} {{(.*?)}}", source, re.S)[1])
    assert names == [member.name.title().replace("_", "") for member in kind]


@pytest.fixture(scope="module", params=["anvil", "ganache", "hardhat"])
def node(request):
    with nodes.chain(request.param) as url:
        yield url


def on(url, bench, *frames, **terms):
    return bench(*frames, chain=connect(url), fund=partial(nodes.fund, url), **terms)


def test_run_and_audit(node, tmp_path, tables):
    run_cli(write_csvs(tmp_path, tables), tmp_path / "out", "--rpc", node, "--joint")
    assert not (tmp_path / "out/chain").exists()
    assert "full audit passed" in cli("audit", tmp_path / "out").stdout


def test_reverts_arrive_decoded(node, bench):
    job = on(node, bench)
    with pytest.raises(
        InputError, match=f"{job.addresses[1]} is the zero address, or has two roles"
    ):
        job.ledger.create(job.accounts[0], job.addresses[1:2], job.addresses[1], None, Terms())
    with pytest.raises(InputError, match="no job 9"):
        job.ledger.history(9)
    early = abi.encode_post(1, Phase.CLOSE, b"", 2 * KEY)
    for rehearse in (True, False):
        with pytest.raises(abi.Revert, match="job 1 is in Join, not Close"):
            job.chain.transact(job.accounts[0], job.ledger.address, early, 10**5, rehearse=rehearse)


def test_a_deadline_passes_on_a_chain_that_mines_on_demand(node, bench):
    """No block shows the time here, so the waiting agent must ask for one."""
    job = on(node, bench, timeout=2)
    with pytest.raises(JobFailed, match=job.addresses[TELCO]):
        job.act(SHOP)
    assert job.ledger.phase(job.number) is Phase.FAILED


def test_an_account_with_no_funds_is_told_so(node):
    with pytest.raises(ServiceError, match="cannot pay for gas"):
        Ledger.deploy(connect(node), new_account())


def gas_by_member(url, job):
    used = dict.fromkeys(range(len(job.addresses)), 0)
    for post in job.history.posts.values():
        receipt = nodes.rpc(url, "eth_getTransactionReceipt", post.transaction)
        used[post.sender] += int(receipt["gasUsed"], 16)
    return used


def test_gas_does_not_grow_with_the_data_and_suffices_for_sixteen(anvil, bench):
    totals = []
    for number, (rows, widths) in enumerate([(100, [2] * 3), (20_000, [30] * 3), (100, [1] * 16)]):
        job = on(anvil, bench, split(*people(rows, sum(widths)), widths), joint=True)
        job.folder /= str(number)
        job.play()
        assert job.history.phase is Phase.DONE
        totals.append(gas_by_member(anvil, job))
    assert sum(totals[1].values()) == pytest.approx(sum(totals[0].values()), rel=0.02)
    assert max(totals[2].values()) < MEMBER_BUDGET / 2


def test_a_consortium_chain_on_a_bad_day(bench, stack):
    """Free gas, timed blocks, and a node that drops calls and swallows transactions."""
    calls, sends, troubles = count(), count(), set()

    def interfere(call):
        number = next(calls)
        if 60 <= number < 75 or number % 37 == 36:
            troubles.add("outage")
            return 503 if number % 2 else {"error": {"code": -32603, "message": "busy"}}
        if call["method"] == "eth_sendRawTransaction" and next(sends) % 7 == 1:
            troubles.add("dropped")
            return {"result": "0x" + "00" * 32}
        return None

    node = stack.enter_context(nodes.chain("anvil", *FREE, "--block-time", "0.2"))
    url = stack.enter_context(gateway(node, interfere))
    job = bench(chain=connect(url, TOKEN, confirmations=1), timeout=600)
    ended = job.play()
    assert job.history.phase is Phase.DONE, ended
    assert troubles == {"outage", "dropped"}
    assert_same_up_to_sign(job.whole(400), pooled(*people()))
    assert nodes.rpc(node, "eth_getTransactionCount", job.addresses[SHOP], "latest") == "0x6"
    nodes.rpc(node, "anvil_mine", hex(3000))
    job.ledger = Ledger(connect(url, TOKEN), job.ledger.address)
    assert job.audit().ok


def test_a_quoted_price_on_a_free_chain(stack):
    node = stack.enter_context(nodes.chain("anvil", *FREE))
    quote = {"eth_gasPrice": {"result": "0x3e8"}}
    url = stack.enter_context(gateway(node, lambda call: quote.get(call["method"])))
    assert Ledger.deploy(connect(url, TOKEN), new_account()).is_genuine()


def test_what_is_wrong_with_a_node_is_named_and_its_secrets_are_not(anvil, stack):
    def message(url, token=TOKEN):
        with pytest.raises((ServiceError, InputError)) as caught:
            connect(url, token)
        assert "s3cr3t" not in str(caught.value)
        return str(caught.value)

    def behind(answers):
        return stack.enter_context(gateway(anvil, lambda call: answers.get(call["method"])))

    assert "FEDLDA_RPC_AUTH" in message(behind({}).replace("//", "//me:s3cr3t@"), None)
    expired = {"error": {"code": -32001, "message": "token expired"}}
    assert "FEDLDA_RPC_AUTH" in message(behind({"eth_chainId": expired}))
    raft = nodes.rpc(anvil, "eth_getBlockByNumber", "latest", False) | {"timestamp": hex(10**18)}
    assert "nanoseconds" in message(behind({"eth_getBlockByNumber": {"result": raft}}))
    assert "Cannot use" in message(f"http://127.0.0.1:{nodes.free_port()}/s3cr3t")


def test_another_contract_is_refused(anvil):
    with pytest.raises(InputError, match="not the fedlda contract"):
        Ledger(connect(anvil), new_account().address).verified()


@pytest.mark.parametrize("mishap", ["replaced", "stuck", "reorganised"])
def test_a_post_survives_a_mishap(bench, stack, monkeypatch, mishap):
    url = stack.enter_context(nodes.chain("anvil"))
    job, ask = on(url, bench), partial(nodes.rpc, url)
    account, record = job.accounts[SHOP], job.history.job
    ask("anvil_mine", "0x3")
    job.chain.confirmations = 2
    ledger = Ledger(job.chain, job.ledger.address)
    monkeypatch.setattr(chain, "STUCK", 1 if mishap == "stuck" else 30)
    ask("evm_setAutomine", False)
    before = ask("evm_snapshot")
    posting = threading.Thread(target=ledger.post, args=(account, record, Phase.JOIN, b"", KEY))
    posting.start()

    def waiting():
        return [tx for own in ask("txpool_content")["pending"].values() for tx in own.values()]

    first = until(waiting)[0]
    if mishap == "replaced":
        fields = {"to": account.address, "gas": 21000, "nonce": 0, "chainId": job.chain.id}
        other = account.sign_transaction(fields | {"gasPrice": 3 * int(first["gasPrice"], 16)})
        ask("eth_sendRawTransaction", other.raw_transaction.to_0x_hex())
    elif mishap == "stuck":
        until(
            lambda: [tx for tx in waiting() if int(tx["gasPrice"], 16) > int(first["gasPrice"], 16)]
        )
    else:
        ask("evm_mine")
        assert not ledger.history(1).posts  # it has no confirmations, so nobody acts on it
        ask("evm_revert", before)
    until(lambda: ask("evm_mine") and not posting.is_alive())
    assert list(ledger.history(1).posts) == [(Phase.JOIN, SHOP)]
