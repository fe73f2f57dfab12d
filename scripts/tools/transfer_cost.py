"""The processor time that a payload costs to write to Kubo, to cross to a peer, and to read."""

import argparse
import os
import statistics
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

import nodes
from fedlda.cli.tuning import tune_process
from fedlda.crypto import cid
from fedlda.store import blocks, writing
from fedlda.store.kubo import KuboStore
from fedlda.wire import manifest

MEGABYTES = 200
REPEATS = 3
PATIENCE = blocks.Patience(60, 600)


def measure(pair: list[nodes.Kubo]) -> dict[str, list[float]]:
    """Seconds for each gigabyte, in this process and in both nodes together."""
    sender, reader = (KuboStore(node.url) for node in pair)
    daemons = [psutil.Process(node.process.pid) for node in pair]
    costs = defaultdict[str, list[float]](list)

    def spent() -> float:
        return time.process_time() + float(sum(sum(one.cpu_times()[:2]) for one in daemons))

    @contextmanager
    def step(name: str) -> Iterator[None]:
        before = spent()
        yield
        costs[name].append((spent() - before) * 1000 / MEGABYTES)

    for _ in range(REPEATS):
        payload = [os.urandom(10**6) for _ in range(MEGABYTES)]
        with step("write and pin"):
            names = [blocks.put(sender, cid.RAW, block) for block in payload]
            root = writing.release(sender, manifest.encode([*map(manifest.Link, names)]), PATIENCE)
        with step("cross to a peer"):
            reader.pin(root, PATIENCE)
        with step("read and check"):
            for name in names:
                blocks.fetch(reader, name, manifest.BLOCK_BYTES, PATIENCE)
        for store, node in zip((sender, reader), pair, strict=True):
            store.unpin(root)
            nodes.ipfs(node.url, "repo/gc")
    return costs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--swarm-key", action="store_true")
    keyed = parser.parse_args().swarm_key
    tune_process()  # as every agent does
    with (
        TemporaryDirectory(prefix="fedlda-") as folder,
        nodes.kubos(Path(folder), 2, keyed) as pair,
    ):
        for name, costs in measure(pair).items():
            print(f"{name}: {statistics.median(costs):.1f} s for each GB")


if __name__ == "__main__":
    main()
