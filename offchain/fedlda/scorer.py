"""`fedlda.score`: the initiator's side of a scoring job, for a program that stays running."""

import os
from contextlib import ExitStack, suppress
from functools import cache, lru_cache
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Lock, Semaphore
from typing import Unpack

import polars as pl
from eth_account.signers.local import LocalAccount

from fedlda.agents.workplace import Workplace
from fedlda.calling import Log, TableLike, as_list, known_options, like, sources_of
from fedlda.compute import open_executor
from fedlda.errors import FedldaError, InputError, Reason, ServiceError
from fedlda.jobs.job import Job
from fedlda.ledger.accounts import load_account
from fedlda.ledger.ledger import Ledger
from fedlda.tables.options import FileOptions, Names
from fedlda.tasks import score as scoring
from fedlda.tasks.inputs import options_for_one
from fedlda.tasks.services import Services, stored_password

_opening = Lock()  # so that calls from several threads share one key and one connection
# A key sends one transaction at a time, so more jobs would only queue while their deadlines ran.
_JOBS_AT_ONCE = 2


def score(
    model: str | PathLike[str],
    table: TableLike,
    *,
    out: str | PathLike[str] | None = None,
    id: Names = (),
    coordinator: str | None = None,
    auditor: str | None = None,
    no_auditor: bool = False,
    timeout: int = scoring.DEFAULT_TIMEOUT,
    reasons: int | None = None,
    accept_drift: bool = False,
    key: str | PathLike[str] | None = None,
    password: str | None = None,
    rpc: str | None = None,
    ipfs: str | None = None,
    contract: str | None = None,
    confirmations: int = 0,
    scheduler: str | None = None,
    **options: Unpack[FileOptions],
) -> TableLike:
    """As `fedlda score`: IDs, `ld1`..`ldk`, `predicted` and `p_CLASS`, for the rows with a score.

    The key and the nodes come from the same environment variables, unless they are given. Without
    `out`, no folder is kept, so a job that is interrupted is ended and cannot be resumed.
    """
    (source,) = sources_of([table], ["table"])
    reading = options_for_one(source, as_list(id), None, known_options(options, FileOptions))
    services = Services.with_credentials(
        rpc=rpc or os.environ.get("FEDLDA_RPC"),
        ipfs=ipfs or os.environ.get("FEDLDA_IPFS"),
        contract=contract or os.environ.get("FEDLDA_CONTRACT"),
        confirmations=confirmations,
    )
    choices = scoring.Choices(coordinator, auditor, no_auditor, timeout)
    with ExitStack() as stack:
        executor = stack.enter_context(open_executor(scheduler))
        applicants = scoring.read_applicants(
            Path(model), source, reading, executor, accept_drift, reasons
        )
        applicants.table.typed = True  # so the scores are written as Parquet, and keep their types
        services = scoring.on_contract_of(applicants.model, services)
        with _opening:
            account, ledger = _account(key, password), _ledger(services)
            turns = _turns(account.address, ledger.chain.id)
        stack.enter_context(turns)
        stack.callback(ledger.forget, applicants.model.job)
        folder = Path(out or stack.enter_context(TemporaryDirectory(prefix="fedlda-")))

        def on_job(job: Job) -> None:
            stack.callback(ledger.forget, job.number)
            if not out:
                stack.push(lambda _, error, __: _withdraw(ledger, account, job, error))

        log = Log()
        workplace = Workplace(account, ledger, services.kubo(), executor, log)
        summary = scoring.score_applicants(workplace, applicants, choices, folder, on_job)
        log.notice(summary.describe())
        if not (written := folder / "reduced.parquet").exists():
            raise InputError(f"{folder} has no {written.name}.", "Name a new `out`.")
        return like(table, pl.read_parquet(written.read_bytes()))


def _withdraw(ledger: Ledger, account: LocalAccount, job: Job, error: BaseException | None) -> None:
    """So that the partners do not wait for us. With a node down, it would only delay us."""
    if error and not isinstance(error, ServiceError):
        with suppress(FedldaError):
            ledger.complain(account, job, (), Reason.OTHER)


def _account(key: str | PathLike[str] | None, password: str | None) -> LocalAccount:
    if not (key := key or os.environ.get("FEDLDA_KEY")):
        raise InputError("`key` is needed.", "Pass it, or set FEDLDA_KEY.")
    if (password := stored_password() if password is None else password) is None:
        raise InputError("The key needs a password.", "Pass `password`, or set FEDLDA_PASSWORD.")
    if not Path(key).is_file():
        raise InputError("`key` must name a keystore file.", "`fedlda keygen` makes one.")
    return _unlocked(Path(key), Path(key).read_bytes(), password)


@lru_cache(maxsize=8)
def _unlocked(path: Path, content: bytes, password: str) -> LocalAccount:
    """`content` is there so that a file that is replaced is opened again."""
    return load_account(path, password)


@cache
def _turns(address: str, chain_id: int) -> Semaphore:
    return Semaphore(_JOBS_AT_ONCE)


@lru_cache(maxsize=8)
def _ledger(services: Services) -> Ledger:
    return services.ledger().verified()
