"""Run jobs as five processes on three Kubo nodes while things go wrong, and count the outcomes.

Every second job scores with the model of the one before.
The seed fixes which mishaps come, to whom and when, but not how the processes interleave.
"""

import json
import random
import shutil
import signal
import subprocess
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

import nodes
from consortium import FEDLDA, ROLES, Consortium
from fedlda.jobs.history import History
from fedlda.jobs.phases import Phase
from fedlda.ledger.chain import connect
from fedlda.ledger.ledger import Ledger
from fedlda.tasks.demo import ID, LABEL, write_inputs
from soak_command import run_soak
from soak_relay import relay

JOBS, DONE, AUDITED = "jobs", "jobs that ended Done", "jobs whose full audit passed"
NAMED, GAVE_UP = "members named", "agents that gave up, and were run again"
TIMEOUT = 100  # so a reader waits 25 s for a block
_LONG_SECONDS = 27
_POSTS, _SCORING_POSTS = 21, 12  # before the last of a job
_RERUNS = 3


class Agent:
    """One member's process. As an operator would, we run it again when it ends badly."""

    def __init__(self, command: Sequence[str], environment: dict[str, str], log: Path) -> None:
        self._command, self._environment, self._log = command, environment, log
        self._process: subprocess.Popen[bytes] | None = None
        self._lock, self._wanted = threading.Lock(), True
        self.failures = 0

    def run(self) -> None:
        while self.failures <= _RERUNS:
            with self._lock, self._log.open("a") as log:
                if not self._wanted:
                    return
                self._process = process = subprocess.Popen(
                    self._command, env=self._environment, stdout=log, stderr=log
                )
            if (status := process.wait()) == 0:
                return
            self.failures += status != -signal.SIGKILL

    def signal(self, sign: signal.Signals) -> bool:
        """Whether it was running."""
        with self._lock:
            if not self._process or self._process.poll() is not None:
                return False
            self._process.send_signal(sign)
            return True

    def dismiss(self) -> None:
        self._wanted = False
        self.signal(signal.SIGKILL)


@dataclass
class Stage:
    """What a mishap can happen to."""

    rpc: str
    kubos: Sequence[nodes.Kubo]
    agents: Sequence[Agent]
    history: Callable[[], History]


Mishap = Callable[[Stage, random.Random], bool]  # says whether it took place


def kill_agent(stage: Stage, chance: random.Random) -> bool:
    return chance.choice(stage.agents).signal(signal.SIGKILL)


def suspend_agent(stage: Stage, chance: random.Random) -> bool:
    agent = chance.choice(stage.agents)
    if suspended := agent.signal(signal.SIGSTOP):
        time.sleep(_LONG_SECONDS if chance.random() < 0.1 else chance.uniform(0.5, 3))
        agent.signal(signal.SIGCONT)
    return suspended


def restart_node(stage: Stage, chance: random.Random) -> bool:
    node = chance.choice(stage.kubos)
    node.process.send_signal(chance.choice([signal.SIGTERM, signal.SIGKILL]))
    time.sleep(chance.uniform(0.2, 1))
    node.stop()
    node.start()
    return True


def suspend_node(stage: Stage, chance: random.Random) -> bool:
    node = chance.choice(stage.kubos)
    node.process.send_signal(signal.SIGSTOP)
    time.sleep(chance.uniform(0.5, 3))
    node.process.send_signal(signal.SIGCONT)
    return True


def collect_garbage(stage: Stage, chance: random.Random) -> bool:
    """Again and again, so as to come between the sealing of a payload and its pin."""
    node, until = chance.choice(stage.kubos), time.monotonic() + chance.uniform(0.5, 2)
    while time.monotonic() < until:
        nodes.ipfs(node.url, "repo/gc")
    return True


def undo_blocks(stage: Stage, chance: random.Random) -> bool:
    """Only while every member is still needed: one that has left cannot post again."""
    snapshot = nodes.rpc(stage.rpc, "evm_snapshot")
    posted, give_up = len(stage.history().posts), time.monotonic() + 5
    while len((history := stage.history()).posts) == posted and time.monotonic() < give_up:
        time.sleep(0.05)
    if len(history.posts) == posted or history.stage > Phase.SUBMIT:
        return False
    time.sleep(chance.uniform(0, 0.2))
    return bool(nodes.rpc(stage.rpc, "evm_revert", snapshot))


MISHAPS: dict[str, Mishap] = {
    "agents killed": kill_agent,
    "agents suspended": suspend_agent,
    "Kubo nodes restarted": restart_node,
    "Kubo nodes suspended": suspend_node,
    "bursts of garbage collection": collect_garbage,
    "reorganisations that undid posts": undo_blocks,
}


