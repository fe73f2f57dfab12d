"""A participant's table, kept read between jobs."""

import threading
import time
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from copy import copy
from pathlib import Path
from typing import cast

from fedlda.compute.executor import Executor
from fedlda.errors import InputError
from fedlda.files import write_bytes
from fedlda.service.log import log
from fedlda.tables.folders import parts_of
from fedlda.tables.options import Options
from fedlda.tables.sources import naming
from fedlda.tables.table import Table, read_table

_QUIET_SECONDS = 1  # a file that changed more lately may still be being written
_READINGS = 20

Stamp = tuple[tuple[Path, int, int, int], ...]


class Shelf:
    """It keeps the table as training reads it, and each model's entries for it."""

    def __init__(self, file: Path, executor: Executor, room: int, error_file: Path) -> None:
        self._file, self._executor, self._room = file, executor, room
        self._error_file = error_file
        self._lock, self._reading = threading.Lock(), threading.Lock()
        self._stamp: Stamp = ()
        self._kept: dict[Hashable, object] = {}  # the least lately used comes first

    def stamp(self) -> Stamp:
        """It changes whenever the file, or any part of a folder, is written or replaced."""
        with naming(str(self._file)):
            parts = parts_of(self._file, lambda _: None) if self._file.is_dir() else [self._file]
            found = [(part, part.stat()) for part in parts]
        return tuple((part, it.st_ino, it.st_size, it.st_ctime_ns) for part, it in found)

    def read(self, options: Options) -> Table:
        """A copy of its own for one job, which a later change of the file does not touch."""
        return copy(self.made(options, options, _fingerprinted))

    def made[Made](self, key: Hashable, options: Options, make: Callable[[Table], Made]) -> Made:
        """What `make` gives for the file as it is now. It is called once for each file."""
        if (found := self._find(key)) is None:
            with self._reading:
                if (found := self._find(key)) is None:
                    stamp, table = self._read_afresh(options)
                    self._keep(stamp, key, found := make(table))
        return cast(Made, found)

    @contextmanager
    def discreetly(self) -> Iterator[None]:
        """The cause of a failed reading may quote a cell, and so stays out of the log."""
        try:
            yield
        except InputError as error:
            write_bytes(self._error_file, f"{error}\n".encode(), mode=0o600)
            raise InputError(f"Our table cannot be read; {self._error_file} says why.") from None

    def _find(self, key: Hashable) -> object:
        with self._lock:
            if (stamp := self.stamp()) != self._stamp:
                self._stamp, self._kept = stamp, {}
            if (found := self._kept.pop(key, None)) is not None:
                self._kept[key] = found
            return found

    def _read_afresh(self, options: Options) -> tuple[Stamp, Table]:
        for _ in range(_READINGS):
            stamp = self.stamp()
            age = time.time() - max(changed for *_, changed in stamp) / 1e9
            time.sleep(min(max(_QUIET_SECONDS - age, 0), _QUIET_SECONDS))
            try:
                table = read_table(self._file, options, self._executor)
            except InputError:
                if self.stamp() == stamp:
                    raise
                continue
            if self.stamp() == stamp:
                purpose = "training" if options.trained is None else "scoring"
                log(f"Read {self._file} for {purpose}: {len(table.usable):,} rows.")
                return stamp, table
        raise InputError(f"{self._file} keeps changing while it is read.")

    def _keep(self, stamp: Stamp, key: Hashable, made: object) -> None:
        with self._lock:
            kept = [*self._kept.items()] if stamp == self._stamp else []
            self._stamp, self._kept = stamp, dict([*kept, (key, made)][-self._room :])


def _fingerprinted(table: Table) -> Table:
    _ = table.fingerprint  # computed here once, and each copy then has it
    return table
