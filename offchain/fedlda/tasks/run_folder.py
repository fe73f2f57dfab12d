"""The layout of the folder that `run` leaves."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import msgspec

from fedlda.files import read_json

INDEX = "run.json"
RECORD = "chain/record.json"
STORE = "store"
CHECKERS = ("coordinator", "auditor")


class RunIndex(msgspec.Struct, frozen=True):
    version: int
    job: Annotated[int, msgspec.Meta(ge=1, le=2**62)]
    contract: str
    parties: list[Annotated[str, msgspec.Meta(pattern=r"^(?!\.\.?$)[^/\\\x00]+$")]]
    addresses: list[str]
    # Where the chain and the store were: None if embedded, empty if the address held a secret.
    rpc: str | None
    ipfs: str | None


def read_index(folder: Path) -> RunIndex:
    return read_json(folder / INDEX, RunIndex)


def member_folder(folder: Path, name: str) -> Path:
    return folder / "members" / name


def distinct_names(stems: Sequence[str]) -> list[str]:
    """Folder names that differ from each other and the roles', whatever the file system's case."""
    names = [*CHECKERS]
    for stem in stems:
        name = base = re.sub(r"[/\\]", "_", stem) if stem.strip(".") else "party"
        number = 1
        while name.casefold() in map(str.casefold, names):
            name = f"{base}-{(number := number + 1)}"
        names.append(name)
    return names[len(CHECKERS) :]
