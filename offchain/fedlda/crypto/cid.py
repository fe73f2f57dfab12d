"""Binary CIDv1 with SHA-256: the names that Kubo gives the same blocks."""

import base64
import hashlib

RAW = bytes.fromhex("01551220")
DAG_CBOR = bytes.fromhex("01711220")


def of(kind: bytes, block: bytes) -> bytes:
    return kind + hashlib.sha256(block).digest()


def kind_of(cid: bytes) -> bytes:
    return cid[:4]


def is_a(kind: bytes, cid: bytes) -> bool:
    return len(cid) == 36 and kind_of(cid) == kind


def text(cid: bytes) -> str:
    return "b" + base64.b32encode(cid).decode().rstrip("=").lower()
