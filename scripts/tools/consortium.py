"""A whole consortium on this machine, driven through the command line."""

import json
import os
import secrets
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import nodes
from caller import Caller

ROLES = ("initiator", "participant", "participant", "coordinator", "auditor")
COORDINATOR, AUDITOR = ROLES.index("coordinator"), ROLES.index("auditor")
FEDLDA = [sys.executable, "-m", "fedlda"]


@dataclass
class Consortium:
    """Members, each with a key, on one contract. They take turns at the IPFS nodes."""

    folder: Path
    rpc: str
    ipfs: Sequence[str]
    password: str = field(default_factory=secrets.token_hex)
    random_passwords: bool = False  # each member's own, from `keygen`, in place of `password`
    audited: bool = True  # whether its jobs have the auditor, and its participants insist on that
    roles: Sequence[str] = ROLES
    contract: str = ""
    addresses: list[str] = field(default_factory=list)
    ports: dict[int, int] = field(default_factory=lambda: defaultdict(nodes.free_port))
    token: str = field(default_factory=secrets.token_hex)  # of the bank's port

    @property
    def coordinator(self) -> int:
        return self.roles.index("coordinator")

    @property
    def auditor(self) -> int:
        return self.roles.index("auditor")

    def key(self, seat: int) -> Path:
        return self.folder / f"key{seat}.json"

    def password_file(self, seat: int) -> Path | None:
        return self.folder / f"password{seat}" if self.random_passwords else None

    def environment(self, seat: int) -> dict[str, str]:
        return os.environ | {
            "FEDLDA_RPC": self.rpc,
            "FEDLDA_IPFS": self.ipfs[seat % len(self.ipfs)],
            "FEDLDA_CONTRACT": self.contract,
            "FEDLDA_KEY": str(self.key(seat)),
            "FEDLDA_PASSWORD": self.password,
            "FEDLDA_PASSWORD_FILE": str(self.password_file(seat) or ""),
        }

    def ask(self, seat: int, *arguments: object) -> str:
        command, env = [*FEDLDA, *map(str, arguments)], self.environment(seat)
        return subprocess.check_output(command, env=env, text=True).strip()

    def set_up(self) -> Consortium:
        for seat in range(len(self.roles)):
            own = ["--new-password", self.password_file(seat)] if self.random_passwords else []
            self.addresses.append(self.ask(seat, "keygen", self.key(seat), *own))
            nodes.fund(self.rpc, self.addresses[seat])
        self.contract = self.ask(0, "deploy")
        return self

    @property
    def checkers(self) -> list[str]:
        """As `create` and a participant's agent name them."""
        auditor = [f"--auditor={self.addresses[self.auditor]}"] if self.audited else []
        return [f"--coordinator={self.addresses[self.coordinator]}", *auditor]

    def create(self, *terms: object) -> str:
        named = (f"--participant={address}" for address in self.addresses[1 : self.coordinator])
        return self.ask(0, "create", *named, *self.checkers, *terms)

    def out(self, job: str, seat: int) -> Path:
        return self.folder / f"job{job}" / f"member{seat}"

    def arguments(
        self, job: str, seat: int, files: Sequence[Path], id: str, label: str
    ) -> list[str]:
        own = [files[seat], "--id", id] if seat < len(files) else []
        own += ["--label", label] if seat == 0 and label else []
        if self.roles[seat] == "participant":
            own += [
                *self.checkers,
                *(f"--trust={at}" for at in self.addresses[1 : self.coordinator]),
            ]
        return [str(word) for word in (self.roles[seat], job, *own, "--out", self.out(job, seat))]

    @contextmanager
    def agents(
        self,
        job: str,
        files: Sequence[Path],
        id: str,
        label: str,
        trained: str | None = None,
        consent: Sequence[str] = (),
    ) -> Iterator[list[subprocess.Popen[str]]]:
        """Each one's output goes to a log beside its folder."""
        self.out(job, 0).parent.mkdir()
        with ExitStack() as stack:
            running = []
            for seat in range(len(self.roles)):
                log = stack.enter_context(self.out(job, seat).with_suffix(".log").open("w"))
                command = [*FEDLDA, *self.arguments(job, seat, files, id, label)]
                command += consent if seat < len(files) else ()
                if trained and seat < len(files):
                    command += ["--joint", "--model", str(self.out(trained, seat))]
                env = self.environment(seat)
                process = subprocess.Popen(command, env=env, stdout=log, stderr=log, text=True)
                stack.enter_context(process)
                stack.callback(process.kill)
                running.append(process)
            yield running

    def config(self, seat: int) -> Path:
        return self.folder / f"member{seat}" / "fedlda.toml"

    def log(self, seat: int) -> Path:
        return self.config(seat).with_name("service.log")

    def served(self, job: object, seat: int) -> Path:
        return self.config(seat).with_name("jobs") / str(job)

    def configure(self, seat: int, **settings: object) -> None:
        """A dictionary among the `settings` is a table of the TOML file."""
        given: dict[str, object] = {"out": "jobs", "initiators": self.addresses[:1]}
        if self.roles[seat] == "participant":
            given["coordinators"] = [self.addresses[self.coordinator]]
            given["auditors"] = [self.addresses[self.auditor]] if self.audited else []
            given["trust"] = self.addresses[1 : self.coordinator]
        elif seat == self.coordinator:
            given["listen"] = f"127.0.0.1:{self.ports[self.coordinator]}"
        self.config(seat).parent.mkdir(exist_ok=True)
        self.config(seat).write_text(_toml(given | settings))

    def configure_bank(self, model: Path, **scoring: object) -> Caller:
        """For live scoring. Gives a loan system's way to it."""
        places = {
            "model": model,
            "coordinator": f"http://127.0.0.1:{self.ports[self.coordinator]}",
            "listen": f"127.0.0.1:{self.ports[0]}",
            "token_file": "token",
        }
        self.config(0).parent.mkdir(exist_ok=True)
        self.config(0).with_name("token").write_text(f"{self.token}\n")
        self.config(0).write_text(_toml({"out": "jobs", "scoring": places | scoring}))
        return Caller(self.ports[0], self.token)

    @contextmanager
    def standing(self, seats: Sequence[int]) -> Iterator[list[subprocess.Popen[str]]]:
        """`fedlda serve` for each of these members, once they all watch the chain."""
        with ExitStack() as stack:
            running, starts = [], []
            for seat in seats:
                log = stack.enter_context(self.log(seat).open("a"))
                starts.append(self.log(seat).read_text().count("Serving as"))
                command, env = [*FEDLDA, "serve", str(self.config(seat))], self.environment(seat)
                process = subprocess.Popen(command, env=env, stdout=log, stderr=log, text=True)
                stack.enter_context(process)
                stack.callback(process.terminate)
                running.append(process)
            for seat, process, before in zip(seats, running, starts, strict=True):
                while self.log(seat).read_text().count("Serving as") == before:
                    if process.poll() is not None:
                        raise RuntimeError(f"A service stopped:\n{self.log(seat).read_text()}")
                    time.sleep(0.05)
            yield running

    def lead_training(self, files: Sequence[Path], *terms: str) -> Path:
        """With standing members, on the benchmark's tables. Gives the bank's audited folder."""
        job = self.create(*terms)
        self.ask(0, *self.arguments(job, 0, files, "id", "label"))
        self.await_verdict(job, seconds=600)
        return self.out(job, 0)

    def await_verdict(self, job: object, seconds: float = 120) -> Path:
        """Gives the standing auditor's certificate."""
        give_up = time.monotonic() + seconds
        while f"Job {job}: Our verdict" not in self.log(self.auditor).read_text():
            if time.monotonic() > give_up:
                raise RuntimeError(f"There is no verdict:\n{self.log(self.auditor).read_text()}")
            time.sleep(0.05)
        return self.served(job, self.auditor) / "certificate.json"


def _toml(settings: Mapping[str, object]) -> str:
    """For the plain values that we write, JSON and TOML agree."""
    tables = {name: value for name, value in settings.items() if isinstance(value, dict)}
    lines = [
        f"{name} = {json.dumps(value, default=str, ensure_ascii=False)}\n"
        for name, value in settings.items()
        if name not in tables
    ]
    return "".join([*lines, *(f"[{name}]\n{_toml(table)}" for name, table in tables.items())])
