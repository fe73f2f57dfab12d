"""What a block store does, and the one that is a folder of files named by CID."""

from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from fedlda.crypto import cid
from fedlda.errors import BadPayload, Reason
from fedlda.files import write_bytes


@dataclass(frozen=True)
class Patience:
    """Seconds to wait for another node."""

    block: float  # for any progress
    payload: float  # for the whole


class BlockStore(Protocol):
    def put(self, name: bytes, block: bytes) -> None: ...

    def get(self, name: bytes, cap: int, patience: Patience) -> bytes:
        """At most `cap` + 1 bytes, unchecked."""

    def pin(self, root: bytes, patience: Patience) -> None:
        """Fetch and keep all that `root` links to."""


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
    if cid.of(cid.kind_of(name), block) != name:
        raise BadPayload(Reason.UNAVAILABLE, f"block {cid.text(name)} does not match its CID")
    return block


@dataclass(frozen=True)
class FolderStore:
    folder: Path

    def put(self, name: bytes, block: bytes) -> None:
        write_bytes(self.folder / cid.text(name), block, durable=False)

    def get(self, name: bytes, cap: int, patience: Patience) -> bytes:
        path = self.folder / cid.text(name)
        if not path.is_file():
            raise missing(name)
        with path.open("rb") as file:
            return file.read(min(cap + 1, path.stat().st_size))

    def pin(self, root: bytes, patience: Patience) -> None:
        """Nothing is ever collected from a folder."""
