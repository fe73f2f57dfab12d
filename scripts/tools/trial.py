"""Bring up a consortium on this machine: a chain, IPFS nodes, and a service for each member.

With FILEs, the first of which has the labels, it trains on them and then answers over HTTP until
you stop it. With none, it trains, scores and verifies on generated tables, and cleans up.
"""

import argparse
import csv
import json
import signal
import subprocess
import sys
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import nodes
from consortium import ROLES, Consortium


def stand_by(
    stack: ExitStack,
    consortium: Consortium,
    files: Sequence[Path],
    ids: Sequence[str],
    **allowed: object,
) -> None:
    for seat, file in enumerate(files[1:], 1):
        table = {"file": file.resolve(), "id": ids}
        consortium.configure(seat, table=table, allow={"joint": True, **allowed})
    consortium.configure(consortium.coordinator)
    consortium.configure(consortium.auditor)
    stack.enter_context(consortium.standing(range(1, len(consortium.roles))))
    print("The other members stand by. From here on, only the bank gives commands.", flush=True)


def serve_files(stack: ExitStack, consortium: Consortium, given: argparse.Namespace) -> None:
    """The terms and policies are the defaults, except that all the bank's people are scored."""
    stand_by(stack, consortium, given.files, given.id, keep_unmatched=True)
    job, columns = consortium.create("--keep-unmatched"), [f"--id={id}" for id in given.id]
    model = consortium.out(job, 0)
    columns += [f"--label={given.label}", "--keep-unmatched"]
    print(consortium.ask(0, "initiator", job, given.files[0], *columns, "--out", model), flush=True)

    consortium.ports[0] = given.port
    caller = consortium.configure_bank(model, reasons=3)
    (bank,) = stack.enter_context(consortium.standing([0]))
    while caller.status("/health") != 200:
        with suppress(subprocess.TimeoutExpired):
            bank.wait(0.2)
        if bank.returncode is not None or "did not open" in consortium.log(0).read_text():
            logs = (consortium.log(seat).read_text() for seat in range(len(given.files)))
            sys.exit("\n".join(["Scoring did not open. The data parties' logs say:", *logs]))
    token = consortium.config(0).with_name("token")
    print(
        f"\nPost applicants to http://127.0.0.1:{given.port}/invocations, with the token in "
        f"{token}. Press Ctrl-C to stop.",
        flush=True,
    )
    bank.wait()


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


def demonstrate(stack: ExitStack, consortium: Consortium) -> None:
    from fedlda.tasks.demo import ID, LABEL, write_inputs

    folder = consortium.folder
    files = write_inputs(folder / "inputs")
    stand_by(stack, consortium, files, [ID], exact=True, components_per_year=2)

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
    print(f"\nThe bank serves too. One applicant over HTTP:\n{json.dumps(prediction, indent=2)}")
    if prediction["error"]:
        sys.exit("That is no score.")


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("scripts/consortium", description=__doc__)
    parser.add_argument("files", nargs="*", type=Path, metavar="FILE")
    parser.add_argument("--id", action="append", metavar="COL", help="repeat it for more")
    parser.add_argument("--label", metavar="COL")
    parser.add_argument("--out", type=Path, help="a new folder for the keys, jobs and logs")
    parser.add_argument("--port", type=int, default=8470, help="the bank's; 8470 by default")
    parser.add_argument("--chain", choices=["anvil", "ganache", "hardhat"], default="anvil")
    given = parser.parse_args()
    if given.files and not (len(given.files) > 1 and given.id and given.label and given.out):
        parser.error("name two files or more, with --id, --label and --out")
    if missing := [file for file in given.files if not file.exists()]:
        parser.error(f"{missing[0]} does not exist")
    if given.out and given.out.exists():
        parser.error(f"{given.out} already exists")
    return given


def main() -> None:
    given = arguments()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(TemporaryDirectory(prefix="fedlda-")))
        url = stack.enter_context(nodes.chain(given.chain))
        stores = stack.enter_context(nodes.swarm(scratch, 3))
        print(f"{given.chain} is at {url}, and Kubo at {', '.join(stores)}", flush=True)
        folder = (given.out or scratch).resolve()
        folder.mkdir(0o700, parents=True, exist_ok=True)
        if given.files:
            roles = ["initiator", *["participant"] * (len(given.files) - 1), *ROLES[-2:]]
            members = Consortium(folder, url, stores, random_passwords=True, roles=roles)
            serve_files(stack, members.set_up(), given)
        else:
            demonstrate(stack, Consortium(folder, url, stores).set_up())


if __name__ == "__main__":
    try:
        main()
    except subprocess.CalledProcessError as error:  # the command has said why
        sys.exit(error.returncode)
    except (nodes.NotInstalled, RuntimeError) as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit(130)
