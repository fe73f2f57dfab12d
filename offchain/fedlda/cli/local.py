"""Commands for one operator who holds the files."""

import shlex
from itertools import count
from pathlib import Path
from typing import Any

import click

from fedlda.cli import flags
from fedlda.cli.output import say
from fedlda.errors import FedldaError, InputError, counted


def _run(files: list[Path], out: Path, given: dict[str, Any]) -> None:
    from fedlda.cli.console import Console
    from fedlda.tasks.run import run
    from fedlda.tasks.run_folder import INDEX

    terms, per_file = flags.terms_of(given), flags.file_options_of(given)
    services = flags.services_of(given | {"payer": given.get("key") and flags.account_of(given)})
    ids, label, holdout_by = given["ids"], given["label"], given.get("holdout_by")
    job = run(files, ids, label, out, terms, per_file, services, Console(), holdout_by)
    try:
        with job as done:
            say(done.summary.describe())
    except FedldaError as error:
        if (out / INDEX).exists():
            kept = f"The failed job stays in {out}: remove it, or name a new --out."
            error.hint = f"{error.hint}\n{kept}".strip()
        raise
    say(f"Report: {out / 'report.html'}")


@click.command()
@click.option("--out", type=flags.PATH, metavar="DIR", help="[default: fedlda-demo]")
def demo(out: Path | None) -> None:
    """Run a job on generated data: a bank and two online shops."""
    from fedlda.files import refuse_existing
    from fedlda.tasks.demo import ID, LABEL, NOTE, write_inputs

    out = out or _unused(Path("fedlda-demo"))
    refuse_existing(out)
    files = write_inputs(out / "inputs")
    say(
        f"A bank knows who defaulted; two shops know 60% and 50% of its customers. {NOTE}", err=True
    )
    chosen = {"keep_unmatched": True, "holdout": 0.25, "curves": True}
    _run(files, out, {"ids": [ID], "label": LABEL, **chosen})
    again = ["--id", ID, "--label", LABEL, "--keep-unmatched", "--holdout", "0.25", "--curves"]
    again += ["--out", str(_unused(out))]
    applicants = [out, out / "inputs/applicants.csv", *files[1:], "--out", out / "scores.csv"]
    score = shlex.join(map(str, [*applicants, "--reasons", 3]))
    say(f"\nTo audit the job:\n  fedlda audit {shlex.quote(str(out))}")
    say(f"To score new applicants:\n  fedlda transform {score}")
    say(f"To repeat it:\n  fedlda run {shlex.join([*map(str, files), *again])}")


def _unused(path: Path) -> Path:
    base = path if path.name.strip(".") else path.resolve()
    numbered = (base.with_name(f"{base.name}-{number}") for number in count(2))
    return next(one for one in numbered if not one.exists()) if path.exists() else path


@click.command()
@click.argument("initiator_file", type=flags.TABLE)
@click.argument("participant_file", type=flags.TABLE, nargs=-1, required=True)
@flags.together(flags.ids(), flags.label(required=True), flags.out)
@flags.together(flags.terms, flags.holdout_by, flags.file_columns)
@flags.together(flags.rpc(), flags.ipfs(), flags.contract(), flags.confirmations)
@flags.together(flags.key("A funded keystore that pays for gas."), flags.scheduler)
def run(initiator_file: Path, participant_file: tuple[Path, ...], out: Path, **given: Any) -> None:
    """Play every role on your own files.

    One operator holds every secret here, so this is a rehearsal. A file option applies to all
    the files, or to one if it starts with that file's stem and a colon: --drop bank:age.
    """
    from fedlda.files import refuse_existing

    refuse_existing(out)
    _run([initiator_file, *participant_file], out, given)


@click.command()
@click.argument("file", type=flags.TABLE)
@flags.together(flags.ids(), flags.label(), flags.file_columns)
@flags.together(flags.epsilon, flags.exact, flags.exact_ids, flags.accept_exposure)
def check(file: Path, **given: Any) -> None:
    """Show how a file would be used. Nothing is sent.

    It applies the guards of an exact job, unless you give --epsilon.
    """
    from fedlda.compute import open_executor
    from fedlda.tasks.check import check
    from fedlda.tasks.inputs import options_for_one

    reading = options_for_one(file, given["ids"], given["label"], flags.file_options_of(given))
    with open_executor() as executor:
        checked = check(file, reading, flags.terms_of(given), executor)
    say("\n".join(checked.lines))
    if checked.obstacles:
        hints = dict.fromkeys(obstacle.hint for obstacle in checked.obstacles)
        causes = " ".join(obstacle.message for obstacle in checked.obstacles)
        raise InputError(f"A job would stop. {causes}", " ".join([*hints, checked.remark]).strip())


@click.command()
@click.argument("folder", metavar="DIR", type=flags.FOLDER)
@click.argument("files", metavar="FILE...", type=flags.TABLE, nargs=-1, required=True)
@click.option(
    "--out", type=flags.PATH, required=True, metavar="FILE", help=".csv, .tsv or .parquet"
)
@flags.together(flags.reasons, flags.accept_drift, flags.ids(required=False), flags.file_format)
def transform(folder: Path, files: tuple[Path, ...], out: Path, **given: Any) -> None:
    """Apply saved models to new rows, offline.

    Give a run's folder and one file for each party, in the run's order; or a party's folder and
    its own file, for its part alone.
    """
    from fedlda.cli.console import Console
    from fedlda.compute import open_executor
    from fedlda.files import refuse_existing
    from fedlda.tasks.run_folder import load_models
    from fedlda.tasks.transform import A_PART, transform

    refuse_existing(out)
    if out.is_dir() or out.suffix.lower() not in (".csv", ".tsv", ".parquet", ".txt", ""):
        raise InputError("--out names a .csv, .tsv or .parquet file.")
    console, per_file = Console(), flags.file_options_of(given)
    with open_executor(None, console.track) as executor:
        models, ids = load_models(folder), given["ids"]
        reasons, accept_drift = given["reasons"], given["accept_drift"]
        done = transform(models, files, ids, per_file, executor, console, reasons, accept_drift)
        out.parent.mkdir(parents=True, exist_ok=True)
        done.rows.write(out, done.values)
    say(f"Wrote {counted(len(done.rows), 'row')} to {out}.")
    if done.is_part:
        say(A_PART)
    if done.quality:
        say("\n".join(filter(None, [done.quality.verdict(), done.quality.describe()])))


COMMANDS = [demo, run, check, transform]
