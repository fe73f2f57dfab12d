"""The layout of the folder that `run` leaves."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import msgspec

from fedlda.agents.folder import MODEL
from fedlda.encoding.model import Model
from fedlda.errors import InputError
from fedlda.files import read_json
from fedlda.tasks.formats import format_of, read_model

INDEX = "run.json"
RECORD = "chain/record.json"
STORE = "store"
CHECKERS = ("coordinator", "auditor")
_FolderName = Annotated[str, msgspec.Meta(pattern=r"^(?!\.\.?$)[^/\\\x00]+$")]


class RunIndex(msgspec.Struct, frozen=True):
    version: int
    job: Annotated[int, msgspec.Meta(ge=1, le=2**62)]
    contract: str
    parties: Annotated[list[_FolderName], msgspec.Meta(min_length=2)]
    addresses: list[str]
    # Where the chain and the store were: None if embedded, empty if the address held a secret.
    rpc: str | None
    ipfs: str | None
    # Added when the job is Done.
    models: list[str] = []  # each party's digest, as on the chain
    summary_signature: str = ""  # by the initiator's key, which is then thrown away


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


def load_models(folder: Path) -> dict[str, Model]:
    """All of a run's, or one data party's."""
    if not (folder / INDEX).exists():
        return {folder.resolve().name: read_model(folder / MODEL)}
    index = read_index(folder)
    models = {name: read_model(member_folder(folder, name) / MODEL) for name in index.parties}
    found = list(models.values())
    one_job = len({model.result_hash for model in found}) == 1
    in_order = [model.seat for model in found] == list(range(len(found[0].ranks)))
    digests = [model.digest for model in found if format_of(model.version).signs_runs]
    if not (one_job and in_order and digests == index.models):
        raise InputError(f"The models in {folder} are not those that its job ended with.")
    return models
