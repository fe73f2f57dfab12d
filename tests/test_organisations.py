"""Separate processes that share only a chain and IPFS."""

import json
import os
import re
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial

import numpy as np
import pandas as pd
import pytest
from msgspec import structs
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

import nodes
from consortium import FEDLDA
from fedlda.audit.certificate import Certificate
from fedlda.files import read_json as read_document
from fedlda.files import write_json
from fedlda.ledger.accounts import load_account
from fedlda.ledger.signatures import sign
from helpers import (
    assert_same_up_to_sign,
    cli,
    in_people_order,
    people,
    pooled,
    read_json,
    run_cli,
    split,
    until,
    write_csvs,
)
from members import QuickConsortium

# An agent that is killed once between journalling each payload and posting it.
DOOMED = """
import os, signal
from fedlda.agents.folder import Folder
from fedlda.cli import main
journal = Folder.journal
Folder.journal = lambda *given: (journal(*given), os.kill(os.getpid(), signal.SIGKILL))
main()
"""


class Members(QuickConsortium):
    def play(self, job, files, extra=lambda seat: [], label="y", seats=range(5), doomed=()):
        def agent(seat):
            program = [sys.executable, "-c", DOOMED] if seat in doomed else FEDLDA
            command = [*program, *self.arguments(job, seat, files, "id", label), *extra(seat)]
            for kills in range(9):
                ended = subprocess.run(
                    command, env=self.environment(seat), capture_output=True, text=True, timeout=120
                )
                if ended.returncode != -signal.SIGKILL:
                    ended.kills = kills
                    return ended
            raise AssertionError("it makes no progress")

        with ThreadPoolExecutor(5) as pool:
            return list(pool.map(agent, seats))

    def whole(self, job, rows=400):
        parts = (pd.read_csv(self.out(job, seat) / "reduced.csv") for seat in range(3))
        return sum(in_people_order(part, rows) for part in parts)


def exact(seat):
    return ["--exact"] if seat < 3 else []


def succeeded(ended):
    for one in ended:
        assert one.returncode == 0, one.stderr
    return ended


@pytest.fixture(scope="module")
def members(tmp_path_factory, anvil, swarm):
    return Members(tmp_path_factory.mktemp("members"), anvil, swarm).set_up()


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    return write_csvs(tmp_path_factory.mktemp("files"), split(*people()))


@pytest.fixture(scope="module")
def trained(members, files):
    job, before = members.create("--exact"), members.sent(1)
    ended = succeeded(members.play(job, files, exact, doomed=[0, 1, 3]))
    return job, ended, members.sent(1) - before


def test_killed_agents_finish_and_post_nothing_twice(members, trained):
    job, ended, sent = trained
    assert [one.kills for one in ended] == [6, 6, 0, 3, 0] and sent == 6
    assert_same_up_to_sign(members.whole(job), pooled(*people()))
    assert all(address in ended[1].stderr for address in members.addresses)
    assert members.password not in "".join(one.stdout + one.stderr for one in ended)
    audit = json.loads(members.ask(4, "audit", job, "--auditor", members.out(job, 4), "--json"))
    assert audit["parties"] == read_json(members.out(job, 3) / "summary.json")["parties"]
    assert "public audit passed" in members.ask(2, "audit", job)
    assert (
        json.loads(members.ask(2, "status", job, "--json"))["verdict"] == audit["verdict"] == "pass"
    )


def test_a_data_party_keeps_no_secret_and_reports_the_end_again(members, trained, files):
    job, ended, _ = trained
    kept = [(members.out(job, seat) / "secret.json").exists() for seat in range(5)]
    assert kept == [False, False, False, True, True]
    for seat in (0, 4):
        assert (
            members.ask(seat, *members.arguments(job, seat, files[::-1], "id", "y"))
            == ended[seat].stdout.strip()
        )
    assert not (members.out(job, 0) / "secret.json").exists()


def changes(value):
    """The document with one field changed, for each field in turn."""
    if isinstance(value, dict):
        yield value | {"more": 1}
        yield from (value | {key: new} for key, old in value.items() for new in changes(old))
    elif isinstance(value, list):
        yield value[1:] if value else ["x"]
        yield from ([new, *value[1:]] for old in value[:1] for new in changes(old))
    elif isinstance(value, str):
        yield {"pass": "fail"}.get(value, value[:-1] + ("0" if value[-1:] != "0" else "1"))
    else:
        yield not value if isinstance(value, bool) else (value or 0) + 1


