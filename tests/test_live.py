"""The bank's own service, with standing partners, over HTTP."""

import base64
import json
import re
import signal
import socket
import sqlite3
import threading
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from itertools import cycle

import pandas as pd
import pytest

from caller import Caller
from fedlda.errors import Reason
from fedlda.jobs.phases import Phase
from fedlda.jobs.terms import Terms
from helpers import read_json, until
from partners import applicants, assert_scores, batch, stand_by


def records(frame):
    return frame.to_dict("records")


@pytest.fixture(scope="module")
def partners(tmp_path_factory, anvil, swarm):
    with ExitStack() as stack:
        found = stand_by(stack, tmp_path_factory.mktemp("live"), anvil, swarm, [1, 2, 3, 4])
        found.model, found.stack = found.train(keep_unmatched=True, epsilon=4.0), stack
        found.caller = found.configure_bank(found.model, reasons=3, asks=3000)
        (found.running[0],) = stack.enter_context(found.standing([0]))
        found.caller.await_health()
        yield found


def serving(partners):
    return partners.caller.score(records(batch(1)))[0]["job"]


def renew(partners, model=None, **scoring):
    """Gives the job that was replaced."""
    old = serving(partners)
    partners.configure_bank(model or partners.model, **{"reasons": 3, "asks": 3000} | scoring)
    partners.running[0].send_signal(signal.SIGHUP)
    until(lambda: serving(partners) != old)
    return old


def metrics(partners):
    lines = partners.caller.request("/metrics")[1].decode().splitlines()
    return {
        name: float(value) for name, value in (it.rsplit(" ", 1) for it in lines if it[0] != "#")
    }


def stored(partners, query):
    with closing(sqlite3.connect(partners.served("predictions.sqlite", 0))) as database:
        return database.execute(query).fetchall()


def test_an_applicant_gets_a_batchs_score_for_no_transaction(partners):
    rows = pd.concat([batch(30), applicants("s0-1")], ignore_index=True)
    rows.loc[0, "x0"], rows.loc[1, "x1"] = 9999, None
    expected = partners.score(partners.model, rows, reasons=3).drop(columns="job")
    partners.await_verdict(partners.newest())
    before = [partners.sent(seat) for seat in range(5)]
    as_text = [{name: str(value) for name, value in row.items()} for row in records(rows)]
    split = json.dumps({"dataframe_split": rows.to_dict("split")}).encode()
    for predictions in (
        partners.caller.score(records(rows)),
        [partners.caller.score([row])[0] for row in as_text],
        json.loads(partners.caller.request("/invocations", split)[1])["predictions"],
    ):
        live = pd.DataFrame(predictions)
        assert live["partners"].all() and live[["error", "warning"]].isna().all(axis=None)
        same = live[expected.columns].fillna("")
        pd.testing.assert_frame_equal(same, expected.fillna(""), check_dtype=False)
    assert expected["unusual"][:2].tolist() == ["x0", "x1"]
    assert [partners.sent(seat) for seat in range(5)] == before
    assert (
        json.loads(stored(partners, "SELECT prediction FROM predictions")[-1][0]) == predictions[-1]
    )


