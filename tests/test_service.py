"""Standing partners as processes of their own, and a bank that gives the only commands."""

import json
import logging
import re
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import accumulate

import pandas as pd
import pytest

import fedlda
import gateway
import nodes
from consortium import FEDLDA
from fedlda import scorer
from fedlda.errors import Reason
from fedlda.jobs.phases import Phase
from fedlda.jobs.terms import Terms
from fedlda.ledger import ledger as ledgers
from fedlda.ledger.accounts import new_account
from fedlda.tasks import creation
from fedlda.tasks.services import Services
from helpers import (
    assert_same_up_to_sign,
    in_people_order,
    pooled,
    read_json,
    split,
    until,
)
from partners import LABELS, VALUES, applicants, assert_scores, batch, stand_by


@pytest.fixture(scope="module")
def partners(tmp_path_factory, anvil, swarm):
    with ExitStack() as stack:
        yield stand_by(stack, tmp_path_factory.mktemp("partners"), anvil, swarm, [1, 2, 3, 4])


@pytest.fixture
def own(stack, tmp_path, swarm):
    """Partners that a test may restart, on a chain whose clock it may move."""
    return stand_by(stack, tmp_path, stack.enter_context(nodes.chain()), swarm, [1, 2, 3])


@pytest.fixture(scope="module")
def model(partners):
    return partners.train()


def most_open_at_once(partners, numbers):
    changes = []
    for history in map(partners.ledger.history, numbers):
        closed = history.posts[Phase.CLOSE, 0].transaction
        first = nodes.rpc(partners.rpc, "eth_getBlockByHash", history.origin, False)["number"]
        last = nodes.rpc(partners.rpc, "eth_getTransactionReceipt", closed)["blockNumber"]
        changes += [(int(first, 16), 1), (int(last, 16), -1)]
    return max(accumulate(change for _, change in sorted(changes)))


def test_training_a_batch_and_their_verdicts(partners, model, tmp_path):
    job = read_json(model / "model.json")["job"]
    folders = [model, partners.served(job, 1), partners.served(job, 2)]
    parts = [in_people_order(pd.read_csv(folder / "reduced.csv"), 400) for folder in folders]
    assert_same_up_to_sign(sum(parts), pooled(VALUES, LABELS))

    command = ["score", model, partners.files[0], "--out", tmp_path / "scores"]
    said = partners.ask(0, *command)
    assert "scored 400 rows" in said and "No score for 7 rows" in said
    assert_scores(pd.read_csv(tmp_path / "scores/reduced.csv"), 400)
    for audited in (job, partners.newest()):
        partners.ask(0, "verify", partners.await_verdict(audited))
        partners.logged(1, f"Job {audited} is Done.")
        assert not (partners.served(audited, 1) / "secret.json").exists()

    before = partners.sent(0)
    assert partners.ask(0, *command) == said
    batch(3).to_csv(tmp_path / "others.csv", index=False)
    command[2] = tmp_path / "others.csv"
    assert "not for these rows" in partners.refusal(0, *command)
    assert partners.sent(0) == before


def test_one_applicant_known_and_unknown_before_and_after_a_retraining(partners, model):
    retrained = partners.train(epsilon=4.0, keep_unmatched=True)
    assert_scores(partners.score(model, applicants("p0")), 1)
    nobody = partners.score(model, applicants("s0-1"))
    assert nobody.empty and "predicted" in nobody
    for person, known in (("p0", True), ("s0-1", False)):
        (scores,) = partners.score(retrained, applicants(person)).to_dict("records")
        assert (scores["id"], scores["known_to_1"], scores["known_to_2"]) == (person, known, known)
        assert sum(scores[f"p_{label}"] for label in range(3)) == pytest.approx(1)


def test_several_jobs_at_once_open_the_key_once_and_read_no_table(partners, model, monkeypatch):
    partners.score(model, batch(1))
    reads = partners.log(1).read_text().count(" Read ")
    monkeypatch.setattr(scorer, "load_account", None)
    abandoned = partners.begin()
    with ThreadPoolExecutor(4) as pool:
        scored = pool.map(lambda count: partners.score(model, batch(count)), range(1, 5))
        for count, scores in enumerate(scored, 1):
            assert_scores(scores, count)
    assert partners.log(1).read_text().count(" Read ") == reads
    assert most_open_at_once(partners, range(abandoned + 1, abandoned + 5)) == 2
    assert partners.ledger.history(abandoned).running
    partners.ask(0, "withdraw", abandoned)


