"""Make tables, run fedlda and its peers on them, check that all agree, and print the figures."""

import argparse
import compileall
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

import benchmark_live
import nodes
from consortium import AUDITOR, FEDLDA, ROLES, Consortium
from timing import Contender, Figure, Running, command, once, race

PEERS = nodes.ROOT / "scripts/tools/peers"
SKLEARN, SPU = (nodes.ROOT / f".venv-{name}/bin/python" for name in ("sklearn", "spu"))
COLUMNS = ("--id", "id", "--label", "label")
PROTECTED = ("--epsilon", "4")
CELLS_PER_ROW = 3 * 32  # of the standard tables


def make_tables(folder: Path, rows: int, **shape: object) -> list[Path]:
    options = [f"--{name}={value}" for name, value in {"rows": rows, **shape}.items()]
    subprocess.run([SKLEARN, PEERS / "make_tables.py", folder / "tables", *options], check=True)
    return sorted((folder / "tables").iterdir(), key=lambda path: int(path.stem[5:]))


def ours(folder: Path, files: list[Path], *options: object) -> Contender:
    out, terms = folder / "ours", () if "--exact" in options else PROTECTED
    return command(out, *FEDLDA, "run", *files, *COLUMNS, "--out", out, *terms, *options)


def pooled(folder: Path, files: list[Path], solver: str = "svd") -> Contender:
    out = folder / solver
    return command(out, SKLEARN, PEERS / "sklearn_lda.py", *files, "--out", out, "--solver", solver)


def spu(folder: Path, files: list[Path]) -> Contender:
    return command(folder / "spu", SPU, PEERS / "spu_lda.py", *files, "--out", folder / "spu")


def show(title: str, figures: Mapping[str, Figure], against: str) -> None:
    print(f"\n| {title} | seconds | peak GB | time ÷ {against} |\n|---|--:|--:|--:|")
    for name, figure in figures.items():
        ratio = figure.seconds / figures[against].seconds
        print(
            f"| {name} | {figure.seconds:.2f} | {figure.gigabytes:.2f} | {ratio:.2f} |", flush=True
        )


def rehearsal(folder: Path, rows: int, repeats: int) -> None:
    files = make_tables(folder, rows)
    contenders = {
        "fedlda, exact": ours(folder, files, "--exact"),
        "fedlda": ours(folder, files),
        "SPU": spu(folder, files),
        "scikit-learn": pooled(folder, files),
        "scikit-learn, eigen": pooled(folder, files, "eigen"),
    }
    show(f"{rows:,} rows", race(contenders, repeats), "fedlda")


def scale(folder: Path, rows: int, repeats: int) -> None:
    """The peers do not fit in this much memory, so the yardstick is our own smaller job."""
    figures: dict[str, Figure] = {}
    for size in (rows, 10 * rows):
        at = folder / str(size)
        figures |= race({f"{size:,} rows": ours(at, make_tables(at, size))}, repeats)
    show("fedlda", figures, f"{rows:,} rows")


def _empty(stores: Sequence[str]) -> None:
    for store in stores:
        for root in nodes.ipfs(store, "pin/ls", type="recursive").json().get("Keys") or ():
            nodes.ipfs(store, "pin/rm", root)
        nodes.ipfs(store, "repo/gc")
    os.sync()


@contextmanager
def one_off(
    members: Consortium, files: list[Path], stores: Sequence[str], trained: str | None = None
) -> Iterator[Running]:
    """Five agents. The clock stops when the data parties have their results."""
    members.ipfs = stores
    _empty(stores)
    job = members.create(*(("--score", trained) if trained else ()))
    with members.agents(job, files, "id", "label", trained) as running:
        yield Running(running, members.out(job, 0).with_suffix(".log"), len(files))


def standing(stack: ExitStack, members: Consortium, files: list[Path]) -> Contender:
    """The initiator's command, with everyone else already serving."""
    for seat in range(1, len(ROLES)):
        if seat < len(files):
            table = {"file": files[seat], "id": "id"}
            members.configure(seat, table=table, allow={"training_jobs_per_month": 1000})
        else:
            members.configure(seat)
    services = stack.enter_context(members.standing(range(1, len(ROLES))))

    @contextmanager
    def start() -> Iterator[Running]:
        _empty(members.ipfs)
        job = members.create()
        out, arguments = members.out(job, 0), members.arguments(job, 0, files, "id", "label")
        out.parent.mkdir()
        with command(out, *FEDLDA, *arguments, env=members.environment(0))() as running:
            yield replace(running, standing=services)
        members.await_verdict(job, seconds=600)  # or the audit would slow the next contender

    return start


def received(folder: Path, url: str, files: list[Path]) -> list[int]:
    """The bytes that come to each member's node, where each has its own."""
    folder.mkdir()
    with nodes.swarm(folder, len(ROLES)) as stores:
        members = Consortium(folder, url, stores, random_passwords=True).set_up()
        once(partial(one_off, members, files, stores))
        return [nodes.ipfs(store, "stats/bw").json()["TotalIn"] for store in stores]


