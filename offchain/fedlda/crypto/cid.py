"""Binary CIDv1 with SHA-256: the names that Kubo gives the same blocks."""

import base64
import hashlib

from cbor2 import CBORTag

RAW = bytes.fromhex("01551220")
DAG_CBOR = bytes.fromhex("01711220")
_LINK_TAG = 42


def of(kind: bytes, block: bytes) -> bytes:
    return kind + hashlib.sha256(block).digest()


def kind_of(cid: bytes) -> bytes:
    return cid[:4]


def is_a(kind: bytes, cid: bytes) -> bool:
    return len(cid) == 36 and kind_of(cid) == kind


def text(cid: bytes) -> str:
    return "b" + base64.b32encode(cid).decode().rstrip("=").lower()


def as_link(cid: bytes) -> CBORTag:
    """How DAG-CBOR writes it."""
    return CBORTag(_LINK_TAG, b"\0" + cid)


def from_link(tag: object) -> bytes:
    if isinstance(tag, CBORTag) and tag.tag == _LINK_TAG and isinstance(tag.value, bytes):
        return tag.value[1:]
    raise ValueError("not a link")