def test_jobs_past_the_policy_end_at_once_and_strangers_are_left_alone(partners, monkeypatch):
    ledger, (_, shop, telco, coordinator, auditor) = partners.ledger, partners.addresses
    stranger = new_account()
    nodes.fund(partners.rpc, stranger.address)
    foreign = ledger.create(stranger, [shop, telco], coordinator, auditor, Terms(epsilon=4.0))
    jobs = [
        partners.begin(holdout=0.2),
        partners.begin(accept_exposure=True),
        ledger.create(partners.bank, [shop], stranger.address, None, Terms()),
        ledger.create(partners.bank, [coordinator], auditor, None, Terms()),
    ]
    jobs.append(partners.begin(timeout=59))
    monkeypatch.setattr(ledgers, "encode_method", lambda _: b'{"version": 99}')
    jobs.append(partners.begin())
    assert [partners.refused(job) for job in jobs] == [Reason.POLICY] * len(jobs)
    assert not ledger.history(foreign).posts and ledger.history(foreign).running
    for seat in (1, 2, 3, 4):
        assert not partners.served(foreign, seat).exists()
        assert f"Job {foreign}" not in partners.log(seat).read_text()


def test_the_initiator_is_told_which_keys_its_job_needs(partners, model):
    with pytest.raises(fedlda.JobFailed, match="'least_timeout' of at most 59"):
        partners.score(model, batch(1), timeout=59)


def test_a_missing_model_ends_the_job_and_the_next_one_works(partners, model, tmp_path):
    saved = partners.served(read_json(model / "model.json")["job"], 2) / "model.json"
    saved.rename(tmp_path / "away")
    with pytest.raises(fedlda.JobFailed, match="lacks the trained job's model"):
        partners.score(model, batch(1))
    (tmp_path / "away").rename(saved)
    assert_scores(partners.score(model, batch(1)), 1)


def test_score_checks_its_file_model_and_key_before_it_creates_a_job(partners, model, tmp_path):
    before, file, out = partners.sent(0), tmp_path / "new.csv", ["--out", tmp_path / "scores"]
    batch(400).drop(columns="x0").to_csv(file, index=False)
    assert "no column 'x0'" in partners.refusal(0, "score", model, file, *out)
    batch(400).assign(x0=lambda rows: rows.x0 * 100).to_csv(file, index=False)
    assert "--accept-drift" in partners.refusal(0, "score", model, file, *out)
    good, theirs = partners.files[0], partners.served(read_json(model / "model.json")["job"], 1)
    assert "participant's model" in partners.refusal(0, "score", theirs, good, *out)
    assert "has no model.json" in partners.refusal(0, "score", tmp_path, good, *out)
    assert "only that key" in partners.refusal(1, "score", model, good, *out)
    assert "other files" in partners.refusal(0, "score", model, good, "--out", tmp_path)
    assert "not for these rows" in partners.refusal(0, "score", model, good, "--out", model)
    elsewhere = {"FEDLDA_CONTRACT": partners.addresses[0]}
    assert "only there" in partners.refusal(0, "score", model, good, *out, **elsewhere)
    assert partners.sent(0) == before

    unaudited = ["score", model, file, *out, "--accept-drift", "--no-auditor", "--timeout", 77]
    assert "past its policy" in partners.refusal(0, *unaudited, status=1)
    job = partners.ledger.history(partners.newest()).job
    assert (job.terms.timeout, len(job.members)) == (77, 4)


@pytest.mark.parametrize("step", ["create", "post"])
def test_score_resumes_the_same_job(partners, model, tmp_path, monkeypatch, step):
    real = getattr(ledgers.Ledger, step)

    def interrupted(*given):
        real(*given)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(ledgers.Ledger, step, interrupted)
        partners.score(model, batch(2), out=tmp_path)
    job = partners.newest()
    terms = partners.ledger.history(job).job.terms
    alike = partners.begin(joint=True, scores=terms.scores, timeout=terms.timeout)  # another's
    assert_scores(partners.score(model, batch(2), out=tmp_path), 2)
    assert read_json(tmp_path / "summary.json")["job"] == job and partners.newest() == alike
    partners.ask(0, "withdraw", alike)


def test_processes_that_share_a_key_get_a_job_each(partners, model, stack, tmp_path):
    """No block comes until all have sent their `create`, so they race for one transaction nonce."""
    sent, running = [], []

    def hold_back(call):
        if call["method"] == "eth_sendRawTransaction":
            sent.append(call)
            until(lambda: len(sent) >= 3)

    url = stack.enter_context(gateway.gateway(partners.rpc, hold_back))
    env = partners.environment(0) | {"FEDLDA_RPC": url, "FEDLDA_RPC_AUTH": gateway.TOKEN}
    for count in (1, 2, 3):
        batch(count).to_csv(file := tmp_path / f"{count}.csv", index=False)
        command = [*FEDLDA, "score", model, file, "--out", tmp_path / str(count)]
        running.append(stack.enter_context(subprocess.Popen(command, env=env)))
    assert [process.wait() for process in running] == [0, 0, 0]
    for count in (1, 2, 3):
        assert_scores(pd.read_csv(tmp_path / f"{count}/reduced.csv"), count)


