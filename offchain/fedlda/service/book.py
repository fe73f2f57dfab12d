"""The service's record of its initiators' jobs: what each has used, and what is left to do.

It is a SQLite file, so it survives a kill, and takes no more memory as it grows.
"""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import astuple, dataclass, replace
from pathlib import Path
from typing import Any, Literal

from fedlda.errors import InputError, ServiceError
from fedlda.files import locked
from fedlda.version import BOOK_VERSION

Use = Literal["training", "scored", "asked"]
BANDS = "bands of "  # with the number of a model's job, this is a use too

BOOK = ".service.sqlite"
_LOCK = ".service.lock"
# Each version so far has only added tables, so this also migrates an older book.
_SCHEMA = """
CREATE TABLE IF NOT EXISTS owner (version, chain_id TEXT, contract, address);
CREATE TABLE IF NOT EXISTS cursors (initiator PRIMARY KEY, seen);
CREATE TABLE IF NOT EXISTS last_nonces (initiator PRIMARY KEY, nonce TEXT);
CREATE TABLE IF NOT EXISTS duties (job INTEGER PRIMARY KEY);
CREATE TABLE IF NOT EXISTS pins (job INTEGER PRIMARY KEY, ended, next_look);
CREATE TABLE IF NOT EXISTS models (initiator PRIMARY KEY, job);
CREATE TABLE IF NOT EXISTS known_ids (model INTEGER PRIMARY KEY, sample BLOB);
CREATE TABLE IF NOT EXISTS charges (job, use, initiator, amount, time, PRIMARY KEY (job, use));
CREATE INDEX IF NOT EXISTS charges_by_time ON charges (initiator, use, time);
"""


class BrokenBook(ServiceError):
    """Its file is damaged, or cannot be written."""


class _Damaged(BrokenBook):
    exit_status = InputError.exit_status  # a restart would not help

    def __init__(self, path: Path, cause: object) -> None:
        super().__init__(
            f"Our database, {path}, is damaged: {cause}.",
            "Restore it from a backup. Or remove it, and the service counts its quotas again.",
        )


@dataclass(frozen=True)
class Charge:
    job: int
    use: str
    initiator: str
    amount: int
    time: float  # on the chain's clock