def test_a_certificate_fails_when_any_field_is_changed(members, trained, tmp_path):
    path = members.out(trained[0], 4) / "certificate.json"
    assert "The chain holds this certificate" in members.ask(1, "verify", path)
    trust = "--auditor", members.addresses[4]
    said = cli("verify", path, *trust).stdout
    assert f"{members.addresses[4]}. Only the signature was checked" in said
    shares = read_json(members.out(trained[0], 3) / "summary.json")["parties"]
    assert [p["share"] for p in read_json(path)["parties"]] == [
        round(p["share"], 2) for p in shares
    ]
    for changed in changes(read_json(path)):
        (tmp_path / "changed.json").write_text(json.dumps(changed))
        cli("verify", tmp_path / "changed.json", *trust, status=1)

    # Even the auditor cannot sign another one afterwards.
    other = structs.replace(read_document(path, Certificate), not_verified=[])
    key = load_account(members.key(4), members.password)
    write_json(tmp_path / "other.json", structs.replace(other, signature=sign(key, other.digest)))
    cli("verify", tmp_path / "other.json", *trust)
    assert (
        "does not hold its hash"
        in cli("verify", tmp_path / "other.json", *trust, "--rpc", members.rpc, status=1).stdout
    )


def test_two_jobs_at_once_with_the_same_keys(members, tmp_path):
    data = [people(seed=seed) for seed in (1, 2)]
    inputs = [write_csvs(tmp_path / str(n), split(*one)) for n, one in enumerate(data)]
    jobs = [members.create("--exact"), members.create("--exact")]
    with ThreadPoolExecutor(2) as pool:
        list(map(succeeded, pool.map(members.play, jobs, inputs, [exact] * 2)))
    for job, one in zip(jobs, data, strict=True):
        assert_same_up_to_sign(members.whole(job), pooled(*one))

    before = len(nodes.ipfs(members.ipfs[1], "pin/ls", type="recursive").json()["Keys"])
    assert "Unpinned 16 payloads" in members.ask(4, "unpin", jobs[0])
    assert (
        len(nodes.ipfs(members.ipfs[1], "pin/ls", type="recursive").json()["Keys"]) == before - 16
    )

    for seat in (0, 2):
        members.ask(seat, "unpin", jobs[0])
    for node in members.ipfs:
        nodes.ipfs(node, "repo/gc")
    members.ask(0, "verify", members.out(jobs[0], 4) / "certificate.json")
    audit = json.loads(
        members.ask(4, "audit", jobs[0], "--auditor", members.out(jobs[0], 4), "--json")
    )
    assert any("16 of 16 payloads have been erased" in check["detail"] for check in audit["checks"])

    for seat in (3, 4):
        own, other = (members.out(job, seat) for job in jobs)
        assert "another job" in members.refusal(seat, "unpin", jobs[0], "--out", other)
        for _ in range(2):
            assert "is erased" in members.ask(seat, "unpin", jobs[0], "--out", own)
        assert not (own / "secret.json").exists() and (other / "secret.json").exists()
        assert "is erased" in members.refusal(seat, "audit", jobs[0], "--auditor", own)
    assert "Verdict: pass" in members.ask(4, *members.arguments(jobs[0], 4, [], "", ""))


def test_scoring_new_people(members, trained, files, tmp_path):
    values, labels = people()
    new = split(values[:1] + 1, labels[:1], strangers=2)
    new_files = write_csvs(tmp_path, [new[0].drop(columns="y"), *new[1:]])
    job = members.create("--score", trained[0])

    def model(seat):
        return ["--model", str(members.out(trained[0], seat)), "--joint"] if seat < 3 else []

    arguments = members.arguments(job, 1, new_files, "id", "")
    assert "--joint" in members.refusal(1, *arguments, *model(1)[:2])
    assert "not this member's" in members.refusal(1, *arguments, *model(2))
    succeeded(members.play(job, new_files, model, label=""))
    scores = pd.read_csv(members.out(job, 0) / "reduced.csv")
    expected = LinearDiscriminantAnalysis().fit(values, labels).predict_proba(values[:1] + 1)
    # Parts travel in bands.
    assert np.allclose(in_people_order(scores, 1, "^p_"), expected, atol=0.1) and len(scores) == 1
    assert not (members.out(job, 1) / "reduced.csv").exists()
    members.ask(4, "audit", job, "--auditor", members.out(job, 4))


