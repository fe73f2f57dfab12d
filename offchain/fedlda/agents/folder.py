"""A member's own folder: its job secret, and a journal of its posts, so that it can resume."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec
from msgspec.structs import replace

from fedlda.crypto.keys import KEY_BYTES
from fedlda.errors import InputError, JobFailed
from fedlda.files import damaged, locked, read_json, write_json
from fedlda.jobs.history import History
from fedlda.jobs.identity import Identity
from fedlda.jobs.phases import Phase
from fedlda.version import FOLDER_VERSION
from fedlda.wire.messages import Key

MODEL = "model.json"
SUMMARY = "summary.json"
SECRET = "secret.json"
ENDING = "ending.json"
REQUEST = "request.json"  # what `score` notes before it creates its job
_JOURNAL = "journal.json"
_LOCK = ".lock"
_SCRATCH = ".*.part"


class Owner(msgspec.Struct, frozen=True):
    """The member and the job that a folder is for."""

    version: int
    chain_id: int
    contract: str
    job: int
    origin: str
    address: str


class Secret(Owner, frozen=True):
    input: str  # the fingerprint of the only input that this secret's masks may meet
    secret: Key


class Ending(Owner, frozen=True):
    """Takes the secret's place once the job has ended."""

    status: str
    said: str


class Journalled(msgspec.Struct, frozen=True):
    basis: bytes  # a digest of the earlier posts that this one was made from
    manifest: bytes
    words: tuple[bytes, ...]


class Journal(msgspec.Struct, frozen=True):
    version: int
    posts: dict[str, Journalled]


def _read[Owned: Owner](file: Path, kind: type[Owned], history: History) -> Owned:
    stored, job = read_json(file, kind, FOLDER_VERSION), history.job
    place = (job.chain_id, job.contract, job.number, history.origin)
    if (stored.chain_id, stored.contract, stored.job, stored.origin) != place:
        raise InputError(
            f"{file.parent} holds another job: job {stored.job} of contract {stored.contract}, as "
            f"created in block {stored.origin[:12]}.",
            "Each job needs a folder of its own.",
        )
    return stored


def seat_in(path: Path, history: History) -> int:
    """Of the member whose folder this is."""
    file, job = path / (ENDING if (path / ENDING).exists() else SECRET), history.job
    if (address := _read(file, Owner, history).address) not in job.members:
        raise damaged(file, f"its address is not a member of job {job.number}")
    return job.members.index(address)


def identity_in(path: Path, history: History) -> Identity:
    job, seat = history.job, seat_in(path, history)
    if not (path / SECRET).exists():
        raise InputError(
            f"The secret in {path} is erased, so nothing there opens the payloads of job "
            f"{job.number}.",
            "Leave out `auditor` for the public audit. A certificate records the full one.",
        )
    me = Identity(job, seat, _read(path / SECRET, Secret, history).secret)
    if (Phase.JOIN, me.seat) in history.posts and history.word(
        Phase.JOIN, me.seat
    ) != me.public_key:
        raise InputError(f"The secret in {path} is not the one that joined job {job.number}.")
    return me


def is_unused(path: Path) -> bool:
    return {*path.iterdir()} <= {path / _LOCK, path / REQUEST, *path.glob(_SCRATCH)}


class Folder:
    def __init__(self, path: Path, history: History, seat: int) -> None:
        self.path, self._history, self._address = path, history, history.job.members[seat]
        self._journal = Journal(FOLDER_VERSION, {})
        if marks := [path / name for name in (ENDING, SECRET) if (path / name).exists()]:
            if _read(marks[0], Owner, history).address != self._address:
                raise InputError(f"{path} belongs to another member.", "Name your own `out`.")
            if (path / _JOURNAL).exists():
                self._journal = read_json(path / _JOURNAL, Journal, FOLDER_VERSION)
        elif (Phase.JOIN, seat) in history.posts:
            raise InputError(
                f"This key joined job {history.job.number} from another folder than {path}.",
                "Name that `out`. If it is lost, `fedlda withdraw` ends a job that still runs.",
            )
        elif not is_unused(path):
            raise InputError(f"{path} already holds other files.", "Name a new or empty `out`.")
        for left_by_a_crash in path.glob(_SCRATCH):
            left_by_a_crash.unlink()

    @property
    def _owner(self) -> tuple[int, int, str, int, str, str]:
        job = self._history.job
        return (
            FOLDER_VERSION,
            job.chain_id,
            job.contract,
            job.number,
            self._history.origin,
            self._address,
        )

    def ending(self) -> Ending | None:
        file = self.path / ENDING
        return _read(file, Ending, self._history) if file.exists() else None

    def erase_secret(self) -> None:
        """Once the job has ended. That is recorded first, so no second secret is ever drawn."""
        history, file = self._history, self.path / SECRET
        if file.exists():
            if not self.ending():
                ending = Ending(*self._owner, history.phase.title, history.describe())
                write_json(self.path / ENDING, ending)
            file.unlink()

    def identity(self, fingerprint: str) -> Identity:
        history, job = self._history, self._history.job
        if ending := self.ending():  # even if a reorganisation has brought the job back
            raise JobFailed(ending.said, "Our secret for it is erased.")
        if not (self.path / SECRET).exists():
            fresh = Secret(*self._owner, fingerprint, secrets.token_bytes(KEY_BYTES))
            write_json(self.path / SECRET, fresh, mode=0o600)
        if _read(self.path / SECRET, Secret, history).input != fingerprint:
            raise InputError(
                f"The input has changed since this member joined job {job.number}, and a mask must "
                "never meet two inputs.",
                "Resume with the same file and options, or `fedlda withdraw` and create a new job.",
            )
        return identity_in(self.path, history)

    def journalled(self, phase: Phase) -> Journalled | None:
        return self._journal.posts.get(phase.title)

    def journal(self, phase: Phase, entry: Journalled) -> None:
        self._journal = replace(self._journal, posts={**self._journal.posts, phase.title: entry})
        write_json(self.path / _JOURNAL, self._journal)


@contextmanager
def open_folder(path: Path, history: History, seat: int) -> Iterator[Folder]:
    history.job.require_playable()
    if path.exists() and not path.is_dir():
        raise InputError(f"{path} is a file.", "`out` names a folder.")
    path.mkdir(parents=True, exist_ok=True)
    with locked(path / _LOCK, "agent"):
        yield Folder(path, history, seat)


def erase_secret_in(path: Path, history: History, seat: int) -> None:
    """For an ended job of any format."""
    with locked(path / _LOCK, "agent"):
        Folder(path, history, seat).erase_secret()
