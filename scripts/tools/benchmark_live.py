"""The benchmark's live suite: the bank's service beside MLflow's, and batches by `fedlda score`."""

import os
import signal
import subprocess
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
import polars as pl
import psutil

import load
import nodes
from caller import Caller
from consortium import AUDITOR, COORDINATOR, Consortium
from fedlda.limits import MAX_LIVE_ASKS, MAX_REQUEST_ROWS
from load import Load

MLFLOW = nodes.ROOT / ".venv-mlflow/bin/python"
BLOCK_SECONDS = 2
OURS, PEER = "fedlda", "MLflow"
# In each round: how many applicants, from how many callers, and how many in a request.
ALONE, CROWD, BULK = (400, 1, 1), (2000, 16, 1), (3 * MAX_REQUEST_ROWS, 1, MAX_REQUEST_ROWS)
_FITTED_ROWS = 100_000  # the peer's time to answer does not depend on them
_MOST_GAP = 0.1  # between our probabilities and the peer's, on average: ours have noise and bands

Loads = Mapping[tuple[str, tuple[int, int, int]], Sequence[Load]]


@contextmanager
def mlflow(folder: Path, pooled: pl.DataFrame) -> Iterator[Caller]:
    table, port = folder / "pooled.parquet", nodes.free_port()
    pooled.write_parquet(table)
    peer = nodes.ROOT / "scripts/tools/peers/mlflow_lda.py"
    command = [str(MLFLOW), str(peer), str(table), "--out=mlflow", f"--port={port}"]
    with (
        (folder / "mlflow.log").open("w") as log,
        subprocess.Popen(command, cwd=folder, stdout=log, stderr=log, process_group=0) as process,
    ):
        try:
            yield Caller(port)
        finally:
            os.killpg(process.pid, signal.SIGKILL)  # its server is a child


