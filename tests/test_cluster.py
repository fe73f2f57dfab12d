"""A real Dask scheduler with two worker processes, on loopback."""

import os
import signal
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster, WorkerPlugin

from bench import SHOP, acting
from fedlda import InputError, ServiceError
from fedlda.agents import passes
from fedlda.compute import open_executor
from fedlda.tables.options import Options
from fedlda.tables.sources import pieces_of
from helpers import (
    assert_same_up_to_sign,
    cli,
    in_people_order,
    people,
    pooled,
    run_cli,
    split,
    until,
    write_csvs,
)

ROWS = 30_000
LOOPBACK = {
    "threads_per_worker": 1,
    "host": "127.0.0.1",
    "protocol": "tcp",
    "dashboard_address": None,
    "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"},
    "worker_dashboard_address": "127.0.0.1:0",
}


@pytest.fixture(scope="module")
def cluster():
    with LocalCluster(n_workers=2, **LOOPBACK) as local:
        yield local


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    root = tmp_path_factory.mktemp("folders")
    frames = split(*people(ROWS))
    frames[1]["kind"] = np.where(frames[1]["x4"] > 0, "up", "down")
    frames[2].loc[::50, "x9"] = np.nan
    for seat, frame in enumerate(frames):
        (root / f"party{seat}").mkdir()
        for start in range(0, len(frame), 7000):
            frame[start : start + 7001].to_parquet(root / f"party{seat}/{start:06}.parquet")
    inputs = sorted(root.iterdir())
    run_cli(inputs, root / "plain", "--joint")
    return inputs, pd.read_parquet(root / "plain/reduced.parquet")


def assert_same(out, expected):
    reduced = pd.read_parquet(out / "reduced.parquet")
    assert reduced["id"].equals(expected["id"])
    assert np.allclose(in_people_order(reduced, ROWS), in_people_order(expected, ROWS), atol=1e-6)
    cli("audit", out)


def test_the_result_is_the_same(cluster, folders, tmp_path):
    run_cli(folders[0], tmp_path, "--joint", "--scheduler", cluster.scheduler_address)
    assert_same(tmp_path, folders[1])


def test_a_worker_is_killed_while_it_seals_rows(cluster, folders, tmp_path):
    marker = tmp_path / "killed"

    class Doom(WorkerPlugin):
        def setup(self, worker):
            from fedlda.store.writing import SectionWriter

            honest = SectionWriter.write

            def write(writer, segment, data):
                blocks = honest(writer, segment, data)
                if writer.key.context.endswith(b"rows") and segment == 4 and not marker.exists():
                    marker.touch()
                    os.kill(os.getpid(), signal.SIGKILL)
                return blocks

            SectionWriter.write = write

    with Client(cluster, set_as_default=False) as client:
        client.register_plugin(Doom())
    run_cli(folders[0], tmp_path / "out", "--joint", "--scheduler", cluster.scheduler_address)
    assert marker.exists()
    assert_same(tmp_path / "out", folders[1])
    # Had the repeated task sealed other bytes, its first blocks would lie in the store as extras.
    counts = [
        len(list((o / "store").glob("baf*")))
        for o in (tmp_path / "out", folders[0][0].parent / "plain")
    ]
    assert counts[0] == counts[1]


def test_one_member_on_a_cluster_and_the_rest_without(cluster, bench, stack):
    job = bench()
    remote, local = stack.enter_context(open_executor(cluster.scheduler_address)), job.executor
    used = set()

    class OwnChoice:
        def __getattr__(self, name):
            used.add(acting.seat == SHOP)
            return getattr(remote if acting.seat == SHOP else local, name)

    job.executor = OwnChoice()
    job.play()
    assert used == {True, False}
    assert_same_up_to_sign(job.whole(400), pooled(*people()))


def test_a_task_that_runs_twice_seals_the_same_bytes(bench, monkeypatch):
    honest, repeats = passes.mask_span, []

    def twice(*arguments):
        (blocks, _), again = honest(*arguments), honest(*arguments)
        repeats.append(blocks == again[0])
        return again

    monkeypatch.setattr(passes, "mask_span", twice)
    bench().play()
    assert repeats == [True] * 3


def test_a_file_that_changes_between_two_reads_is_refused(tmp_path, tables):
    (path,) = write_csvs(tmp_path, tables[:1])
    (piece,) = pieces_of(path)
    path.write_text("id,x\n1,2\n")
    with pytest.raises(InputError, match="changed"):
        piece.read(Options(("id",)))


def test_without_the_extra(tmp_path, tables):
    absent = ["dask", "distributed", "pandas", "pyarrow"]
    hidden = f"import sys; sys.modules.update(dict.fromkeys({absent}))"
    command = [sys.executable, "-c", f"{hidden}; from fedlda.cli import main; main()", "run"]
    command += [*write_csvs(tmp_path, tables), "--id", "id", "--label", "y", "--out"]
    subprocess.run([*command, tmp_path / "a"], check=True, capture_output=True)
    ended = subprocess.run(
        [*command, tmp_path / "b", "--scheduler", "x"], capture_output=True, text=True
    )
    assert ended.returncode == 2 and "[dask]" in ended.stderr


@pytest.mark.nodes
def test_a_cluster_that_loses_every_worker_is_given_up(monkeypatch, stack):
    local = stack.enter_context(LocalCluster(n_workers=1, processes=False, **LOOPBACK))
    executor = stack.enter_context(open_executor(local.scheduler_address))
    assert list(executor.map(abs, [-1])) == [1]
    monkeypatch.setattr("fedlda.compute.cluster.WORKER_SECONDS", 0.5)
    assert list(executor.map(time.sleep, [2.5])) == [None]  # a slow task is no loss
    local.scale(0)
    until(lambda: not local.scheduler.workers)
    with pytest.raises(ServiceError, match="no worker"):
        list(executor.map(abs, [-1]))
