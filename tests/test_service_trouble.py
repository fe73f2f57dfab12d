"""A standing member is not named for another's doing, and exits when it cannot see or write."""

import resource
import shutil
import subprocess
from contextlib import closing
from pathlib import Path

import polars as pl
import pytest

import nodes
from consortium import FEDLDA
from fedlda.agents.unexpected import ending_if_unexpected
from fedlda.crypto import cid, sealing
from fedlda.database import open_database
from fedlda.errors import Reason, ServiceError
from fedlda.jobs.phases import Phase
from fedlda.ledger.accounts import load_account
from fedlda.service import places
from fedlda.service.book import BOOK
from fedlda.service.halting import Stopping
from helpers import until
from partners import batch, stand_by


@pytest.fixture
def chain(stack):
    return stack.enter_context(nodes.chain())


@pytest.fixture
def alone(stack, tmp_path, chain, swarm):
    """Only the coordinator stands by."""
    return stand_by(stack, tmp_path, chain, swarm, [3])


def stop(partners):
    partners.running[3].terminate()
    assert partners.running[3].wait(30) == 0


def refusal_to_start(partners):
    command, env = [*FEDLDA, "serve", partners.config(3)], partners.environment(3)
    ended = subprocess.run(command, env=env, capture_output=True, text=True, timeout=60)
    assert ended.returncode == 2
    return ended.stderr


def test_abandoned_jobs_hold_no_place_and_go_on_when_they_move(stack, tmp_path, chain, swarm):
    own = stand_by(stack, tmp_path, chain, swarm, [1, 2, 3], jobs_at_once=1)
    first = own.begin()
    model = own.train()
    for _ in range(places._WAITING_THREADS + 2):
        last = own.begin()
    own.joined(last, 1, 2, 3)
    for seat in (1, 2, 3):
        own.logged(seat, f"Job {first}: Many jobs only wait")
    assert len(own.score(model, batch(2), timeout=60)) == 2
    own.lead(first)
    assert own.ended(first).phase is Phase.DONE


def test_threads_stay_bounded_however_many_jobs_wait(alone, stack):
    def threads():
        return len(list(Path(f"/proc/{alone.running[3].pid}/task").iterdir()))

    alone.restart(3, stack, meanwhile=lambda: alone.configure(3, jobs_at_once=1))
    idle = threads()
    jobs = [alone.begin() for _ in range(3 * places._WAITING_THREADS)]
    alone.joined(jobs[-1], 3)
    until(lambda: threads() <= idle + places._WAITING_THREADS + 2)


def test_a_service_that_cannot_make_a_deadline_ends_the_job_first(alone):
    """It still searches for the parties' tags when most of Match has gone by."""
    alone.joined(job := alone.begin(timeout=600), 3)
    nowhere = cid.of(cid.DAG_CBOR, b"nobody holds this")
    posts = {Phase.JOIN: (b"", 1), Phase.MASKS: (nowhere, 3), Phase.TAGS: (nowhere, 0)}
    for phase, (name, words) in posts.items():
        for seat in range(3):
            account = load_account(alone.key(seat), alone.password)
            key = sealing.public_key(bytes([seat + 1]) * 32)
            alone.ledger.post(account, alone.ledger.history(job).job, phase, name, (key,) * words)
    nodes.rpc(alone.rpc, "evm_increaseTime", 460)
    nodes.rpc(alone.rpc, "evm_mine")
    assert alone.refused(job) is Reason.OTHER
    assert alone.ended(job).stage is Phase.MATCH and not alone.ended(job).late
    alone.logged(3, "We cannot make the deadline of Match")


@pytest.mark.parametrize("kept", ["the database", "the folders"])
def test_it_refuses_to_start_on_a_chain_that_was_reset(alone, kept):
    before = nodes.rpc(alone.rpc, "evm_snapshot")
    alone.joined(job := alone.begin(), 3)
    stop(alone)
    if kept == "the database":
        shutil.rmtree(alone.served(job, 3))
    else:
        alone.served(BOOK, 3).unlink()
    nodes.rpc(alone.rpc, "evm_revert", before)
    assert "it was reset" in refusal_to_start(alone)
    del alone.ledger
    assert alone.begin() == job
    assert "it was reset" in refusal_to_start(alone)


def test_it_says_so_when_the_chain_is_reset_under_it(alone):
    before = nodes.rpc(alone.rpc, "evm_snapshot")
    alone.joined(job := alone.begin(), 3)
    alone.ask(0, "withdraw", job)
    alone.logged(3, f"Job {job} is Failed")
    nodes.rpc(alone.rpc, "evm_revert", before)
    alone.logged(3, "it was reset")


@pytest.mark.parametrize("size", [50_000, 0])
def test_it_exits_on_a_damaged_database(alone, size):
    alone.served(BOOK, 3).write_bytes(b"?" * size)
    assert alone.running[3].wait(30) == 2
    assert f"{BOOK}, is damaged" in alone.log(3).read_text()
    assert "Watching the chain fails" not in alone.log(3).read_text()


def test_it_exits_when_its_database_cannot_grow(alone):
    resource.prlimit(alone.running[3].pid, resource.RLIMIT_FSIZE, (2000, 2000))
    alone.begin()
    assert alone.running[3].wait(30) == 1
    assert f"{BOOK}, cannot be used" in alone.log(3).read_text()


@pytest.mark.parametrize("write", ["write_csv", "write_parquet", "write_bytes"])
def test_a_full_disk_stops_it_whichever_library_meets_it(write):
    stopping, full = Stopping(), Path("/dev/full")
    assert not stopping.on(ServiceError("Cannot use the IPFS node (No space left on device)."))
    with pytest.raises(Exception, match="No space") as raised:
        full.write_bytes(b"?") if write == "write_bytes" else getattr(pl.DataFrame([1]), write)(
            full
        )
    assert stopping.on(raised.value) and "our own disk" in stopping.failure.message


def test_a_live_jobs_full_database_stops_it_and_ends_no_job(stack, tmp_path):
    schema = "CREATE TABLE requests (signed); PRAGMA max_page_count = 2"
    database = stack.enter_context(closing(open_database(tmp_path / "requests", 1, schema)))
    with pytest.raises(Exception, match="full") as raised, ending_if_unexpected(None, None, None):
        database.execute("INSERT INTO requests VALUES (zeroblob(99999))")
    assert (stopping := Stopping()).on(raised.value) and "our own disk" in stopping.failure.message
