"""Ask the bank's service for scores without a break while things go wrong, and check every one.

Each round has every mishap once. The seed fixes their order, but not how the processes interleave.
"""

import json
import random
import signal
import sqlite3
import subprocess
import sys
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from itertools import cycle
from pathlib import Path
from typing import Any

import polars as pl

import nodes
from caller import Caller
from consortium import AUDITOR, COORDINATOR, Consortium
from soak_command import run_soak

ANSWERS, CERTIFIED = "answers", "jobs with certified counts"
WRONG, UNSTORED = "answers that were not the batch's", "answers that were not on record"
MISCOUNTED, GAPS = "jobs with a wrong count or verdict", "requests that failed with both sides up"
FAULTS = WRONG, UNSTORED, MISCOUNTED, GAPS
CALLERS, PARTNERS = 4, range(1, COORDINATOR)
_PEOPLE, _ASKS = 8000, 4000
_PAUSE = 0.05  # seconds between one caller's requests
_PATIENCE = 180


class Traffic:
    """Loan systems. Each sends its applicant again until there is an answer."""

    def __init__(self, bank: Caller, applicants: pl.DataFrame) -> None:
        self._bank, self._applicants = bank, cycle(applicants.to_dicts())
        self.stopping, self.excused = threading.Event(), False
        self.answers: list[dict[str, Any]] = []
        self.gaps: list[str] = []
        self.repeated: set[str] = set()  # a job may have counted these, and its reply been lost

    def call(self) -> None:
        applicant = next(self._applicants)
        while not self.stopping.wait(_PAUSE):
            try:
                self.answers += self._bank.score([applicant])
                applicant = next(self._applicants)
            except ConnectionError as error:
                self.repeated.add(applicant["id"])
                self.gaps += [] if self.excused else [str(error)]

    @property
    def job(self) -> int:
        return max((answer["job"] for answer in self.answers[-CALLERS:]), default=0)

    def await_answers(self, after_job: int = 0) -> None:
        enough, give_up = len(self.answers) + 10 * CALLERS, time.monotonic() + _PATIENCE
        while len(self.answers) < enough or self.job <= after_job:
            if time.monotonic() > give_up:
                raise TimeoutError(f"The answers have stopped, in job {self.job}.")
            time.sleep(_PAUSE)


class Stage:
    """What a mishap can happen to."""

    def __init__(self, stack: ExitStack, members: Consortium, chance: random.Random) -> None:
        self._stack, self._members, self._chance = stack, members, chance
        self._running: dict[int, subprocess.Popen[str]] = {}
        self.withdrawn: set[int] = set()

    def start(self, seats: Sequence[int]) -> None:
        started = self._stack.enter_context(self._members.standing(seats))
        self._running.update(zip(seats, started, strict=True))

    def _kill(self, seat: int) -> None:
        self._running[seat].kill()
        self._running[seat].wait()

    def ask_to_renew(self) -> None:
        self._running[0].send_signal(signal.SIGHUP)

    def renew(self, traffic: Traffic) -> None:
        job = traffic.job
        self.ask_to_renew()
        traffic.await_answers(after_job=job)

    def _restart(self, seat: int, traffic: Traffic) -> None:
        """Half the time, it is in the middle of a renewal."""
        if self._chance.random() < 0.5:
            self.ask_to_renew()
            time.sleep(self._chance.uniform(0, 2))
        traffic.excused = True
        self._kill(seat)
        self.start([seat])

    def kill_bank(self, traffic: Traffic) -> None:
        self._restart(0, traffic)

    def kill_coordinator(self, traffic: Traffic) -> None:
        self._restart(COORDINATOR, traffic)

    def lose_partner(self, traffic: Traffic) -> None:
        """The old job serves while a renewal waits for it."""
        job = traffic.job
        self._kill(seat := self._chance.choice(PARTNERS))
        self.ask_to_renew()
        traffic.await_answers()
        self.start([seat])
        traffic.await_answers(after_job=job)

    def withdraw(self, traffic: Traffic) -> None:
        self.renew(traffic)  # so that the job does not close by itself first
        traffic.excused = True
        self.withdrawn.add(job := traffic.job)
        self._members.ask(self._chance.choice(PARTNERS), "withdraw", job)
        traffic.await_answers(after_job=job)


MISHAPS: dict[str, Callable[[Stage, Traffic], None]] = {
    "renewals on SIGHUP": Stage.renew,
    "kills of the bank": Stage.kill_bank,
    "kills of the coordinator": Stage.kill_coordinator,
    "partners that went down": Stage.lose_partner,
    "partners that withdrew": Stage.withdraw,
}


