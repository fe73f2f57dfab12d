"""The initiator's database of its live jobs and of every prediction."""

import sqlite3
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from fedlda.database import open_database
from fedlda.encoding.model import Model

PREDICTIONS = "predictions.sqlite"
_VERSION = 1
_SCHEMA = """
CREATE TABLE IF NOT EXISTS jobs (nonce TEXT PRIMARY KEY, since, model BLOB, job INTEGER);
CREATE TABLE IF NOT EXISTS predictions (id INTEGER PRIMARY KEY, time, job, prediction TEXT);
CREATE INDEX IF NOT EXISTS predictions_by_time ON predictions (time);
CREATE TABLE IF NOT EXISTS asks (
    job INTEGER, id INTEGER, tag BLOB, answer BLOB, cells BLOB, PRIMARY KEY (job, id)
) WITHOUT ROWID;
"""
_AT_ONCE = 1000  # rows in one deletion, so that no prediction waits long


class Ask(NamedTuple):
    """What lay behind a prediction. It is kept only until its job's folder is written."""

    tag: bytes
    answer: bytes
    cells: bytes


@dataclass(frozen=True, repr=False)
class Begun:
    """A job that we have not finished with. It has no number until we have seen it created."""

    nonce: str
    since: int  # the time of a block from before its creation
    model: Model
    number: int | None = None


class Record:
    def __init__(self, out: Path) -> None:
        out.mkdir(parents=True, exist_ok=True)
        # The port's thread has a connection to itself, so that it never waits for a long reading.
        self._front, self._back = (
            open_database(out / PREDICTIONS, _VERSION, _SCHEMA) for _ in range(2)
        )
        self._turn = threading.Lock()

    def close(self) -> None:
        self._front.close()
        self._back.close()

    def store(
        self, time: float, job: int | None, predictions: Iterable[tuple[str, Ask | None]]
    ) -> None:
        """From the port's thread. They are on the disk when this returns."""
        with self._front as database:
            for text, ask in predictions:
                adding = "INSERT INTO predictions VALUES (NULL, ?, ?, ?)"
                row = database.execute(adding, (time, job, text)).lastrowid
                if ask:
                    database.execute("INSERT INTO asks VALUES (?, ?, ?, ?, ?)", (job, row, *ask))

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        with self._turn, self._back:
            yield self._back

    def _run(self, statement: str, *values: object) -> list[Any]:
        with self._transaction() as database:
            return database.execute(statement, values).fetchall()

    def _delete(self, table: str, where: str, value: object) -> None:
        few = f"SELECT id FROM {table} WHERE {where} LIMIT {_AT_ONCE}"
        while self._run(
            f"DELETE FROM {table} WHERE {where} AND id IN ({few}) RETURNING 1", value, value
        ):
            pass

    def keep(self, begun: Begun) -> None:
        model = msgspec.json.encode(begun.model)
        self._run(
            "REPLACE INTO jobs VALUES (?, ?, ?, ?)", begun.nonce, begun.since, model, begun.number
        )

    def unfinished(self) -> list[Begun]:
        rows = self._run("SELECT * FROM jobs ORDER BY job IS NULL, job")
        return [
            Begun(nonce, since, msgspec.json.decode(model, type=Model), number)
            for nonce, since, model, number in rows
        ]

    def finish(self, begun: Begun) -> None:
        self._delete("asks", "job = ?", begun.number)
        self._run("DELETE FROM jobs WHERE nonce = ?", begun.nonce)

    def answers(self, job: int) -> list[tuple[bytes, bytes]]:
        """Each tag that we asked about, with each answer that we got for it."""
        return self._run("SELECT DISTINCT tag, answer FROM asks WHERE job = ?", job)

    def predictions(self, job: int) -> list[tuple[float, str, bytes]]:
        """Of the rows that the job was asked about: the time, the prediction and the cells."""
        joined = "asks JOIN predictions USING (id) WHERE asks.job = ? ORDER BY id"
        return self._run(f"SELECT time, prediction, cells FROM {joined}", job)

    def forget_before(self, time: float) -> None:
        """But for those of a job whose folder is still to be written."""
        self._delete(
            "predictions",
            "time < ? AND NOT EXISTS (SELECT 1 FROM jobs WHERE jobs.job = predictions.job)",
            time,
        )
