"""Make tables, run fedlda and its peers on them, check that all agree, and print the figures."""

import argparse
import compileall
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

import nodes
from consortium import AUDITOR, FEDLDA, Consortium
from timing import Contender, Figure, Running, command, once, race

PEERS = nodes.ROOT / "scripts/peers"
SKLEARN, SPU = (nodes.ROOT / f".venv-{name}/bin/python" for name in ("sklearn", "spu"))
COLUMNS = ("--id", "id", "--label", "label")
PROTECTED = ("--epsilon", "4")
MILLION = 1_000_000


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


def headline(rows: int, folder: Path, repeats: int) -> None:
    files = make_tables(folder, rows)
    contenders = {
        "fedlda, exact": ours(folder, files, "--exact"),
        "fedlda": ours(folder, files),
        "SPU": spu(folder, files),
        "scikit-learn": pooled(folder, files),
        "scikit-learn, eigen": pooled(folder, files, "eigen"),
    }
    show(f"{rows:,} rows", race(contenders, repeats), "fedlda")
    given = sum(file.stat().st_size for file in files)
    stored = sum(block.stat().st_size for block in (folder / "ours/store").iterdir())
    print(f"\nStored: {stored / 1e6:,.0f} MB, from tables of {given / 1e6:,.0f} MB.")


def scale(folder: Path, repeats: int) -> None:
    """The peers do not fit in this much memory, so the yardstick is our own smaller job."""
    sizes = {"1M": MILLION, "10M": 10 * MILLION}
    figures: dict[str, Figure] = {}
    for name, rows in sizes.items():
        figures |= race({name: ours(folder / name, make_tables(folder / name, rows))}, repeats)
    show("fedlda", figures, "1M")


def processes(folder: Path, repeats: int) -> None:
    """The clock stops when the data parties have their results. The verdict may follow."""
    files = make_tables(folder, MILLION)
    with nodes.chain() as url, nodes.swarm(folder, 3) as stores:
        chosen = Consortium(folder / "chosen", url, stores).set_up()
        random = Consortium(folder / "random", url, stores, random_passwords=True).set_up()
        jobs: list[str] = []

        @contextmanager
        def agents(
            members: Consortium, nodes_used: int, scoring: bool = False
        ) -> Iterator[Running]:
            members.ipfs = stores[:nodes_used]
            for store in stores:
                for root in nodes.ipfs(store, "pin/ls", type="recursive").json().get("Keys") or ():
                    nodes.ipfs(store, "pin/rm", root)
                nodes.ipfs(store, "repo/gc")
            os.sync()
            trained = jobs[0] if scoring else None
            jobs.append(job := members.create(*(("--score", trained) if trained else ())))
            with members.agents(job, files, "id", "label", trained) as running:
                yield Running(running, members.out(job, 0).with_suffix(".log"), len(files))

        contenders: dict[str, Contender] = {
            "three Kubo nodes, chosen passwords": partial(agents, chosen, 3),
            "three Kubo nodes, random passwords": partial(agents, random, 3),
            "one Kubo node, chosen passwords": partial(agents, chosen, 1),
            "scoring, three Kubo nodes, chosen passwords": partial(agents, chosen, 3, scoring=True),
            "SPU": spu(folder, files),
            "scikit-learn": pooled(folder, files),
        }
        show("1,000,000 rows on Anvil", race(contenders, repeats), "SPU")
        certificate = chosen.out(jobs[0], AUDITOR) / "certificate.json"
        trust = ["--rpc", url, "--contract", chosen.contract]
        checks = {
            "verify": command(folder / "out", *FEDLDA, "verify", certificate, *trust),
            "--help": command(folder / "out", *FEDLDA, "--help"),
        }
        show("afterwards", race(checks, repeats), "--help")


def cluster(folder: Path, repeats: int) -> None:
    from distributed import LocalCluster

    files = make_tables(folder, 5 * MILLION)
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
        show("5,000,000 rows; memory of the agents' process", race(contenders, repeats), "threads")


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