def test_a_job_that_cannot_be_resumed_is_withdrawn(partners, model, monkeypatch, caplog):
    caplog.set_level(logging.INFO, "fedlda")
    monkeypatch.setattr(ledgers.Ledger, "post", lambda *_: 1 / 0)
    with pytest.raises(fedlda.JobFailed, match="ZeroDivisionError"):
        partners.score(model, batch(1))
    assert partners.refused(partners.newest()) is Reason.OTHER
    assert f"Job {partners.newest()} of contract" in caplog.text


def test_create_makes_no_call_for_each_scoring_job(partners, model, stack, monkeypatch):
    def spending():
        calls.clear()
        ledger.forget(trained)
        said = creation.describe_spending(ledger, bank, [shop], Terms(epsilon=4.0))
        return said, sum(call["method"] in ("eth_call", "eth_getLogs") for call in calls)

    (bank, shop, telco, *_), calls = partners.addresses, []
    trained = read_json(model / "model.json")["job"]
    monkeypatch.setattr(gateway, "LOG_CAP", 1000)
    url = stack.enter_context(gateway.gateway(partners.rpc, calls.append))
    ledger = Services(url, gateway.TOKEN, contract=partners.contract).ledger()
    said, asked = spending()
    for _ in range(8):
        terms = Terms(joint=True, scores=trained)
        partners.ledger.create(partners.bank, [shop, telco], new_account().address, None, terms)
    said_later, asked_later = spending()
    assert said_later == said and "earlier job" in said and asked_later <= asked

    ledger._trains_by_logs = lambda _: {}  # as on a node that leaves logs out
    assert spending()[0] == said


def test_the_log_has_one_line_for_each_event_and_no_row_or_secret(partners, model):
    partners.score(model, batch(1))
    partners.logged(1, f"Job {partners.newest()} is Done.")
    for seat in (1, 2, 3, 4):
        log = partners.log(seat).read_text()
        assert all(re.match(r"20[\d-]+T[\d:]+Z \S", line) for line in log.splitlines())
        assert partners.password not in log and not re.search(r"\b(p\d+|s\d-\d|\d\.\d{4,})\b", log)


def test_quotas_outlast_a_restart_and_end_with_their_window(own, stack):
    limits = {"training_jobs_per_month": 2, "scored_rows_per_day": 100, "asked_ids_per_day": 600}
    own.restart(1, stack, meanwhile=lambda: own.allow(1, **limits))
    model = own.train()

    def refused_in(frame):
        with pytest.raises(fedlda.JobFailed, match="used up its quota"):
            own.score(model, frame)
        own.logged(1, f"Job {own.newest()} is Failed")
        return own.ended(own.newest()).stage

    strangers = batch(400).assign(
        id=lambda rows: rows["id"].where(rows.index < 60, "x" + rows["id"])
    )
    assert len(own.score(model, strangers, accept_drift=True)) == 60  # its allowance was 100
    assert refused_in(batch(201)) is Phase.TAGS  # past the IDs that may be asked, and free
    own.joined(withdrawn := own.begin(), 1)
    own.ask(0, "withdraw", withdrawn)

    own.restart(1, stack, signal.SIGKILL)
    assert own.refused(own.begin()) is Reason.QUOTA
    assert_scores(own.score(model, batch(30)), 30)
    own.restart(1, stack, meanwhile=own.served(".service.sqlite", 1).unlink)
    assert own.refused(own.begin()) is Reason.QUOTA
    assert refused_in(batch(11)) is Phase.MATCH  # which uses up its allowance of 10
    assert refused_in(batch(1)) is Phase.TAGS

    nodes.rpc(own.rpc, "evm_increaseTime", 86_400)
    assert_scores(own.score(model, batch(100)), 100)
    assert own.refused(own.begin()) is Reason.QUOTA
    nodes.rpc(own.rpc, "evm_increaseTime", 30 * 86_400)
    with pytest.raises(AssertionError, match="used up its quota"):
        own.train(joint=True)  # it would give parts for 400 rows
    own.train()


