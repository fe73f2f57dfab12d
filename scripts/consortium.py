"""Bring up a local consortium, run one job as five processes, audit it, and clean up."""

import argparse
import os
import secrets
import signal
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

import nodes

ROLES = ("initiator", "participant", "participant", "coordinator", "auditor")
FEDLDA = [sys.executable, "-m", "fedlda"]


@dataclass
class Consortium:
    """Five members, each with a key, on one contract. They take turns at the IPFS nodes."""

    folder: Path
    rpc: str
    ipfs: Sequence[str]
    password: str = field(default_factory=secrets.token_hex)
    contract: str = ""
    addresses: list[str] = field(default_factory=list)

    def key(self, seat: int) -> Path:
        return self.folder / f"key{seat}.json"

    def environment(self, seat: int) -> dict[str, str]:
        return os.environ | {
            "FEDLDA_RPC": self.rpc,
            "FEDLDA_IPFS": self.ipfs[seat % len(self.ipfs)],
            "FEDLDA_CONTRACT": self.contract,
            "FEDLDA_KEY": str(self.key(seat)),
            "FEDLDA_PASSWORD": self.password,
        }

    def ask(self, seat: int, *arguments: object) -> str:
        command, env = [*FEDLDA, *map(str, arguments)], self.environment(seat)
        return subprocess.check_output(command, env=env, text=True).strip()

    def set_up(self) -> "Consortium":
        self.addresses = [self.ask(seat, "keygen", self.key(seat)) for seat in range(len(ROLES))]
        for address in self.addresses:
            nodes.fund(self.rpc, address)
        self.contract = self.ask(0, "deploy")
        return self

    def create(self, *terms: object) -> str:
        named = (f"--{role}={at}" for role, at in zip(ROLES[1:], self.addresses[1:], strict=True))
        return self.ask(0, "create", *named, *terms)

    def out(self, job: str, seat: int) -> Path:
        return self.folder / f"job{job}" / f"member{seat}"

    def arguments(
        self, job: str, seat: int, files: Sequence[Path], id: str, label: str
    ) -> list[str]:
        own = [files[seat], "--id", id] if seat < len(files) else []
        own += ["--label", label] if seat == 0 and label else []
        own += [f"--trust={at}" for at in self.addresses[1:] if ROLES[seat] == "participant"]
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


def gap_to_pooled(
    consortium: Consortium, job: str, files: list[Path], id: str, label: str
) -> float:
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
    parts = [consortium.out(job, seat) / "reduced.csv" for seat in range(len(files))]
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
        files, job = write_inputs(folder / "inputs"), consortium.create("--timeout", 120, "--exact")
        with consortium.agents(job, files, ID, LABEL, consent=["--exact"]) as running:
            statuses = [process.wait() for process in running]
        for seat in range(len(ROLES)) if any(statuses) else [0]:
            print(consortium.out(job, seat).with_suffix(".log").read_text())
        if any(statuses):
            sys.exit("An agent failed.")
        print(consortium.ask(4, "audit", job, "--auditor", consortium.out(job, 4)))
        print(consortium.ask(4, "verify", consortium.out(job, 4) / "certificate.json"))
        gap = gap_to_pooled(consortium, job, files, ID, LABEL)
        print(f"\nThe three parts add up to pooled scikit-learn within {gap:.1e}.")
        sys.exit(0 if gap < 1e-6 else 1)


if __name__ == "__main__":
    try:
        main()
    except nodes.NotInstalled as error:
        sys.exit(str(error))
