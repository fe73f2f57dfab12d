"""Time one applicant against large partners: one-off commands, `fedlda score`, `fedlda.score`."""

import argparse
import signal
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl
import psutil

import fedlda
import nodes
from consortium import AUDITOR, FEDLDA, Consortium

ID, LABEL = "id", "label"


class Race:
    def __init__(self, members: Consortium, files: list[Path]) -> None:
        self.members, self.files, self.audited = members, files, members.audited
        self.seats = range(AUDITOR + members.audited)
        ids = [pl.scan_parquet(file).select(ID) for file in files]
        shared = ids[0].join(ids[1], on=ID).join(ids[2], on=ID).head(1)
        self.applicant = pl.scan_parquet(files[0]).join(shared, on=ID).drop(LABEL).collect()
        self.file = members.folder / "applicant.parquet"
        self.applicant.write_parquet(self.file)
        self.trained = ""

    @property
    def model(self) -> Path:
        return self.members.out(self.trained, 0)

    def train(self) -> None:
        members = self.members
        self.trained = members.create()
        self._wait([self._start(0, *members.arguments(self.trained, 0, self.files, ID, LABEL))])

    def _start(self, seat: int, *arguments: object) -> subprocess.Popen[str]:
        command, env = [*FEDLDA, *map(str, arguments)], self.members.environment(seat)
        return subprocess.Popen(
            command, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        )

    @staticmethod
    def _wait(processes: list[subprocess.Popen[str]]) -> None:
        for process in processes:
            said = process.communicate()[0]
            if process.returncode:
                sys.exit(said)

    def one_off(self, stack: ExitStack) -> pl.DataFrame:
        """All start at the moment the job exists. The bank does not wait for the others to exit."""
        members, running = self.members, []
        job = members.create("--score", self.trained)
        for seat in self.seats:
            arguments = members.arguments(job, seat, [self.file, *self.files[1:]], ID, "")
            if seat < len(self.files):
                model = members.served(self.trained, seat) if seat else self.model
                arguments += ["--joint", "--model", str(model)]
            running.append(self._start(seat, *arguments))
        stack.callback(self._wait, running[1:])
        self._wait(running[:1])
        return pl.read_parquet(members.out(job, 0) / "reduced.parquet")

    def command(self, stack: ExitStack) -> pl.DataFrame:
        out = Path(stack.enter_context(TemporaryDirectory(dir=self.members.folder)))
        self._wait([self._start(0, "score", self.model, self.file, "--out", out)])
        return pl.read_parquet(out / "reduced.parquet")

    def call(self, stack: ExitStack) -> pl.DataFrame:
        members = self.members
        scores: pl.DataFrame = fedlda.score(
            self.model,
            self.applicant,
            key=members.key(0),
            password=members.password,
            rpc=members.rpc,
            ipfs=members.ipfs[0],
        )
        return scores

    def settle(self) -> None:
        """So that the last job's audit does not slow the next contender."""
        if self.audited:
            logged = self.members.log(1).read_text().split(" is Done.")[-2]
            self.members.await_verdict(logged.split()[-1])


def timed(contender: Callable[[ExitStack], pl.DataFrame]) -> tuple[float, pl.DataFrame]:
    time.sleep(0.5)
    with ExitStack() as stack:
        began = time.perf_counter()
        scores = contender(stack)
        return time.perf_counter() - began, scores


def compare(race: Race, repeats: int) -> None:
    """The services are stopped while the one-off commands run, as they hold the same keys."""
    members, seconds = race.members, dict[str, list[float]]()
    for _ in range(repeats):
        taken, expected = timed(race.one_off)
        seconds.setdefault("one-off commands", []).append(taken)
        with members.standing(race.seats[1:]):
            race.call(ExitStack())  # the services have then read their tables
            for name, contender in {
                "fedlda score": race.command,
                "fedlda.score": race.call,
            }.items():
                race.settle()
                taken, scores = timed(contender)
                seconds.setdefault(name, []).append(taken)
                if len(scores) != 1 or not scores.equals(expected):
                    sys.exit(f"{name} disagrees:\n{scores}\n{expected}")
            race.settle()
    slow = statistics.median(seconds["one-off commands"])
    print("| one applicant | median, s | range, s | times faster |\n|---|--:|--:|--:|")
    for name, times in seconds.items():
        median, spread = statistics.median(times), f"{min(times):.2f} to {max(times):.2f}"
        print(f"| {name} | {median:.2f} | {spread} | {slow / median:.1f} |")


def endure(race: Race, jobs: int) -> None:
    with race.members.standing(race.seats[1:]) as running:
        processes = [psutil.Process(), *(psutil.Process(one.pid) for one in running)]
        print("Resident MB of the caller and of each service, and their open files:")
        for done in range(1, jobs + 1):
            race.call(ExitStack())
            if done % max(jobs // 10, 1) == 0:
                race.settle()
                sizes = (f"{p.memory_info().rss / 1e6:6.0f} ({p.num_fds()})" for p in processes)
                print(f"{done:5} jobs:", *sizes, flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000, help="that all parties hold")
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--nodes", type=int, choices=[1, 2, 3], default=1, help="Kubo nodes")
    parser.add_argument("--auditor", action="store_true", help="give the jobs an auditor")
    parser.add_argument("--memory", type=int, metavar="JOBS", help="watch memory over JOBS instead")
    given = parser.parse_args()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    with ExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory(prefix="fedlda-")))
        making = [sys.executable, nodes.ROOT / "scripts/peers/make_tables.py", folder]
        subprocess.run([*map(str, making), f"--rows={given.rows}"], check=True)
        files = sorted(folder.glob("party*.parquet"))
        url = stack.enter_context(nodes.chain())
        stores = stack.enter_context(nodes.swarm(folder, given.nodes))
        members = Consortium(folder, url, stores, audited=given.auditor).set_up()
        for seat in (1, 2):
            members.configure(seat, table={"file": files[seat], "id": ID}, allow={"joint": True})
        members.configure(3)
        members.configure(AUDITOR)
        race = Race(members, files)
        with members.standing(race.seats[1:]):
            race.train()
            time.sleep(1)
            race.settle()
        endure(race, given.memory) if given.memory else compare(race, given.repeats)


if __name__ == "__main__":
    try:
        main()
    except nodes.NotInstalled as error:
        sys.exit(str(error))