def headline(folder: Path, rows: int, repeats: int) -> None:
    files = make_tables(folder, rows)
    (folder / "curves").mkdir()
    with nodes.chain() as url:
        with nodes.swarm(folder, 3) as stores, ExitStack() as stack:
            agents = Consortium(folder / "agents", url, stores).set_up()
            services = Consortium(folder / "services", url, stores).set_up()
            contenders: dict[str, Contender] = {
                "one-off agents": partial(one_off, agents, files, stores),
                "standing partners": standing(stack, services, files),
                "run": ours(folder, files),
                "run --curves": ours(folder / "curves", files, "--curves"),
                "SPU": spu(folder, files),
                "scikit-learn": pooled(folder, files),
            }
            figures = race(contenders, repeats)
        traffic = received(folder / "apart", url, files)
    show(f"{rows:,} rows, with Anvil and three Kubo nodes", figures, "SPU")
    took = {name: figure.seconds for name, figure in figures.items()}
    stored = sum(block.stat().st_size for block in (folder / "ours/store").iterdir())
    ratios = {
        "bytes stored for each cell": stored / (rows * CELLS_PER_ROW),
        "MB between organisations, without the auditor": sum(traffic[:AUDITOR]) / 1e6,
        "MB more to the auditor": traffic[AUDITOR] / 1e6,
        "SPU ÷ one-off agents": took["SPU"] / took["one-off agents"],
        "SPU without its imports ÷ standing partners": (
            figures["SPU"].working / took["standing partners"]
        ),
        "SPU ÷ run": took["SPU"] / took["run"],
        "scikit-learn ÷ run": took["scikit-learn"] / took["run"],
        "run --curves ÷ run": took["run --curves"] / took["run"],
    }
    print("\n| measure | value |\n|---|--:|")
    print(*(f"| {name} | {value:.2f} |" for name, value in ratios.items()), sep="\n")


def processes(folder: Path, rows: int, repeats: int) -> None:
    files = make_tables(folder, rows)
    with nodes.chain() as url, nodes.swarm(folder, 3) as stores:
        chosen = Consortium(folder / "chosen", url, stores).set_up()
        random = Consortium(folder / "random", url, stores, random_passwords=True).set_up()
        first = "1"  # a contract's first job, which the first contender trains
        contenders: dict[str, Contender] = {
            "three Kubo nodes": partial(one_off, chosen, files, stores),
            "the same, with random passwords": partial(one_off, random, files, stores),
            "one Kubo node": partial(one_off, chosen, files, stores[:1]),
            "scoring, three Kubo nodes": partial(one_off, chosen, files, stores, first),
        }
        show(f"{rows:,} rows on Anvil", race(contenders, repeats), "three Kubo nodes")
        certificate = chosen.out(first, AUDITOR) / "certificate.json"
        trust = ["--rpc", url, "--contract", chosen.contract]
        checks = {
            "verify": command(folder / "out", *FEDLDA, "verify", certificate, *trust),
            "--help": command(folder / "out", *FEDLDA, "--help"),
        }
        show("afterwards", race(checks, repeats), "--help")


def cluster(folder: Path, rows: int, repeats: int) -> None:
    from distributed import LocalCluster

    files = make_tables(folder, 5 * rows)
    loopback = {
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "worker_dashboard_address": "127.0.0.1:0",
    }
    with LocalCluster(
        n_workers=2, threads_per_worker=1, memory_limit="3GB", silence_logs=50, **loopback
    ) as local:
        contenders = {
            "threads": ours(folder, files),
            "two workers of 3 GB": ours(folder, files, "--scheduler", local.scheduler_address),
        }
        show(
            f"{5 * rows:,} rows; memory of the agents' process",
            race(contenders, repeats),
            "threads",
        )


def _resaved(
    files: list[Path], suffix: str, change: Callable[[pl.DataFrame], pl.DataFrame]
) -> list[Path]:
    for file in files:
        frame, path = change(pl.read_parquet(file)), file.with_suffix(suffix)
        frame.write_csv(path) if suffix == ".csv" else frame.to_pandas().to_excel(path, index=False)
    return [file.with_suffix(suffix) for file in files]


def _with_text(frame: pl.DataFrame) -> pl.DataFrame:
    """Four of each party's columns become categories, and two become dates."""
    names = frame.columns[-6:]
    level = {name: pl.col(name).rank() / len(frame) for name in names}
    days = {name: (level[name] * 3000).cast(pl.Int32).cast(pl.Date) for name in names[4:]}
    return frame.with_columns(
        *(
            pl.format("kind {}", (level[n] * 5.99).cast(pl.Int8)).alias(f"{n}_text")
            for n in names[:4]
        ),
        *(day.dt.strftime("%d/%m/%Y").alias(f"{name}_date") for name, day in days.items()),
    ).drop(names)