@dataclass
class Soak:
    members: Consortium  # reaches the chain through the relay
    rpc: str  # the chain itself
    kubos: Sequence[nodes.Kubo]
    files: Sequence[Path]
    counts: Counter[str]

    def history(self, job: str) -> History:
        """Read afresh, so that it shows a reorganisation at once."""
        return Ledger(connect(self.rpc), self.members.contract).history(int(job))

    def play(self, chance: random.Random, trained: str | None) -> bool:
        terms = ["--score", trained] if trained else ["--components", "1"]  # within the budgets
        job = replace(self.members, rpc=self.rpc).create("--timeout", TIMEOUT, *terms)
        folder = self.members.out(job, 0).parent
        folder.mkdir()
        agents = [self._agent(job, seat, trained) for seat in range(len(ROLES))]
        with ThreadPoolExecutor(len(agents)) as pool, ExitStack() as stack:
            running = [pool.submit(agent.run) for agent in agents]
            for agent in agents:
                stack.callback(agent.dismiss)
            stage = Stage(self.rpc, self.kubos, agents, lambda: self.history(job))
            posts = _SCORING_POSTS if trained else _POSTS
            self._disturb(stage, chance, posts, lambda: all(one.done() for one in running))
            for one in running:
                one.result()
        logs = "".join(log.read_text() for log in folder.glob("*.log"))
        self.counts["payloads sealed again after a collection"] += logs.count("Sealing it again")
        self.counts[GAVE_UP] += sum(agent.failures for agent in agents)
        return self._judge(job) and not any(agent.failures for agent in agents)

    def _agent(self, job: str, seat: int, trained: str | None) -> Agent:
        members = self.members
        command = [*FEDLDA, *members.arguments(job, seat, self.files, ID, "" if trained else LABEL)]
        if trained and seat < len(self.files):
            command += ["--joint", "--model", str(members.out(trained, seat))]
        return Agent(command, members.environment(seat), members.out(job, seat).with_suffix(".log"))

    def _disturb(
        self, stage: Stage, chance: random.Random, posts: int, over: Callable[[], bool]
    ) -> None:
        """Each mishap comes once, when the chain has grown by its number of blocks."""
        first = self._height()
        plan = [(chance.randint(1, posts), name, chance.random()) for name in MISHAPS]
        for blocks, name, seed in sorted(plan):
            while self._height() < first + blocks and not over():
                time.sleep(0.03)
            if not over():
                self.counts[name] += MISHAPS[name](stage, random.Random(seed))

    def _height(self) -> int:
        return int(nodes.rpc(self.rpc, "eth_blockNumber"), 16)

    def _judge(self, job: str) -> bool:
        nodes.rpc(self.rpc, "evm_mine")  # so that even a replica that lags has the job's end
        auditor = len(ROLES) - 1
        command = [
            *FEDLDA,
            "audit",
            job,
            "--auditor",
            str(self.members.out(job, auditor)),
            "--json",
        ]
        environment = self.members.environment(auditor)
        said = subprocess.run(command, env=environment, stdout=subprocess.PIPE).stdout
        audit, history = json.loads(said or "{}"), self.history(job)
        named = {address for check in audit.get("checks", ()) for address in check["accused"]}
        blamed = history.complaint.accused if history.complaint else history.late
        named |= {history.job.members[seat] for seat in blamed}
        done = history.phase is Phase.DONE
        audited = bool(audit.get("ok")) and (not history.verdict or history.verdict.passed)
        self.counts.update({JOBS: 1, DONE: done, AUDITED: audited, NAMED: len(named)})
        print(f"{history.describe()} Its audit {'passed' if audited else 'FAILED'}.", flush=True)
        return done and audited and not named


def soak(folder: Path, jobs: int, seed: int) -> Counter[str]:
    """Leaves in `folder` the members' folders and logs of each job that was not flawless."""
    counts = Counter[str]()
    with nodes.chain() as rpc, nodes.kubos(folder, 3) as kubos, relay(rpc, seed, counts) as spoilt:
        members = Consortium(folder, rpc, [node.url for node in kubos]).set_up()
        files = write_inputs(folder / "inputs")
        run = Soak(replace(members, rpc=spoilt), rpc, kubos, files, counts)
        flawless = [
            str(number)
            for number in range(1, jobs + 1)
            if run.play(random.Random(f"{seed}/{number}"), None if number % 2 else str(number - 1))
        ]
        for job in flawless:
            shutil.rmtree(members.out(job, 0).parent)
    return counts


def main() -> None:
    counts, jobs = run_soak(soak, __doc__, "jobs", 50, "the logs of bad jobs")
    sys.exit(0 if counts[DONE] == counts[AUDITED] == jobs and not counts[NAMED] else 1)


if __name__ == "__main__":
    try:
        main()
    except nodes.NotInstalled as error:
        sys.exit(str(error))