def test_nothing_is_posted_without_consent_or_a_sound_file(members, files, tmp_path):
    job = members.create("--joint", "--accept-exposure", "--clear-labels", "--exact")
    before = members.sent(0), members.sent(1)
    lead, follow = (members.arguments(job, seat, files, "id", "y") for seat in (0, 1))
    for seat, arguments in enumerate((lead, follow)):
        assert "term --exact" in members.refusal(seat, *arguments)
        arguments.append("--exact")
    for trusted in members.addresses[2:]:
        untrusting = [word.replace(trusted, members.addresses[1]) for word in follow]
        assert f"{trusted}, whom you have not trusted" in members.refusal(1, *untrusting)
    assert "term --joint" in members.refusal(1, *follow, "--accept-exposure")
    assert "term --accept-exposure" in members.refusal(1, *follow, "--joint")
    assert "term --clear-labels" in members.refusal(0, *lead, "--accept-exposure")
    assert "term --accept-exposure" in members.refusal(0, *lead, "--clear-labels")
    agreed = [*follow, "--joint", "--accept-exposure"]
    assert "no column 'key'" in members.refusal(1, *agreed, "--id", "key")
    assert "is the initiator, not the participant" in members.refusal(0, *agreed)
    assert "password" in members.refusal(1, *agreed, FEDLDA_PASSWORD="wrong")
    assert "not the fedlda contract" in members.refusal(
        1, *agreed, "--contract", members.addresses[0]
    )
    assert (members.sent(0), members.sent(1)) == before

    assert "still need" in members.refusal(1, "unpin", job)
    assert f"{members.addresses[1]} stopped it" in members.ask(1, "withdraw", job)
    status = json.loads(members.ask(2, "status", job, "--json"))
    assert (status["phase"], status["complaints"][0]["sender"]) == ("Failed", members.addresses[1])
    assert "no verdict" in members.refusal(1, "unpin", job)
    members.ask(1, "unpin", job, "--force")


def test_status_the_lock_and_ctrl_c_while_waiting(members, files, stack):
    job = members.create()
    arguments = members.arguments(job, 3, files, "id", "y")
    waiting = subprocess.Popen(
        [*FEDLDA, *arguments], env=members.environment(3), stderr=subprocess.PIPE
    )
    stack.callback(waiting.kill)
    until(
        lambda: (
            members.addresses[3]
            not in json.loads(members.ask(0, "status", job, "--json"))["awaited"]
        )
    )
    said = members.ask(0, "status", job).splitlines()[0]
    assert re.search(rf"in Join: awaiting initiator {members.addresses[0]}.* until 20\d\d-", said)
    assert "Another agent" in members.refusal(3, *arguments)
    waiting.send_signal(signal.SIGINT)
    assert b"Traceback" not in waiting.communicate(timeout=30)[1] and waiting.returncode == 1


def test_everyone_exits_with_the_late_members_address(members, files):
    job = members.create()
    with ThreadPoolExecutor(1) as pool:
        playing = pool.submit(members.play, job, files, seats=[0, 1, 3, 4])
        status = partial(members.ask, 0, "status", job, "--json")
        until(lambda: json.loads(status())["awaited"] == [members.addresses[2]])
        nodes.rpc(members.rpc, "evm_increaseTime", 3700)
        nodes.rpc(members.rpc, "evm_mine")
    for ended in playing.result():
        assert ended.returncode == 1
        assert f"missed by participant 2 {members.addresses[2]}." in ended.stderr


def test_run_with_a_paying_key_on_a_deployed_contract(members, files, tmp_path, monkeypatch):
    monkeypatch.setenv("FEDLDA_PASSWORD", members.password)
    on_chain = ["--rpc", members.rpc, "--contract", members.contract, "--key", members.key(2)]
    before = members.sent(2)
    run_cli(files, tmp_path, *on_chain)
    assert members.sent(2) == before + 5
    assert read_json(tmp_path / "summary.json")["contract"] == members.contract


def test_the_deployment_page(anvil, swarm, tmp_path):
    """Its shell blocks run in order. The first, on where the nodes are, is replaced with ours."""
    blocks = re.findall(r"```sh\n(.*?)```", (nodes.ROOT / "docs/deployment.md").read_text(), re.S)
    with nodes.chain("anvil", "--hardfork", "berlin", "--gas-price", "0") as free:
        env = os.environ | {"FEDLDA_RPC": free, "FEDLDA_IPFS": swarm[0], "FEDLDA_PASSWORD": "x"}
        env["PATH"] = f"{os.path.split(sys.executable)[0]}:{env['PATH']}"
        script = "\n".join(["set -e", *blocks[1:]])
        for port in ("8460", "8470"):
            script = script.replace(f":{port}", f":{nodes.free_port()}")
        with (tmp_path / "said").open("w") as said:
            shell = subprocess.Popen(
                ["bash", "-c", script],
                cwd=tmp_path,
                env=env,
                stdout=said,
                stderr=said,
                start_new_session=True,
            )
        try:
            status = shell.wait(280)
        finally:
            with suppress(ProcessLookupError):  # its services outlive a shell that fails
                os.killpg(shell.pid, signal.SIGKILL)
    said = (tmp_path / "said").read_text()
    assert status == 0, said
    assert "The chain holds this certificate" in said and "The full audit passed" in said
    assert said.count("Stopped.") == 4
    live, _ = json.JSONDecoder().raw_decode(said, said.index('{"predictions"'))
    (prediction,) = live["predictions"]
    batch = pd.read_csv(tmp_path / "bank-scores/reduced.csv", index_col="customer_id")
    assert prediction["p_default"] == pytest.approx(batch.loc["C007854", "p_default"])
