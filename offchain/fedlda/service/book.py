"""The service's record of its initiators' jobs: what each has used, and what is left to do.

It is a SQLite file, so it survives a kill, and takes no more memory as it grows.
"""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from fedlda.errors import InputError
from fedlda.files import damaged, locked
from fedlda.version import BOOK_VERSION

Use = Literal["training", "scored", "asked"]
BANDS = "bands of "  # with the number of a model's job, this is a use too

_BOOK = ".service.sqlite"
_LOCK = ".service.lock"
_SCHEMA = """
CREATE TABLE IF NOT EXISTS owner (version, chain_id TEXT, contract, address);
CREATE TABLE IF NOT EXISTS cursors (initiator PRIMARY KEY, seen);
CREATE TABLE IF NOT EXISTS duties (job INTEGER PRIMARY KEY);
CREATE TABLE IF NOT EXISTS pins (job INTEGER PRIMARY KEY, ended, next_look);
CREATE TABLE IF NOT EXISTS models (initiator PRIMARY KEY, job);
CREATE TABLE IF NOT EXISTS charges (job, use, initiator, amount, time, PRIMARY KEY (job, use));
CREATE INDEX IF NOT EXISTS charges_by_time ON charges (initiator, use, time);
"""


@dataclass(frozen=True)
class Charge:
    job: int
    use: str
    initiator: str
    amount: int
    time: float  # on the chain's clock


class Book:
    """Safe to share between threads."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database, self._lock = database, threading.RLock()

    def _run(self, statement: str, *values: object) -> list[Any]:
        with self._lock, self._database:
            return self._database.execute(statement, values).fetchall()

    def seen(self, initiator: str) -> int:
        """How many of its jobs we have looked at."""
        found = self._run("SELECT seen FROM cursors WHERE initiator = ?", initiator)
        return int(found[0][0]) if found else 0

    def see(self, initiator: str, job: int, ours: bool) -> None:
        with self._lock, self._database:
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
        with self._lock, self._database:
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
            *(initiator, job),
        )

    def latest_model(self, initiator: str) -> int | None:
        found = self._run("SELECT job FROM models WHERE initiator = ?", initiator)
        return int(found[0][0]) if found else None

    def record(self, charge: Charge) -> None:
        """A job is charged once for each use. Only a larger amount replaces an earlier one."""
        self._run(
            "INSERT INTO charges VALUES (?, ?, ?, ?, ?) ON CONFLICT (job, use) DO UPDATE "
            "SET amount = excluded.amount, time = excluded.time WHERE excluded.amount > amount",
            *(charge.job, charge.use, charge.initiator, charge.amount, charge.time),
        )

    def record_within(self, charge: Charge, limit: int, since: float) -> int | None:
        """If the charge does not fit, it is not recorded, and this gives what does."""
        with self._lock:
            before = "SELECT amount FROM charges WHERE job = ? AND use = ? AND amount >= ?"
            if self._run(before, charge.job, charge.use, charge.amount):
                return None
            ((used,),) = self._run(
                "SELECT total(amount) FROM charges "
                "WHERE initiator = ? AND use = ? AND time > ? AND job != ?",
                *(charge.initiator, charge.use, since, charge.job),
            )
            if used + charge.amount > limit:
                return max(limit - int(used), 0)
            self.record(charge)
            return None

    def record_bands(self, charge: Charge, limit: float, since: float) -> int | None:
        """As `record_within`, where each model counts once."""
        with self._lock:
            ((used,),) = self._run(
                "SELECT total(most) FROM (SELECT max(amount) AS most FROM charges WHERE "
                "initiator = ? AND use GLOB ? AND use != ? AND time > ? GROUP BY use)",
                *(charge.initiator, f"{BANDS}*", charge.use, since),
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
    with (
        locked(out / _LOCK, "service"),
        closing(sqlite3.connect(out / _BOOK, check_same_thread=False)) as database,
    ):
        _claim(database, out / _BOOK, (BOOK_VERSION, str(chain_id), contract, address))
        yield Book(database)


def _claim(database: sqlite3.Connection, path: Path, owner: tuple[int, str, str, str]) -> None:
    try:
        with database:
            database.executescript(_SCHEMA)
            if not (found := database.execute("SELECT * FROM owner").fetchone()):
                database.execute("INSERT INTO owner VALUES (?, ?, ?, ?)", found := owner)
    except sqlite3.DatabaseError as error:
        raise damaged(path, error) from None
    if found != owner:
        version, chain_id, contract, address = found
        raise InputError(
            f"{path.parent} holds the jobs of {address} on contract {contract} of chain "
            f"{chain_id}, in format {version}.",
            "Each key and contract needs a folder of its own.",
        )