def test_a_bad_row_spoils_no_other(partners):
    (good,) = records(batch(1))
    rows = [
        good | {"x0": "much"},
        good,
        good | {"id": None},
        {"id": "p1"},
        good | {"id": ["\ud800"]},
    ]
    first, second, *others = predictions = partners.caller.score(rows)
    assert "'x0'" in first["error"] and first["ld1"] is None and first["id"] == "p0"
    assert second == partners.caller.score([good])[0] and all(it["error"] for it in others)
    assert len({tuple(it) for it in predictions}) == 1 and partners.caller.score([]) == []


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        (b"{", 400, "not JSON"),
        (b"\xff", 400, "not UTF-8"),
        (b"[" * 100_000, 400, "nests too deeply"),
        (b'{"inputs": []}', 400, "dataframe_records or dataframe_split"),
        (b'{"dataframe_records": [1]}', 400, "list of objects"),
        (b'{"dataframe_records": [{"id": 1, "id": 2}]}', 400, "comes twice"),
        (b'{"dataframe_split": {"data": [[1]]}}', 400, "needs columns"),
        (b'{"dataframe_split": {"columns": ["id"], "data": [[1, 2]]}}', 400, "one value for each"),
        (json.dumps({"dataframe_records": [{}] * 1001}).encode(), 413, "1,000 rows"),
        (b" " * (17 << 20), 413, "bytes"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_malformed_request_names_its_cause(partners, body, status, cause):
    got, reply = Caller(partners.ports[0], partners.token).request("/invocations", body)
    assert got == status and cause in json.loads(reply)["message"]


def test_only_ping_and_health_need_no_token(partners):
    stranger = Caller(partners.ports[0], partners.token[:-1])
    paths = "/ping", "/health", "/metrics", "/", "/invocations"
    assert list(map(stranger.status, paths)) == [200, 200, 401, 404, 405]
    assert stranger.request("/invocations", b"{}")[0] == 401
    assert metrics(partners)['fedlda_listing_age_seconds{partner="participant 1"}'] > 0


def test_the_token_may_come_as_a_password_since_mlflows_client_sets_no_header(partners):
    caller = Caller(partners.ports[0])
    for given, status in ((f"any:{partners.token}", 200), ("any:wrong", 401), ("", 401)):
        caller.headers["Authorization"] = f"Basic {base64.b64encode(given.encode()).decode()}"
        assert caller.status("/metrics") == status
    caller.headers["Authorization"] = "Basic \xe9"
    assert caller.status("/metrics") == 401


def test_strangers_on_either_port_starve_nobody(partners, stack):
    path = f"/jobs/{serving(partners)}"
    for port in (partners.ports[0], partners.ports[3]):
        for number in range(300):
            idle = stack.enter_context(socket.create_connection(("127.0.0.1", port)))
            idle.sendall(
                f"POST {path} HTTP/1.1\r\nHost: a\r\nContent-Length: 99\r\n\r\n".encode()[
                    : 20 * (number % 4)
                ]
            )
    stranger = Caller(partners.ports[3])
    refusals = {
        stranger.request(at, body) for at in (path, "/jobs/0") for body in (b"", b"p0" * 40)
    }
    assert refusals == {(403, b"refused\n")}
    assert Caller(partners.ports[0], partners.token).score(records(batch(1)))[0]["partners"]


def test_a_closed_job_leaves_a_batchs_folder_and_a_certified_count(partners):
    renew(partners)
    sent = partners.caller.score(records(pd.concat([batch(25), applicants("s0-1", "p3")])))
    job = renew(partners)
    certificate = read_json(partners.await_verdict(job))
    assert [party["found"] for party in certificate["parties"][1:]] == [25, 25]
    assert certificate["verdict"] == "pass" and certificate["terms"]["asks"] == 3000
    until((partners.served(job, 0) / "ending.json").exists)
    table = pd.read_csv(partners.served(job, 0) / "reduced.csv")
    last = table[table["id"] != "p0"].reset_index(drop=True)
    expected = pd.DataFrame(sent[1:]).drop(columns=["partners", "error", "warning", "unusual"])
    pd.testing.assert_frame_equal(
        last[expected.columns].fillna(""), expected.fillna(""), check_dtype=False
    )
    assert table.filter(like="alone_p_").sum(axis=1).to_numpy() == pytest.approx(1)
    assert pd.to_datetime(table["time"]).is_monotonic_increasing
    summary = read_json(partners.served(job, 0) / "summary.json")
    assert (summary["rows"], summary["asked"]) == (len(table), 26) and "x0" in summary["drift"]
    until(lambda: not stored(partners, f"SELECT * FROM asks WHERE job = {job}"))


def test_a_collapse_of_coverage_shows_in_predictions_log_and_metrics(partners):
    rows = batch(60).assign(id=lambda rows: "new-" + rows["id"])
    assert "participant 1 has collapsed" in partners.caller.score(records(rows))[0]["warning"]
    assert metrics(partners)['fedlda_coverage_collapsed{partner="participant 2"}'] == 1
    partners.logged(0, "The coverage of participant 1 has collapsed")
    assert partners.caller.score(records(batch(400)))[0]["warning"] is None


def test_without_the_coordinator_it_says_so_or_falls_back(partners):
    renew(partners, fallback=True)
    caller, job = partners.caller, serving(partners)

    def meanwhile():
        until(lambda: caller.status("/health") == 503)
        (alone,) = caller.score(records(batch(1)))
        assert (alone["partners"], alone["job"], alone["ld1"], alone["part_1"]) == (
            False,
            None,
            None,
            None,
        )
        assert sum(alone[f"p_{label}"] for label in range(3)) == pytest.approx(1)
        assert (
            "our own model" in alone["warning"]
            and alone["reason_1"]
            and caller.status("/ping") == 200
        )

    partners.restart(3, partners.stack, signal.SIGKILL, meanwhile)
    caller.await_health()
    assert renew(partners) == job

    def refused():
        with pytest.raises(ConnectionError, match=r"503.*coordinator"):
            caller.score(records(batch(1)))
        assert caller.status("/ping") == 503

    partners.restart(3, partners.stack, meanwhile=refused)
    caller.await_health()


def test_settings_that_arrive_during_a_renewal_are_taken_up(partners):
    old = serving(partners)

    def meanwhile():
        partners.running[0].send_signal(signal.SIGHUP)
        until(lambda: partners.newest() > old)
        partners.joined(partners.newest(), 0)
        renewals = partners.log(0).read_text().count("Renewing")
        partners.configure_bank(partners.model, reasons=4, asks=3000)
        partners.running[0].send_signal(signal.SIGHUP)
        until(lambda: partners.log(0).read_text().count("Renewing") > renewals)

    partners.restart(2, partners.stack, meanwhile=meanwhile)
    until(lambda: "reason_4" in partners.caller.score(records(batch(1)))[0])


def test_constant_requests_through_renewals_kills_an_outage_and_a_withdrawal(partners):
    """No answer is wrong, and each job's certified count is the number of people that it scored."""
    exact, caller, stop = partners.train(), partners.caller, threading.Event()
    first = renew(partners, exact, asks=300, wait_ms=30_000) + 1
    seen, failures = defaultdict(dict), []

    def ask():
        for row in cycle(records(batch(400))):
            if stop.wait(0.02):
                return
            try:
                (prediction,) = caller.score([row])
                seen[prediction["job"]][row["id"]] = prediction
            except ConnectionError as error:
                failures.append((error, row["id"]))

    def goes_on(jobs=0):
        had, answered = len(seen), sum(map(len, list(seen.values())))
        until(lambda: len(seen) >= had + jobs and sum(map(len, list(seen.values()))) > answered + 5)

    with ThreadPoolExecutor(1) as pool, ExitStack() as stopping:
        stopping.callback(stop.set)
        asking = pool.submit(ask)
        goes_on(jobs=2)
        partners.restart(2, partners.stack, signal.SIGKILL, goes_on)
        goes_on(jobs=1)
        assert not failures
        for seat in (3, 0):
            partners.restart(seat, partners.stack, signal.SIGKILL)
            goes_on()
        caller.await_health()
        renew(partners, exact)
        goes_on()
        partners.ask(1, "withdraw", withdrawn := serving(partners))
        until(lambda: max(seen) > withdrawn)
    asking.result()
    renew(partners)

    everyone = {name: it for job in seen.values() for name, it in job.items()}
    expected = partners.score(exact, batch(400)).set_index("id")
    assert_scores(expected.reset_index(), 400)
    for job, predictions in seen.items():
        live = pd.DataFrame(predictions.values()).set_index("id")
        assert live["ld1"].to_numpy() == pytest.approx(expected["ld1"][live.index].to_numpy())
        certificate = read_json(partners.await_verdict(job))
        if job == withdrawn:
            assert certificate["parties"][1]["found"] is None
            continue
        # `renew` asks about p0, and a kill can lose one reply.
        lost = {name for _, name in failures} | {"p0"}
        assert len(live) <= certificate["parties"][1]["found"] <= len({*live.index, *lost})
        assert certificate["verdict"] == "pass" and job >= first
    assert len(everyone) > 150


def test_no_log_has_an_id_a_value_or_the_token(partners):
    for seat in range(5):
        log = partners.log(seat).read_text()
        assert all(re.match(r"20[\d-]+T[\d:]+Z \S", line) for line in log.splitlines())
        assert partners.token not in log and not re.search(r"\b(p\d+|s\d-\d|much|9999)\b", log)


def test_a_coordinator_with_no_port_ends_a_live_job_at_once(partners):
    _, shop, telco, _, auditor = partners.addresses
    trained = read_json(partners.model / "model.json")["job"]
    terms = Terms(joint=True, scores=trained, asks=5, keep_unmatched=True)
    job = partners.ledger.create(partners.bank, [shop, telco], auditor, None, terms)
    partners.logged(4, "It is a live job, and we have no 'listen'")
    assert (
        partners.refused(job) is Reason.POLICY and partners.ledger.history(job).stage is Phase.JOIN
    )


def test_stopping_for_good_closes_the_job_with_an_exact_bill(partners):
    job, newest = serving(partners), partners.newest()
    partners.running[0].send_signal(signal.SIGUSR1)
    assert partners.running[0].wait(60) == 0
    assert partners.newest() == newest
    certificate = read_json(partners.await_verdict(job))
    assert certificate["verdict"] == "pass" and certificate["parties"][1]["found"] >= 1