def test_kills_replaced_files_and_unpinning(own, stack):
    trained = own.begin()
    own.joined(trained, 1, 2, 3)
    own.restart(1, stack, signal.SIGKILL)
    own.restart(3, stack, meanwhile=lambda: own.configure(3, unpin_after_days=0, jobs_at_once=1))
    model = own.lead(trained)
    own.logged(3, f"Job {trained}: Unpinned")
    assert not (own.served(trained, 3) / "secret.json").exists()
    assert f"Job {trained}: Resuming" in own.log(1).read_text()
    assert "Stopped." in own.log(3).read_text() and "Unpinned" not in own.log(1).read_text()

    changed = VALUES.copy()
    changed[:5, 4:8] += 1
    own.joined(queued := own.begin(joint=True, scores=trained), 1, 3)
    split(changed, LABELS)[1].to_csv(own.files[1], index=False)
    until(lambda: own.log(1).read_text().count("for scoring") == 2)
    own.restart(1, stack, signal.SIGKILL)
    scores = pd.read_csv(own.lead(queued, "--model", model) / "reduced.csv")
    assert_scores(scores, 400, changed)

    renamed = split(VALUES, LABELS)[1].assign(id=lambda rows: "new-" + rows["id"])
    own.restart(1, stack, meanwhile=lambda: renamed.to_csv(own.files[1], index=False))
    own.logged(1, "has lost about 100% of the IDs")
    with pytest.raises(fedlda.JobFailed, match="plainly unlike"):
        own.score(model, batch(5))

    own.files[1].write_text("p0,1,2,3,4\np1,1,2,3,5\n")
    with pytest.raises(fedlda.JobFailed, match="its own data"):
        own.score(model, batch(5))
    assert "p0" not in own.log(1).read_text()
    split(VALUES, LABELS)[1].to_csv(own.files[1], index=False)
    assert_scores(own.score(model, batch(5)), 5)


def test_a_partner_adds_up_the_models_that_it_lists_and_offers_its_reasons(own, stack):
    def allow():
        own.allow(
            1, {"reasons": {"All": ["x4", "x5", "x6", "x7"]}}, components_per_year=3, open_days=1
        )

    own.restart(1, stack, meanwhile=allow)
    first, second, narrow = own.train(), own.train(), own.train(components=1)
    for _ in range(2):
        assert "All" in set(own.score(first, batch(50), reasons=1)["reason_1"])
    own.restart(1, stack, meanwhile=own.served(".service.sqlite", 1).unlink)
    with pytest.raises(fedlda.JobFailed, match="components_per_year"):
        own.score(second, batch(1))
    own.logged(1, "other models have taken 2 this year. A model trained with 'n_components' 1")
    assert len(own.score(narrow, batch(1))) == 1
    with pytest.raises(fedlda.JobFailed, match="'open_days' of at least 2"):
        own.score(narrow, batch(1), timeout=86_401)
    nodes.rpc(own.rpc, "evm_increaseTime", 366 * 86_400)
    assert_scores(own.score(second, batch(1)), 1)


# A service that gives up on a node after a second, so that a short outage plays a long one.
IMPATIENT = """
from fedlda.cli import main
from fedlda.ledger import node
node.PATIENCE = node._FIRST_PATIENCE = 1
main()
"""


def test_an_outage_a_renewed_token_and_many_strangers(own, stack, monkeypatch):
    calls, down, token = [], [], own.folder / "token"
    url = stack.enter_context(gateway.gateway(own.rpc, lambda c: calls.append(c) or sum(down)))
    own.running[3].terminate()
    own.running[3].wait()
    token.write_text(f"{gateway.TOKEN}\n")
    down.append(503)
    env = own.environment(3) | {"FEDLDA_RPC": url, "FEDLDA_RPC_AUTH_FILE": str(token)}
    command = [FEDLDA[0], "-c", IMPATIENT, "serve", own.config(3)]
    log = stack.enter_context(own.log(3).open("w"))
    service = stack.enter_context(subprocess.Popen(command, env=env, stderr=log))
    stack.callback(service.kill)
    own.logged(3, "Waiting for our nodes")
    stranger = new_account()
    nodes.fund(own.rpc, stranger.address)
    for _ in range(20):
        own.ledger.create(stranger, own.addresses[1:3], own.addresses[3], None, Terms())
    down.clear()
    until(lambda: sum(call["method"] == "eth_getBlockByNumber" for call in calls) > 12)
    assert [call["method"] for call in calls].count("eth_call") == 1
    assert "eth_getLogs" not in json.dumps(calls)

    own.joined(job := own.begin(), 3)
    down.append(503)
    own.logged(3, "We try again")
    monkeypatch.setattr(gateway, "TOKEN", "Bearer r3newed")
    own.logged(3, "refuses our credentials")
    down.clear()
    token.write_text("Bearer r3newed")
    own.lead(job)
    own.logged(3, "works again")
    assert "Bearer" not in own.log(3).read_text() and service.poll() is None