def shapes(folder: Path, rows: int, repeats: int) -> None:
    cases: dict[str, Callable[[Path], list[Path]]] = {
        "500 rows": partial(make_tables, rows=500),
        f"CSV, {rows:,} rows": partial(make_tables, rows=rows, format="csv"),
        "CSV with text and dates, 300k rows": lambda at: _resaved(
            make_tables(at, 300_000), ".csv", _with_text
        ),
        "Excel, 20k rows": lambda at: _resaved(make_tables(at, 20_000), ".xlsx", lambda same: same),
        f"2 parties, {rows:,} rows": partial(make_tables, rows=rows, parties=2),
        "16 parties of 8 columns, 300k rows": partial(
            make_tables, rows=300_000, parties=16, columns=8
        ),
        "1,000 columns, 100k rows": partial(make_tables, rows=100_000, parties=4, columns=250),
        "4,000 columns, 20k rows": partial(make_tables, rows=20_000, parties=4, columns=1000),
        f"50 classes, {rows:,} rows": partial(make_tables, rows=rows, classes=50),
    }
    print(
        "\n| shape | fedlda, s | peak GB | scikit-learn, s | peak GB | its time ÷ ours |\n|---|"
        + "--:|" * 5
    )
    for name, make in cases.items():
        with TemporaryDirectory(dir=folder) as scratch:
            files = make(at := Path(scratch))
            us, peer = race({"us": ours(at, files), "peer": pooled(at, files)}, repeats).values()
        cells = (us.seconds, us.gigabytes, peer.seconds, peer.gigabytes, peer.seconds / us.seconds)
        print(f"| {name} | " + " | ".join(f"{cell:.2f}" for cell in cells) + " |", flush=True)


def commands(folder: Path, rows: int, repeats: int) -> None:
    from fedlda.maths.lda import Moments
    from fedlda.maths.shapley import contributions

    files, kept, out = make_tables(folder, rows), folder / "kept", folder / "out"
    once(command(kept, *FEDLDA, "run", *files, *COLUMNS, *PROTECTED, "--out", kept))
    api = "import sys, fedlda, pandas; frames = map(pandas.read_parquet, sys.argv[1:]); "
    api += "fedlda.run(*frames, id='id', label='label', epsilon=4)"
    contenders = {
        "run": ours(folder, files),
        "run --joint": ours(folder, files, "--joint"),
        "run --keep-unmatched": ours(folder, files, "--keep-unmatched"),
        "run --holdout 0.2": ours(folder, files, "--holdout", 0.2),
        "fedlda.run on pandas frames": command(out, sys.executable, "-c", api, *files),
        "audit": command(out, *FEDLDA, "audit", kept),
        "transform": command(
            out, *FEDLDA, "transform", kept, *files, "--out", out / "scores.parquet"
        ),
        "check, one file": command(out, *FEDLDA, "check", files[0], *COLUMNS),
        "--help": command(out, *FEDLDA, "--help"),
        "scikit-learn": pooled(folder, files),
    }
    show(f"{rows:,} rows", race(contenders, repeats), "scikit-learn")

    labels = np.arange(3000) % 3
    values = np.random.default_rng(0).normal(size=(3000, 128)) + 0.2 * labels[:, None]
    moments = Moments.from_sums(
        values.T @ values, np.eye(3)[labels].T @ values, np.bincount(labels)
    )
    began = time.perf_counter()
    contributions(moments, [8] * 16)
    print(f"\nShapley values of 16 parties of 8 columns: {time.perf_counter() - began:.2f} s.")


def live(folder: Path, rows: int, repeats: int) -> None:
    benchmark_live.live(folder, make_tables(folder, rows), repeats)


SUITES: dict[str, Callable[[Path, int, int], None]] = {
    "headline": headline,
    "live": live,
    "rehearsal": rehearsal,
    "scale": scale,
    "processes": processes,
    "shapes": shapes,
    "commands": commands,
    "cluster": cluster,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "suites", nargs="*", help=f"of {', '.join(SUITES)}, or all; default: headline"
    )
    parser.add_argument("--rows", type=int, default=1_000_000, help="of the standard job")
    parser.add_argument("--repeats", type=int, default=3)
    given = parser.parse_args()
    chosen = list(SUITES) if given.suites == ["all"] else given.suites or ["headline"]
    if unknown := set(chosen) - set(SUITES):
        parser.error(f"no suite {unknown.pop()}")
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):  # they would slow everyone's BLAS
        os.environ.pop(name, None)
    compileall.compile_dir(nodes.ROOT / "offchain", quiet=1)  # as pip does for the peers
    for name in chosen:
        with TemporaryDirectory(prefix="fedlda-benchmark-") as scratch:
            SUITES[name](Path(scratch), given.rows, given.repeats)


if __name__ == "__main__":
    main()
