"""Files that are whole or absent, and JSON documents that carry a version."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated
from uuid import uuid4

import msgspec

from fedlda.errors import InputError
from fedlda.version import FORMAT


class Versioned(msgspec.Struct):
    version: Annotated[int, msgspec.Meta(ge=1)]


@contextmanager
def written_aside(path: Path, *, mode: int = 0o666) -> Iterator[Path]:
    """Yield a scratch file that takes the place of `path` only once it is complete."""
    scratch = path.with_name(f".{uuid4().hex}.part")
    try:
        scratch.touch(mode, exist_ok=False)
        yield scratch
        _sync(scratch)
        scratch.replace(path)
        if os.name == "posix":
            _sync(path.parent)
    except BaseException:
        scratch.unlink(missing_ok=True)
        raise


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY if os.name == "posix" else os.O_RDWR)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def write_bytes(path: Path, data: bytes, *, mode: int = 0o666) -> None:
    with written_aside(path, mode=mode) as scratch, scratch.open("r+b") as file:
        file.write(data)


def write_json(path: Path, document: object, *, mode: int = 0o666) -> None:
    write_bytes(path, msgspec.json.format(msgspec.json.encode(document)) + b"\n", mode=mode)


def read_json[Document](path: Path, kind: type[Document], newest: int = FORMAT) -> Document:
    try:
        data = path.read_bytes()
        version = msgspec.json.decode(data, type=Versioned).version
        if version > newest:
            raise InputError(f"{path} is in format {version}.", "Upgrade fedlda to open it.")
        return msgspec.json.decode(data, type=kind)
    except FileNotFoundError:
        raise InputError(f"{path.parent} has no {path.name}.") from None
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise damaged(path, error) from None


def damaged(path: Path, cause: object) -> InputError:
    return InputError(f"{path} is damaged: {cause}.", "Restore it from a backup.")


@contextmanager
def locked(file: Path, holder: str) -> Iterator[None]:
    """Keep a second `holder` out of the file's folder."""
    from filelock import FileLock, Timeout  # slow to import, and most commands lock nothing

    lock = FileLock(file)
    try:
        lock.acquire(timeout=0)
    except Timeout:
        running = f"Another {holder} is running on {file.parent}."
        raise InputError(running, "Leave it, or end it.") from None
    try:
        yield
    finally:
        lock.release()


def refuse_existing(path: Path) -> None:
    """Nothing is overwritten: `path` must be absent, or an empty folder."""
    if path.exists() and (not path.is_dir() or any(path.iterdir())):
        held = "holds another job or other files" if path.is_dir() else "exists"
        raise InputError(f"{path} already {held}.", "Name a new place, or move that one away.")