class Book:
    """Safe to share between threads."""

    def __init__(self, database: sqlite3.Connection, path: Path) -> None:
        self._database, self._path, self._lock = database, path, threading.RLock()

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        with self._lock, _explaining(self._path), self._database:
            yield

    def _run(self, statement: str, *values: object) -> list[Any]:
        with self._transaction():
            return self._database.execute(statement, values).fetchall()

    def seen(self, initiator: str) -> int:
        """How many of its jobs we have looked at."""
        found = self._run("SELECT seen FROM cursors WHERE initiator = ?", initiator)
        return int(found[0][0]) if found else 0

    def last_nonce(self, initiator: str) -> str:
        """That of the last of those, which tells it from another chain's job."""
        found = self._run("SELECT nonce FROM last_nonces WHERE initiator = ?", initiator)
        return str(found[0][0]) if found else ""

    def see(self, initiator: str, job: int, nonce: str, ours: bool) -> None:
        with self._transaction():
            self._database.execute("REPLACE INTO last_nonces VALUES (?, ?)", (initiator, nonce))
            if ours:
                self._database.execute("REPLACE INTO duties VALUES (?)", (job,))
            self._database.execute(
                "INSERT INTO cursors VALUES (?, 1) "
                "ON CONFLICT (initiator) DO UPDATE SET seen = seen + 1",
                (initiator,),
            )

    def duties(self) -> list[int]:
        """The jobs that we have not finished with, oldest first."""
        return [job for (job,) in self._run("SELECT job FROM duties ORDER BY job")]

    def finish(self, job: int, ended: float | None) -> None:
        """`ended` is given for a job whose payloads our node may hold."""
        with self._transaction():
            self._database.execute("DELETE FROM duties WHERE job = ?", (job,))
            if ended is not None:
                self._database.execute("REPLACE INTO pins VALUES (?, ?, 0)", (job, ended))

    def pinned(self, ended_before: float, now: float) -> list[tuple[int, float]]:
        """Each job that is due to be unpinned, and when it ended."""
        due = "SELECT job, ended FROM pins WHERE ended <= ? AND next_look <= ? ORDER BY job"
        return self._run(due, ended_before, now)

    def keep_pinned(self, job: int, until: float) -> None:
        self._run("UPDATE pins SET next_look = ? WHERE job = ?", until, job)

    def unpinned(self, job: int) -> None:
        self._run("DELETE FROM pins WHERE job = ?", job)

    def trained(self, initiator: str, job: int) -> None:
        self._run(
            "INSERT INTO models VALUES (?, ?) "
            "ON CONFLICT (initiator) DO UPDATE SET job = max(job, excluded.job)",
            initiator,
            job,
        )

    def latest_model(self, initiator: str) -> int | None:
        found = self._run("SELECT job FROM models WHERE initiator = ?", initiator)
        return int(found[0][0]) if found else None

    def record(self, charge: Charge) -> None:
        """A job is charged once for each use. Only a larger amount replaces an earlier one."""
        self._run(
            "INSERT INTO charges VALUES (?, ?, ?, ?, ?) ON CONFLICT (job, use) DO UPDATE "
            "SET amount = excluded.amount, time = excluded.time WHERE excluded.amount > amount",
            *astuple(charge),
        )

    def record_within(self, charge: Charge, least: int, limit: int, since: float) -> int:
        """How much of it fits. That is recorded if it is at `least` so much, and then stands."""
        with self._lock:
            before = "SELECT amount FROM charges WHERE job = ? AND use = ? AND amount >= ?"
            if found := self._run(before, charge.job, charge.use, least):
                return min(int(found[0][0]), charge.amount)
            ((used,),) = self._run(
                "SELECT total(amount) FROM charges "
                "WHERE initiator = ? AND use = ? AND time > ? AND job != ?",
                charge.initiator,
                charge.use,
                since,
                charge.job,
            )
            if (fits := min(charge.amount, max(limit - int(used), 0))) >= least:
                self.record(replace(charge, amount=fits))
            return fits

    def lower(self, job: int, use: str, amount: int, time: float) -> None:
        lowering = "UPDATE charges SET amount = min(amount, ?), time = min(time, ?)"
        self._run(f"{lowering} WHERE job = ? AND use = ?", amount, time, job, use)

    def known_ids(self, model: int) -> bytes:
        """A keyed sample of the IDs in the last file that we accepted for that model."""
        found = self._run("SELECT sample FROM known_ids WHERE model = ?", model)
        return bytes(found[0][0]) if found else b""

    def know_ids(self, model: int, sample: bytes) -> None:
        self._run("REPLACE INTO known_ids VALUES (?, ?)", model, sample)

    def record_bands(self, charge: Charge, limit: float, since: float) -> int | None:
        """Each model counts once. If this one does not fit, this gives how much would."""
        with self._lock:
            ((used,),) = self._run(
                "SELECT total(most) FROM (SELECT max(amount) AS most FROM charges WHERE "
                "initiator = ? AND use GLOB ? AND use != ? AND time > ? GROUP BY use)",
                charge.initiator,
                f"{BANDS}*",
                charge.use,
                since,
            )
            if used + charge.amount > limit:
                return int(max(limit - used, 0))
            self.record(charge)
            return None

    def refund(self, job: int, use: str) -> None:
        self._run("DELETE FROM charges WHERE job = ? AND use = ?", job, use)


@contextmanager
def open_book(out: Path, chain_id: int, contract: str, address: str) -> Iterator[Book]:
    out.mkdir(parents=True, exist_ok=True)
    path = out / BOOK
    with locked(out / _LOCK, "service"):
        with _explaining(path):
            database = sqlite3.connect(path, check_same_thread=False)
        with closing(database):
            with _explaining(path), database:
                _claim(database, path, (str(chain_id), contract, address))
            yield Book(database, path)


@contextmanager
def _explaining(path: Path) -> Iterator[None]:
    try:
        yield
    except sqlite3.OperationalError as error:
        if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:  # as during a backup
            raise ServiceError(f"{path} is locked by another program.") from None
        if error.sqlite_errorcode == sqlite3.SQLITE_ERROR:  # a table is gone, as in an emptied file
            raise _Damaged(path, error) from None
        hint = "Check its disk, then start the service again."
        raise BrokenBook(f"Our database, {path}, cannot be used: {error}.", hint) from None
    except sqlite3.DatabaseError as error:
        raise _Damaged(path, error) from None


def _claim(database: sqlite3.Connection, path: Path, owner: tuple[str, str, str]) -> None:
    if database.execute("PRAGMA quick_check").fetchall() != [("ok",)]:
        raise _Damaged(path, "it fails its integrity check")
    database.executescript(_SCHEMA)
    version, *found = database.execute("SELECT * FROM owner").fetchone() or (0, *owner)
    if version > BOOK_VERSION:
        raise InputError(f"{path} is of version {version}.", "Upgrade fedlda to open it.")
    if tuple(found) != owner:
        chain_id, contract, address = found
        raise InputError(
            f"{path.parent} holds the jobs of {address} on contract {contract} of chain "
            f"{chain_id}.",
            "Each key and contract needs a folder of its own.",
        )
    if version < BOOK_VERSION:
        database.execute("DELETE FROM owner")
        database.execute("INSERT INTO owner VALUES (?, ?, ?, ?)", (BOOK_VERSION, *owner))
