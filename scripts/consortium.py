"""Bring up a local consortium of standing members, train, score, verify, and score over HTTP."""

import argparse
import csv
import json
import os
import secrets
import signal
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

import nodes
from caller import Caller

ROLES = ("initiator", "participant", "participant", "coordinator", "auditor")
COORDINATOR, AUDITOR = ROLES.index("coordinator"), ROLES.index("auditor")
FEDLDA = [sys.executable, "-m", "fedlda"]


@dataclass
class Consortium:
    """Five members, each with a key, on one contract. They take turns at the IPFS nodes."""

    folder: Path
    rpc: str
    ipfs: Sequence[str]
    password: str = field(default_factory=secrets.token_hex)
    random_passwords: bool = False  # each member's own, from `keygen`, in place of `password`
    audited: bool = True  # whether its jobs have the auditor, and its participants insist on that
    contract: str = ""
    addresses: list[str] = field(default_factory=list)
    ports: dict[int, int] = field(default_factory=lambda: defaultdict(nodes.free_port))
    token: str = field(default_factory=secrets.token_hex)  # of the bank's port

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

    def set_up(self) -> "Consortium":
        for seat in range(len(ROLES)):
            own = ["--new-password", self.password_file(seat)] if self.random_passwords else []
            self.addresses.append(self.ask(seat, "keygen", self.key(seat), *own))
            nodes.fund(self.rpc, self.addresses[seat])
        self.contract = self.ask(0, "deploy")
        return self

    @property
    def checkers(self) -> list[str]:
        """As `create` and a participant's agent name them."""
        auditor = [f"--auditor={self.addresses[AUDITOR]}"] if self.audited else []
        return [f"--coordinator={self.addresses[COORDINATOR]}", *auditor]

    def create(self, *terms: object) -> str:
        named = (f"--participant={address}" for address in self.addresses[1:COORDINATOR])
        return self.ask(0, "create", *named, *self.checkers, *terms)

    def out(self, job: str, seat: int) -> Path:
        return self.folder / f"job{job}" / f"member{seat}"

    def arguments(
        self, job: str, seat: int, files: Sequence[Path], id: str, label: str
    ) -> list[str]:
        own = [files[seat], "--id", id] if seat < len(files) else []
        own += ["--label", label] if seat == 0 and label else []
        if ROLES[seat] == "participant":
            own += [*self.checkers, *(f"--trust={at}" for at in self.addresses[1:COORDINATOR])]
        return [str(word) for word in (ROLES[seat], job, *own, "--out", self.out(job, seat))]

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
            for seat in range(len(ROLES)):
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
        if ROLES[seat] == "participant":
            given["coordinators"] = [self.addresses[COORDINATOR]]
            given["auditors"] = [self.addresses[AUDITOR]] if self.audited else []
            given["trust"] = self.addresses[1:COORDINATOR]
        elif seat == COORDINATOR:
            given["listen"] = f"127.0.0.1:{self.ports[COORDINATOR]}"
        self.config(seat).parent.mkdir(exist_ok=True)
        self.config(seat).write_text(_toml(given | settings))

    def configure_bank(self, model: Path, **scoring: object) -> "Caller":
        """For live scoring. Gives a loan system's way to it."""
        places = {
            "model": model,
            "coordinator": f"http://127.0.0.1:{self.ports[COORDINATOR]}",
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
        while f"Job {job}: Our verdict" not in self.log(AUDITOR).read_text():
            if time.monotonic() > give_up:
                raise RuntimeError(f"There is no verdict:\n{self.log(AUDITOR).read_text()}")
            time.sleep(0.05)
        return self.served(job, AUDITOR) / "certificate.json"


def _toml(settings: Mapping[str, object]) -> str:
    """For the plain values that we write, JSON and TOML agree."""
    tables = {name: value for name, value in settings.items() if isinstance(value, dict)}
    lines = [
        f"{name} = {json.dumps(value, default=str, ensure_ascii=False)}\n"
        for name, value in settings.items()
        if name not in tables
    ]
    return "".join([*lines, *(f"[{name}]\n{_toml(table)}" for name, table in tables.items())])


def gap_to_pooled(parts: list[Path], files: list[Path], id: str, label: str) -> float:
    """How far the sum of the parts is from scikit-learn on the pooled table."""
    import numpy as np
    import pandas as pd
    from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

    tables = [pd.read_csv(file, index_col=id).drop(columns="name") for file in files]
    pooled = pd.concat(tables, axis=1, join="inner")
    labels = pooled.pop(label)
    for name in ("loan_date", "member_since"):
        pooled[name] = (pd.to_datetime(pooled[name]) - pd.Timestamp(0)).dt.days
    pooled = pd.get_dummies(pooled, dtype=float)
    expected = LinearDiscriminantAnalysis().fit_transform(pooled.fillna(pooled.mean()), labels)
    whole = sum(pd.read_csv(part, index_col=id).loc[pooled.index].to_numpy() for part in parts)
    return float(np.abs(whole - expected * np.sign(np.sum(whole * expected, axis=0))).max())


def main() -> None:
    from fedlda.tasks.demo import ID, LABEL, write_inputs

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--chain", choices=["anvil", "ganache", "hardhat"], default="anvil")
    kind = parser.parse_args().chain
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    with ExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory(prefix="fedlda-")))
        url, stores = (
            stack.enter_context(nodes.chain(kind)),
            stack.enter_context(nodes.swarm(folder, 3)),
        )
        print(f"{kind} is at {url}, and Kubo at {', '.join(stores)}", flush=True)
        consortium = Consortium(folder, url, stores).set_up()
        files = write_inputs(folder / "inputs")
        for seat in (1, 2):
            table = {"file": files[seat], "id": [ID]}
            consortium.configure(
                seat, table=table, allow={"exact": True, "joint": True, "components_per_year": 2}
            )
        consortium.configure(COORDINATOR)
        consortium.configure(AUDITOR)
        stack.enter_context(consortium.standing(range(1, len(ROLES))))
        print("Four members stand by. From here on, only the bank gives commands.", flush=True)

        job = consortium.create("--timeout", 120, "--exact")
        print(consortium.ask(0, *consortium.arguments(job, 0, files, ID, LABEL), "--exact"))
        model, scored = consortium.out(job, 0), folder / "scores"
        parts = [at / "reduced.csv" for at in (model, *(consortium.served(job, s) for s in (1, 2)))]
        gap = gap_to_pooled(parts, files, ID, LABEL)
        print(f"\nThe three parts add up to pooled scikit-learn within {gap:.1e}.\n", flush=True)
        if not gap < 1e-6:
            sys.exit("That is too far.")

        print(consortium.ask(0, "score", model, folder / "inputs/applicants.csv", "--out", scored))
        print(*(scored / "reduced.csv").read_text().splitlines()[:3], sep="\n")
        print(f"\nThe first participant's log:\n{consortium.log(1).read_text()}")
        for audited in (json.loads((scored / "summary.json").read_text())["job"], job):
            print(consortium.ask(0, "verify", consortium.await_verdict(audited)))

        caller = consortium.configure_bank(model, reasons=2)
        stack.enter_context(consortium.standing([0]))
        caller.await_health()
        with (folder / "inputs/applicants.csv").open(newline="") as file:
            applicants = {row[ID]: row for row in csv.DictReader(file)}
        known = (scored / "reduced.csv").read_text().splitlines()[1].split(",")[0]
        (prediction,) = caller.score([applicants[known]])
        print(
            f"\nThe bank serves too. One applicant over HTTP:\n{json.dumps(prediction, indent=2)}"
        )
        if prediction["error"]:
            sys.exit("That is no score.")


if __name__ == "__main__":
    try:
        main()
    except nodes.NotInstalled as error:
        sys.exit(str(error))