def _wrong(answers: list[dict[str, Any]], batch: pl.DataFrame) -> int:
    expected = {row["id"]: row for row in batch.drop("job").to_dicts()}

    def agrees(sent: Any, due: Any) -> bool:
        if isinstance(sent, float) and isinstance(due, float):
            return abs(sent - due) < 1e-5
        return bool((sent or None) == (due or None))

    return sum(
        not all(agrees(answer[name], due) for name, due in expected[answer["id"]].items())
        for answer in answers
    )


def _unstored(answers: list[dict[str, Any]], members: Consortium) -> int:
    with closing(sqlite3.connect(members.served("predictions.sqlite", 0))) as database:
        rows = database.execute("SELECT prediction FROM predictions").fetchall()
    stored = Counter(json.dumps(json.loads(text)) for (text,) in rows)
    return (Counter(map(json.dumps, answers)) - stored).total()


def _certified(
    members: Consortium, traffic: Traffic, jobs: range, withdrawn: set[int], files: list[Path]
) -> Iterator[str]:
    """Each job's outcome, against counts that come from the answers and the partners' files."""
    held = {seat: set(pl.read_parquet(files[seat])["id"]) for seat in PARTNERS}
    asked = defaultdict(set)
    for answer in traffic.answers:
        asked[answer["job"]].add(answer["id"])
    for job in jobs:
        certificate = json.loads(members.await_verdict(job, _PATIENCE).read_text())
        right = job in withdrawn or certificate["verdict"] == "pass"
        for seat in PARTNERS:
            party, true = certificate["parties"][seat], asked[job] & held[seat]
            if party["found"] is None:
                right &= job in withdrawn and len(true) <= party["allowance"]
            else:
                right &= len(true) <= party["found"] <= len(true | (traffic.repeated & held[seat]))
            print(f"Job {job}, participant {seat}: {len(true)} true, {party['found']} certified.")
        if not right:
            yield MISCOUNTED
        else:
            yield "jobs with only an upper bound" if job in withdrawn else CERTIFIED


def _prepare(stage: Stage, members: Consortium, files: list[Path]) -> tuple[Path, pl.DataFrame]:
    """Gives the bank's model, and a batch's scores for all its people."""
    allow = {"joint": True, "keep_unmatched": True, "scored_rows_per_day": 10**8}
    for seat in PARTNERS:
        members.configure(seat, table={"file": files[seat], "id": "id"}, allow=allow)
    members.configure(COORDINATOR)
    members.configure(AUDITOR)
    stage.start(range(1, AUDITOR + 1))
    model, out = members.lead_training(files, "--keep-unmatched"), members.folder / "batch"
    members.ask(0, "score", model, files[0], "--out", out, "--reasons", 2)
    return model, pl.read_parquet(out / "reduced.parquet")


def soak(folder: Path, rounds: int, seed: int) -> Counter[str]:
    counts, chance = Counter[str](), random.Random(seed)
    making = [sys.executable, str(nodes.ROOT / "scripts/tools/peers/make_tables.py"), str(folder)]
    subprocess.run([*making, f"--rows={_PEOPLE}", "--columns=6", f"--seed={seed}"], check=True)
    files = sorted(folder.glob("party*.parquet"))
    with nodes.chain() as rpc, nodes.swarm(folder, 3) as stores, ExitStack() as stack:
        members = Consortium(folder, rpc, stores, random_passwords=True).set_up()
        stage = Stage(stack, members, chance)
        model, batch = _prepare(stage, members, files)
        bank = members.configure_bank(model, asks=_ASKS, reasons=2, wait_ms=30_000)
        stage.start([0])
        bank.await_health()
        traffic = Traffic(bank, pl.read_parquet(files[0]).drop("label"))
        with ThreadPoolExecutor(CALLERS) as pool, ExitStack() as calling:
            for _ in range(CALLERS):
                calling.callback(pool.submit(traffic.call).result)
            calling.callback(traffic.stopping.set)
            traffic.await_answers()
            for _ in range(rounds):
                for name in chance.sample(list(MISHAPS), len(MISHAPS)):
                    MISHAPS[name](stage, traffic)
                    traffic.await_answers()
                    traffic.excused = False
                    counts[name] += 1
        stage.ask_to_renew()  # which closes the last job
        jobs = range(batch["job"][0] + 1, traffic.job + 1)
        counts.update(_certified(members, traffic, jobs, stage.withdrawn, files))
    for cause in set(traffic.gaps):
        print(cause)
    counts[ANSWERS], counts[GAPS] = len(traffic.answers), len(traffic.gaps)
    counts["applicants sent again"] = len(traffic.repeated)
    counts[WRONG] = _wrong(traffic.answers, batch)
    counts[UNSTORED] = _unstored(traffic.answers, members)
    return counts


def main() -> None:
    counts, _ = run_soak(soak, __doc__, "rounds", 20, "the members' logs", FAULTS)
    sys.exit(any(counts[fault] for fault in FAULTS))


if __name__ == "__main__":
    try:
        main()
    except nodes.NotInstalled as error:
        sys.exit(str(error))
