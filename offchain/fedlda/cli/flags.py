"""Options that several commands share, and turning them into values."""

import sys
from collections.abc import Callable
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from fedlda.cli import file_flags
from fedlda.errors import InputError

if TYPE_CHECKING:
    from eth_account.signers.local import LocalAccount

    from fedlda.agents.consent import Consent
    from fedlda.jobs.terms import Terms
    from fedlda.tasks.services import Services

Decorator = Callable[[Any], Any]

PATH = click.Path(path_type=Path)
TABLE = file_flags.TABLE
FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)
JOB = click.IntRange(1, 2**63)


def together[Command: Callable[..., Any]](*decorators: Decorator) -> Callable[[Command], Command]:
    def apply(command: Command) -> Command:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return apply


def flag(name: str, text: str) -> Decorator:
    return click.option(name, is_flag=True, help=text)


def repeated(name: str, metavar: str, text: str, required: bool = False) -> Decorator:
    return click.option(name, multiple=True, metavar=metavar, help=text, required=required)


def ids(required: bool = True) -> Decorator:
    text = "The ID column; repeat it for a composite key."
    return click.option("--id", "ids", multiple=True, required=required, metavar="COL", help=text)


def label(required: bool = False) -> Decorator:
    return click.option("--label", metavar="COL", required=required, help="The class column.")


def rpc(**settings: Any) -> Decorator:
    return click.option("--rpc", metavar="URL", help="A chain node.", **settings)


def ipfs(**settings: Any) -> Decorator:
    text = "Kubo's API, as a multiaddress or an http URL."
    return click.option("--ipfs", metavar="ADDR", help=text, **settings)


def contract(**settings: Any) -> Decorator:
    return click.option("--contract", metavar="ADDR", help="The deployed contract.", **settings)


def key(text: str = "Your keystore file.", **settings: Any) -> Decorator:
    return click.option("--key", type=FILE, help=text, **settings)


def from_environment(option: Callable[..., Decorator]) -> Decorator:
    return option(envvar=f"FEDLDA_{option.__name__.upper()}", show_envvar=True, required=True)


job = click.argument("job", type=JOB)
out = click.option("--out", type=PATH, required=True, metavar="DIR", help="The folder to write.")
as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
scheduler = click.option(
    "--scheduler", metavar="ADDRESS", help="Your own Dask cluster's scheduler."
)
confirmations = click.option(
    "--confirmations",
    type=click.IntRange(0),
    default=0,
    metavar="N",
    help="Blocks to wait before acting, on a chain that can reorganise.",
)
signer = together(from_environment(rpc), from_environment(key), confirmations)
on_contract = together(signer, from_environment(contract))
joint = flag("--joint", "The initiator gets the whole projection.")
clear_labels = flag(
    "--clear-labels", "Send label sets unpadded; participants can tell the true one."
)
accept_exposure = flag("--accept-exposure", "Lift the guards against singling people out.")
exact = flag("--exact", "No noise: the result can give people away.")
epsilon = click.option(
    "--epsilon",
    type=float,
    metavar="E",
    help="Protect the result with noise; less is more private.",
)
keep_unmatched = flag("--keep-unmatched", "Use all the initiator's rows, whoever else holds them.")
holdout = click.option(
    "--holdout", type=float, metavar="F", help="Measure on this fraction, kept out of training."
)
holdout_by = click.option("--holdout-by", metavar="COL", help="Hold out the latest rows by COL.")
accept_drift = flag("--accept-drift", "Score rows that are plainly unlike the training rows.")
reasons = click.option(
    "--reasons", type=int, metavar="K", help="Add the K that moved each row most."
)
exact_ids = flag("--exact-ids", "Match IDs character for character.")
terms = together(
    epsilon,
    exact,
    keep_unmatched,
    holdout,
    click.option("--components", type=int, metavar="K", help="Keep the best K.  [default: all]"),
    click.option("--min-eigenvalue", type=float, metavar="X", help="Keep those above X."),
    click.option(
        "--label-sets", type=int, metavar="Q", help="One true, the rest decoys.  [default: 3]"
    ),
    clear_labels,
    click.option("--shrinkage", metavar="A|auto", help="From 0 to 1.  [default: only if singular]"),
    joint,
    accept_exposure,
    exact_ids,
    click.option("--timeout", type=int, metavar="SECONDS", help="For each phase.  [default: 3600]"),
)
file_format = together(*file_flags.FORMAT.values())
file_columns = together(*file_flags.COLUMNS.values(), file_format)
file_options_of = file_flags.file_options_of


def terms_of(given: dict[str, Any], default_epsilon: float | None = None) -> Terms:
    from fedlda.jobs.terms import Terms, choose_epsilon

    chosen = {f.name: given[f.name] for f in fields(Terms) if given.get(f.name) is not None}
    if chosen.get("shrinkage", "auto") != "auto":
        try:
            chosen["shrinkage"] = float(chosen["shrinkage"])
        except ValueError:
            raise InputError("--shrinkage must be auto, or a number from 0 to 1.") from None
    chosen["epsilon"] = choose_epsilon(
        given.get("epsilon"), given.get("exact", False), default_epsilon
    )
    return Terms(**chosen)


def consent_of(given: dict[str, Any]) -> Consent:
    from fedlda.agents.consent import Consent, Trust
    from fedlda.ledger.accounts import parse_address

    def named(option: str) -> tuple[str, ...]:
        return tuple(map(parse_address, given.get(option, ())))

    terms_of(given | {"exact": False, "clear_labels": False})  # the same ranges hold for a limit
    chosen = {f.name: given[f.name] for f in fields(Consent) if given.get(f.name) is not None}
    chosen["trust"] = Trust(named("coordinator"), named("auditor"), named("trust"))
    offered = (reason.partition("=") for reason in given.get("reason", ()))
    chosen["reasons"] = tuple((name, tuple(columns.split(","))) for name, _, columns in offered)
    return Consent(**chosen)


def services_of(given: dict[str, Any]) -> Services:
    from fedlda.tasks.services import Services

    chosen = {f.name: given[f.name] for f in fields(Services) if given.get(f.name)}
    return Services.with_credentials(**chosen)


def password(confirm: bool = False) -> str:
    from fedlda.tasks.services import stored_password

    if (given := stored_password()) is not None:
        return given
    if not sys.stdin.isatty():
        raise InputError("The key needs a password.", "Set FEDLDA_PASSWORD, or use a terminal.")
    return str(click.prompt("Password", hide_input=True, confirmation_prompt=confirm, err=True))


def account_of(given: dict[str, Any]) -> LocalAccount:
    from fedlda.ledger.accounts import load_account

    return load_account(given["key"], password())
