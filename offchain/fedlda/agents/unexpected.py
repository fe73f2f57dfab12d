"""An error that nobody foresaw ends the job, so that nobody waits for us or is named as late."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from eth_account.signers.local import LocalAccount

from fedlda.errors import FedldaError, Reason, ServiceError, Unexpected, place_of
from fedlda.jobs.job import Job
from fedlda.ledger.node import Stopped

if TYPE_CHECKING:
    from fedlda.ledger.ledger import Ledger

# Our own nodes, disk or memory failed. The job stands, and can be resumed.
OWN_TROUBLE = (ServiceError, OSError, MemoryError, sqlite3.OperationalError)


@contextmanager
def ending_if_unexpected(ledger: Ledger, account: LocalAccount, job: Job) -> Iterator[None]:
    try:
        yield
    except (FedldaError, Stopped, *OWN_TROUBLE):
        raise
    except BaseException as error:
        # What is no `Exception` only interrupts us, except for a panic in a library's Rust code.
        if not (isinstance(error, Exception) or type(error).__name__ == "PanicException"):
            raise
        ended = ledger.complain(account, job, (), Reason.OTHER)
        whom = job.describe(job.members.index(account.address))
        said = f"An unexpected error stopped {whom}: {place_of(error)}."
        raise Unexpected(said, ended.describe()) from error
