"""Commands that set up, watch and audit jobs on a shared chain."""

import os
from pathlib import Path
from typing import Any

import click

from fedlda.cli import flags
from fedlda.cli.flags import from_environment
from fedlda.cli.output import say, say_json
from fedlda.errors import InputError, Reason

_reader = flags.together(from_environment(flags.rpc), from_environment(flags.contract))


@click.command()
@click.argument("key_file", type=flags.PATH)
@click.option(
    "--new-password",
    type=flags.PATH,
    metavar="FILE",
    help="Make a random password too, and write it to FILE, for FEDLDA_PASSWORD_FILE.",
)
def keygen(key_file: Path, new_password: Path | None) -> None:
    """Make an encrypted key, and print its address."""
    from fedlda.ledger.accounts import new_account, save_account, save_with_new_password

    for file in (key_file, new_password):
        if file and file.exists():
            raise InputError(f"{file} already exists.", "Name a new file.")
    account = new_account()
    if not new_password:
        save_account(key_file, account, flags.password(confirm=True))
    elif new_password.resolve() == key_file.resolve():
        raise InputError("The key and its password need a file each.")
    else:
        save_with_new_password(key_file, account, new_password)
    say(account.address)


@click.command()
@flags.signer
def deploy(**given: Any) -> None:
    """Deploy the contract, and print its address."""
    from fedlda.ledger.ledger import Ledger

    say(Ledger.deploy(flags.services_of(given).chain(), flags.account_of(given)).address)


@click.command()
@flags.repeated("--participant", "ADDR", "Another data party; repeat it for each.")
@click.option("--coordinator", metavar="ADDR", required=True, help="Who matches and solves.")
@click.option("--auditor", metavar="ADDR", help="Who can check the coordinator's work.")
@click.option("--score", "scores", type=flags.JOB, metavar="JOB", help="Score with JOB's models.")
@flags.together(flags.terms, flags.on_contract)
def create(
    participant: tuple[str, ...], coordinator: str, auditor: str | None, **given: Any
) -> None:
    """Create a job with you as initiator, and print its number.

    A training job is protected at epsilon 4, unless you give --epsilon or --exact.
    """
    from fedlda.jobs.terms import DEFAULT_EPSILON
    from fedlda.ledger.accounts import parse_address
    from fedlda.ledger.ledger import Unconfirmed
    from fedlda.tasks.creation import describe_spending, scoring_terms

    participants = [parse_address(address) for address in participant]
    coordinator, auditor = parse_address(coordinator), parse_address(auditor) if auditor else None
    scores = given["scores"]
    terms = (
        flags.terms_of(given | {"joint": True})
        if scores
        else flags.terms_of(given, DEFAULT_EPSILON)
    )
    ledger = flags.services_of(given).ledger().verified().for_new_jobs()
    account = flags.account_of(given)
    if scores:
        trained = ledger.history(scores).job
        same = [trained.members[seat] for seat in trained.participants]
        participants = same if sorted(participants) in ([], sorted(same)) else participants
        terms = scoring_terms(trained, terms)
    else:
        say(terms.promise(), err=True)
        say(describe_spending(ledger, account.address, participants, terms), err=True)
    try:
        say(str(ledger.create(account, participants, coordinator, auditor, terms)))
    except Unconfirmed as error:
        say(str(error.job))
        raise


@click.command()
@flags.together(flags.job, flags.as_json, _reader)
def status(job: int, as_json: bool, **given: Any) -> None:
    """Show a job's phase, who is awaited, and until when."""
    from fedlda.report.status import status_of

    ledger = flags.services_of(given).ledger().verified()
    found = status_of(ledger.history(job), ledger.now())
    say_json(found) if as_json else say(found.describe())


@click.command()
@flags.together(flags.job, flags.on_contract)
def withdraw(job: int, **given: Any) -> None:
    """End a running job for everyone, blaming nobody."""
    ledger, account = flags.services_of(given).ledger().verified(), flags.account_of(given)
    history = ledger.history(job)
    if not history.running:
        raise InputError(history.describe())
    say(ledger.complain(account, history.job, (), Reason.OWN_DATA).describe())


@click.command()
@click.argument("target", metavar="DIR|JOB")
@click.option("--auditor", type=flags.FOLDER, help="The auditor's folder, for a full audit.")
@flags.together(flags.as_json, flags.rpc(), flags.ipfs(), flags.contract())
def audit(target: str, auditor: Path | None, as_json: bool, **given: Any) -> None:
    """Check a run's folder, or a job on a live chain.

    For a JOB, --rpc, --ipfs and --contract may come from the environment, as for the agents.
    """
    from fedlda.cli.console import Console
    from fedlda.compute import open_executor
    from fedlda.tasks.audit_run import audit_run
    from fedlda.tasks.auditing import audit_job
    from fedlda.tasks.run_folder import INDEX

    with open_executor(None, Console().track) as executor:
        if (Path(target) / INDEX).exists():
            found = audit_run(Path(target), flags.services_of(given), executor, auditor)
        elif target.isdecimal() and len(target) < 19:
            known = {
                n: value or os.environ.get(f"FEDLDA_{n.upper()}") for n, value in given.items()
            }
            services = flags.services_of(known)
            ledger, store = services.ledger(), services.kubo()
            found = audit_job(ledger, int(target), store, executor, auditor)
        else:
            raise InputError(f"{target} is neither a job's number nor the folder of a run.")
    say_json(found) if as_json else say(found.describe())
    click.get_current_context().exit(0 if found.ok else 1)


@click.command()
@click.argument("files", metavar="CERTIFICATE...", type=flags.FILE, nargs=-1, required=True)
@flags.rpc(envvar="FEDLDA_RPC", show_envvar=True)
@flags.contract(envvar="FEDLDA_CONTRACT", show_envvar=True)
@flags.repeated("--auditor", "ADDR", "An auditor whose signature you trust; repeat it for more.")
@flags.as_json
def verify(files: tuple[Path, ...], auditor: tuple[str, ...], as_json: bool, **given: Any) -> None:
    """Check auditors' certificates, and add up what each participant was found for.

    Say what you trust: a contract on a chain, an auditor, or both.
    """
    from fedlda.tasks.verifying import verify_files

    found = verify_files(files, flags.services_of(given), auditor)
    say_json(found) if as_json else say(found.describe())
    click.get_current_context().exit(0 if found.ok else 1)


@click.command()
@flags.together(flags.job, _reader, from_environment(flags.ipfs))
@flags.flag("--force", "Unpin though the auditor has given no verdict.")
@click.option("--out", type=flags.FOLDER, metavar="DIR", help="Your folder: erase its secret too.")
def unpin(job: int, force: bool, out: Path | None, **given: Any) -> None:
    """Let your IPFS node drop an ended job's payloads."""
    from fedlda.tasks.unpinning import unpin_job

    services = flags.services_of(given)
    removed = unpin_job(services.ledger().verified().history(job), services.kubo(), force, out)
    say(f"Unpinned {removed} payloads of job {job}. `ipfs repo gc` frees their space.")
    if out:
        say(f"The secret in {out} is erased.")


COMMANDS = [audit, verify, keygen, deploy, create, status, withdraw, unpin]
