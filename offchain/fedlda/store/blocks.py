"""What a block store does, and the one that is a folder of files named by CID."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from fedlda.crypto import cid
from fedlda.errors import BadPayload, Reason, ServiceError
from fedlda.jobs.job import Job

_WRITE_IN_PLACE = os.O_WRONLY | os.O_CREAT | getattr(os, "O_BINARY", 0)


@dataclass(frozen=True)
class Patience:
    """Seconds to wait for another node."""

    block: float  # for any progress
    payload: float  # for the whole


class Lost(ServiceError):
    """Blocks that we put were collected before anything pinned them."""


class BlockStore(Protocol):
    def put(self, name: bytes, block: bytes) -> None: ...

    def get(self, name: bytes, cap: int, patience: Patience) -> bytes:
        """The block, checked against its name; or `cap` + 1 bytes of one that is longer."""

    def pin(self, root: bytes, patience: Patience, label: str = "") -> None:
        """Fetch and keep all that `root` links to."""

    def keep(self, root: bytes, block: bytes, label: str = "") -> None:
        """Put our own `root`, and keep all that it links to. May raise `Lost`."""

    def holding(self, label: str) -> BlockStore:
        """The same store, but slower: what is put stays, uncollected, until `let_go`."""

    def let_go(self, label: str) -> None: ...


def label_of(job: Job) -> str:
    """Every label of the job's pins starts with this."""
    return f"fedlda/{job.chain_id}/{job.contract}/{job.number}/"


def missing(name: bytes) -> BadPayload:
    return BadPayload(Reason.UNAVAILABLE, f"block {cid.text(name)} is missing")


def put(store: BlockStore, kind: bytes, block: bytes) -> bytes:
    name = cid.of(kind, block)
    store.put(name, block)
    return name


def fetch(store: BlockStore, name: bytes, cap: int, patience: Patience) -> bytes:
    block = store.get(name, cap, patience)
    if len(block) > cap:
        raise BadPayload(Reason.MALFORMED, f"block {cid.text(name)} is oversized")
    return block


@dataclass(frozen=True)
class FolderStore:
    """Nothing is ever collected from a folder, and its files are as their senders left them."""

    folder: Path
    # Only this process writes there. Its seals then show any damage, and need no second hashing.
    private: bool = False

    def put(self, name: bytes, block: bytes) -> None:
        """No post names a block until it is whole, and a second writer has the same bytes."""
        handle = os.open(self.folder / cid.text(name), _WRITE_IN_PLACE, 0o666)
        with os.fdopen(handle, "wb") as file:
            file.write(block)

    def get(self, name: bytes, cap: int, patience: Patience) -> bytes:
        path, kind = self.folder / cid.text(name), cid.kind_of(name)
        if not path.is_file():
            raise missing(name)
        with path.open("rb") as file:
            block = file.read(min(cap + 1, os.fstat(file.fileno()).st_size))
        sealed_here = self.private and kind == cid.RAW
        if len(block) <= cap and not sealed_here and cid.of(kind, block) != name:
            raise BadPayload(Reason.UNAVAILABLE, f"block {cid.text(name)} does not match its CID")
        return block

    def pin(self, root: bytes, patience: Patience, label: str = "") -> None:
        pass

    def keep(self, root: bytes, block: bytes, label: str = "") -> None:
        self.put(root, block)

    def holding(self, label: str) -> FolderStore:
        return self

    def let_go(self, label: str) -> None:
        pass