def take_turns(servers: Mapping[str, tuple[Caller, pl.DataFrame]], repeats: int) -> Loads:
    """Both get the same people, and nobody twice. A small table gets shorter rounds."""
    loads, done = defaultdict(list), 0
    wanted = repeats * sum(count for count, _, _ in (ALONE, CROWD, BULK))
    for kind in (ALONE, CROWD, BULK) * repeats:
        count, callers, each = kind
        count = min(count, count * len(servers[OURS][1]) // wanted)
        for name, (server, rows) in servers.items():
            loads[name, kind].append(load.send(server, rows.slice(done, count), callers, each))
        done += count
    return loads


def batch(members: Consortium, model: Path, rows: pl.DataFrame) -> tuple[float, pl.DataFrame]:
    out = members.folder / f"batch{len(rows)}"
    rows.write_parquet(file := out.with_suffix(".parquet"))
    began = time.perf_counter()
    members.ask(0, "score", model, file, "--out", out)
    seconds, scores = time.perf_counter() - began, pl.read_parquet(out / "reduced.parquet")
    members.await_verdict(scores["job"][0], seconds=600)  # or the audit would slow what follows
    return seconds, scores


def check(loads: Loads, scores: pl.DataFrame) -> None:
    """Each live answer is the batch's, and they are near scikit-learn's on the pooled table."""
    ours, peers = (
        [
            it
            for (name, _), its in loads.items()
            if name == who
            for one in its
            for it in one.predictions
        ]
        for who in (OURS, PEER)
    )
    live = pl.DataFrame(ours, infer_schema_length=None)
    expected = live.select("id").join(scores, on="id", how="left", maintain_order="left")
    figures = "^(ld|p_|part_).*$"
    if live["id"].n_unique() < len(live) or live["error"].count():
        raise SystemExit("An applicant came twice, or got no score.")
    if not np.allclose(live.select(figures), expected.select(figures), rtol=0, atol=1e-5):
        raise SystemExit("The live scores are not the batch's.")
    gap = np.abs(live.select("^p_.*$").to_numpy() - np.array(peers)).mean()
    if not gap < _MOST_GAP:
        raise SystemExit(f"Our probabilities are {gap:.3f} from the peer's, on average.")
    print(f"\nAll {len(live):,} answers are the batch's, and {gap:.3f} from MLflow's on average.")


def show(loads: Loads) -> None:
    def figures(name: str) -> dict[str, float]:
        alone, bulk = ([1e3 * s for it in loads[name, k] for s in it.waits] for k in (ALONE, BULK))
        crowds = loads[name, CROWD]
        return {
            "one applicant, median ms": float(np.median(alone)),
            "one applicant, 99th percentile ms": float(np.percentile(alone, 99)),
            "applicants a second, 16 callers": float(
                np.median([len(it.waits) / it.seconds for it in crowds])
            ),
            "% of a core that those callers used": max(
                100 * it.own_seconds / it.seconds for it in crowds
            ),
            f"{len(loads[name, BULK][0].predictions) // len(loads[name, BULK][0].waits):,} "
            "applicants in a request, median ms": float(np.median(bulk)),
        }

    print(f"\n| live | {OURS} | {PEER} | ours ÷ theirs |\n|---|--:|--:|--:|")
    for (measure, ours), theirs in zip(figures(OURS).items(), figures(PEER).values(), strict=True):
        print(f"| {measure} | {ours:,.1f} | {theirs:,.1f} | {ours / theirs:.2f} |", flush=True)


def _private_bytes(process: subprocess.Popen[str]) -> int:
    """Resident, and backed by no file."""
    memory = psutil.Process(process.pid).memory_info()
    return int(memory.rss - memory.shared)


def _pooled(files: list[Path]) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The bank's rows for the people whom all hold, and everyone's columns for the first few."""
    own = pl.scan_parquet(files[0])
    for file in files[1:]:
        own = own.join(pl.scan_parquet(file), on="id", how="semi", maintain_order="left")
    pooled = (shared := own.collect()).head(_FITTED_ROWS)
    for file in files[1:]:
        pooled = pooled.join(pl.read_parquet(file), on="id", maintain_order="left")
    return shared.drop("label"), pooled


def live(folder: Path, files: list[Path], repeats: int) -> None:
    applicants, pooled = _pooled(files)
    listed = sum(len(pl.read_parquet(file, columns=["id"])) for file in files[1:])
    with ExitStack() as stack:
        peer = stack.enter_context(mlflow(folder, pooled))
        url, stores = (
            stack.enter_context(nodes.chain()),
            stack.enter_context(nodes.swarm(folder, 3)),
        )
        members = Consortium(folder, url, stores, random_passwords=True).set_up()
        allow = {"joint": True, "components_per_year": 100}
        allow["scored_rows_per_day"] = 2 * (MAX_LIVE_ASKS + len(applicants))
        for seat in range(1, COORDINATOR):
            members.configure(seat, table={"file": files[seat], "id": "id"}, allow=allow)
        members.configure(COORDINATOR)
        members.configure(AUDITOR)
        stack.enter_context(members.standing([*range(1, COORDINATOR), AUDITOR]))
        with members.standing([COORDINATOR]):
            model = members.lead_training(files)
        nodes.rpc(url, "evm_setIntervalMining", BLOCK_SECONDS)

        # A new process, so that what training left in its heap does not hide the listings.
        (coordinator,) = stack.enter_context(members.standing([COORDINATOR]))
        idle, bank = _private_bytes(coordinator), members.configure_bank(model, asks=MAX_LIVE_ASKS)
        with members.standing([0]):
            bank.await_health(seconds=600)
            peer.await_health(seconds=600)
            grown = _private_bytes(coordinator) - idle
            servers = {OURS: (bank, applicants), PEER: (peer, pooled.drop("id", "label"))}
            show(loads := take_turns(servers, repeats))
        one, _ = batch(members, model, applicants.head(1))
        everyone, scores = batch(members, model, applicants)
    print(f"\n| {listed:,} listed, {BLOCK_SECONDS}-second blocks | value |\n|---|--:|")
    print(f"| the coordinator's private bytes for each listed person | {grown / listed:.1f} |")
    print(f"| `fedlda score`, one applicant, s | {one:.1f} |")
    print(f"| `fedlda score`, {len(applicants):,} applicants, s | {everyone:.1f} |")
    check(loads, scores)
