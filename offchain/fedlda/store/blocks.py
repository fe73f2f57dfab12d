"""What a block store does, and the one that is a folder of files named by CID."""

from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from fedlda.crypto import cid
from fedlda.errors import BadPayload, Reason, ServiceError
from fedlda.files import write_bytes
from fedlda.jobs.job import Job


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

    def holding(self, label: str) -> "BlockStore":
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

    def put(self, name: bytes, block: bytes) -> None:
        write_bytes(self.folder / cid.text(name), block, durable=False)

    def get(self, name: bytes, cap: int, patience: Patience) -> bytes:
        path = self.folder / cid.text(name)
        if not path.is_file():
            raise missing(name)
        with path.open("rb") as file:
            block = file.read(min(cap + 1, path.stat().st_size))
        if len(block) <= cap and cid.of(cid.kind_of(name), block) != name:
            raise BadPayload(Reason.UNAVAILABLE, f"block {cid.text(name)} does not match its CID")
        return block

    def pin(self, root: bytes, patience: Patience, label: str = "") -> None:
        pass

    def keep(self, root: bytes, block: bytes, label: str = "") -> None:
        self.put(root, block)

    def holding(self, label: str) -> "FolderStore":
        return self

    def let_go(self, label: str) -> None:
        pass
