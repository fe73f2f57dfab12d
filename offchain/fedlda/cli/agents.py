"""The four agents' commands. Each waits for its turns, and resumes if run again."""

from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from fedlda.cli import flags
from fedlda.cli.output import say
from fedlda.errors import InputError, JobFailed

if TYPE_CHECKING:
    from fedlda.agents.workplace import Workplace
    from fedlda.jobs.history import History

_member = flags.together(
    flags.out, flags.on_contract, flags.from_environment(flags.ipfs), flags.scheduler
)
_data_party = flags.together(
    flags.job,
    click.argument("file", type=flags.TABLE),
    flags.ids(),
    click.option("--model", type=flags.FOLDER, help="In a scoring job: your trained job's folder."),
    flags.epsilon,
    flags.exact,
    flags.joint,
    flags.holdout,
    flags.keep_unmatched,
    flags.accept_drift,
    flags.accept_exposure,
    click.option(
        "--most-ids",
        type=click.IntRange(1),
        metavar="N",
        help="The most IDs that another party may bring to training.  [default: 10,000,000]",
    ),
    flags.file_columns,
    _member,
)


def _seated(role: str, given: dict[str, Any]) -> AbstractContextManager[tuple[Workplace, History]]:
    from fedlda.cli.console import Console
    from fedlda.tasks.seating import seated

    services, account = flags.services_of(given), flags.account_of(given)
    return seated(services, account, given["job"], role, Console())


def _hold_data(role: str, given: dict[str, Any]) -> None:
    from fedlda.tasks.inputs import options_for_one
    from fedlda.tasks.organisation import hold_data

    consent = flags.consent_of(given)
    file = given["file"]
    reading = options_for_one(file, given["ids"], given.get("label"), flags.file_options_of(given))
    with _seated(role, given) as (workplace, history):
        out, model, holdout_by = given["out"], given["model"], given.get("holdout_by")
        summary = hold_data(workplace, history, file, reading, consent, out, model, holdout_by)
    say(summary.describe())


@click.command()
@flags.together(flags.label(), flags.holdout_by, flags.clear_labels, _data_party)
def initiator(**given: Any) -> None:
    """Take part as the data party that has the labels."""
    _hold_data("initiator", given)


@click.command()
@flags.repeated("--coordinator", "ADDR", "Who may coordinate; repeat it for more.  [required]")
@flags.repeated("--auditor", "ADDR", "Who may audit. If you name any, the job must have one.")
@flags.repeated("--trust", "ADDR", "Another participant; repeat it for each.")
@flags.repeated("--reason", "NAME=COL,COL", "In a scoring job, offer these columns as a reason.")
@_data_party
def participant(**given: Any) -> None:
    """Take part with your own columns."""
    if not given["coordinator"]:
        raise InputError(
            "A participant needs `coordinator`: `trust` names only the other participants.",
            "To upgrade, move the coordinator's address from `trust` to `coordinator`, and any "
            "auditor's to `auditor`.",
        )
    _hold_data("participant", given)


@click.command()
@flags.together(flags.job, _member)
def coordinator(out: Path, **given: Any) -> None:
    """Match the rows and solve, without seeing any."""
    from fedlda.agents.coordinator import coordinate

    with _seated("coordinator", given) as (workplace, history):
        summary = coordinate(workplace, history, out)
    say(summary.describe() if summary else f"Job {given['job']} is Done.")


@click.command()
@flags.together(flags.job, _member)
def auditor(out: Path, **given: Any) -> None:
    """Audit a job when it ends, post the verdict, and write the certificate."""
    from fedlda.audit.certificate import CERTIFICATE
    from fedlda.tasks.certifying import audit_to_verdict

    with _seated("auditor", given) as (workplace, history):
        certificate = audit_to_verdict(workplace, history, out)
        ended = workplace.ledger.history(given["job"])
    say(f"{certificate.describe()}\nCertificate: {out / CERTIFICATE}")
    if certificate.verdict != "pass":
        raise JobFailed(f"{ended.describe()} It did not pass its audit.")


COMMANDS = [initiator, participant, coordinator, auditor]