def shapes(folder: Path, repeats: int) -> None:
    cases: dict[str, Callable[[Path], list[Path]]] = {
        "500 rows": partial(make_tables, rows=500),
        "CSV, 1M rows": partial(make_tables, rows=MILLION, format="csv"),
        "CSV with text and dates, 300k rows": lambda at: _resaved(
            make_tables(at, 300_000), ".csv", _with_text
        ),
        "Excel, 20k rows": lambda at: _resaved(make_tables(at, 20_000), ".xlsx", lambda same: same),
        "2 parties, 1M rows": partial(make_tables, rows=MILLION, parties=2),
        "16 parties of 8 columns, 300k rows": partial(
            make_tables, rows=300_000, parties=16, columns=8
        ),
        "1,000 columns, 100k rows": partial(make_tables, rows=100_000, parties=4, columns=250),
        "4,000 columns, 20k rows": partial(make_tables, rows=20_000, parties=4, columns=1000),
        "50 classes, 1M rows": partial(make_tables, rows=MILLION, classes=50),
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


def commands(folder: Path, repeats: int) -> None:
    from fedlda.maths.lda import Moments
    from fedlda.maths.shapley import contributions

    files, kept, out = make_tables(folder, MILLION), folder / "kept", folder / "out"
    once(command(kept, *FEDLDA, "run", *files, *COLUMNS, *PROTECTED, "--out", kept))
    api = "import sys, fedlda, pandas; frames = map(pandas.read_parquet, sys.argv[1:]); "
    api += "fedlda.run(*frames, id='id', label='label', epsilon=4)"
    contenders = {
        "run": ours(folder, files),
        "run --joint": ours(folder, files, "--joint"),
        "run --keep-unmatched": ours(folder, files, "--keep-unmatched"),
        "run --holdout 0.2": ours(folder, files, "--holdout", 0.2),
        "run --curves": ours(folder, files, "--curves"),
        "fedlda.run on pandas frames": command(out, sys.executable, "-c", api, *files),
        "audit": command(out, *FEDLDA, "audit", kept),
        "transform": command(
            out, *FEDLDA, "transform", kept, *files, "--out", out / "scores.parquet"
        ),
        "check, one file": command(out, *FEDLDA, "check", files[0], *COLUMNS),
        "--help": command(out, *FEDLDA, "--help"),
        "scikit-learn": pooled(folder, files),
    }
    show("1,000,000 rows", race(contenders, repeats), "scikit-learn")

    labels = np.arange(3000) % 3
    values = np.random.default_rng(0).normal(size=(3000, 128)) + 0.2 * labels[:, None]
    moments = Moments.from_sums(
        values.T @ values, np.eye(3)[labels].T @ values, np.bincount(labels)
    )
    began = time.perf_counter()
    contributions(moments, [8] * 16)
    print(f"\nShapley values of 16 parties of 8 columns: {time.perf_counter() - began:.2f} s.")


SUITES: dict[str, Callable[[Path, int], None]] = {
    "100k": partial(headline, 100_000),
    "1m": partial(headline, MILLION),
    "10m": scale,
    "processes": processes,
    "shapes": shapes,
    "commands": commands,
    "cluster": cluster,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "suites", nargs="*", help=f"of {', '.join(SUITES)}, or all; default: 100k 1m"
    )
    parser.add_argument("--repeats", type=int, default=3)
    given = parser.parse_args()
    chosen = list(SUITES) if given.suites == ["all"] else given.suites or ["100k", "1m"]
    if unknown := set(chosen) - set(SUITES):
        parser.error(f"no suite {unknown.pop()}")
    for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):  # they would slow everyone's BLAS
        os.environ.pop(name, None)
    compileall.compile_dir(nodes.ROOT / "offchain", quiet=1)  # as pip does for the peers
    for name in chosen:
        with TemporaryDirectory(prefix="fedlda-benchmark-") as scratch:
            SUITES[name](Path(scratch), given.repeats)


if __name__ == "__main__":
    main()
