"""Blocks to and from Kubo, on connections that stay open.

These two calls carry all the bytes. So they use ipfshttpclient's session and not its client, which
would read the environment for each block, and hand each one over in 64 pieces.
"""

import os
from functools import cache
from typing import cast

import cbor2
import requests
from ipfshttpclient.requests_wrapper import Session

from fedlda.crypto import cid
from fedlda.store.endpoint import Endpoint

SILENCE = 30  # seconds for which a node may say nothing, beyond any that it was told to search
LARGEST_BLOCK = 4 << 20  # no larger one can cross between nodes
_MESSAGE_BYTES = 1 << 12
_IMPORTING = {"pin-roots": "false", "fast-provide-root": "false", "stats": "true"}


class Declined(Exception):
    """The node answered with an error."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


@cache
def _session(endpoint: Endpoint, process: int) -> requests.Session:
    """One for each process, because a forked one must not use its parent's connections."""
    session = Session()
    session.verify = session.merge_environment_settings(endpoint.origin, {}, None, None, None)[
        "verify"
    ]
    session.family, session.trust_env = endpoint.family, False
    session.headers = endpoint.headers
    return cast(requests.Session, session)


def _post(
    endpoint: Endpoint, command: str, options: dict[str, str], timeout: float, file: bytes = b""
) -> bytes:
    with _session(endpoint, os.getpid()).post(
        f"{endpoint.origin}{endpoint.path}/{command}",
        params=options,
        files={"file": file} if file else None,
        timeout=timeout,
        stream=True,
    ) as response:
        body = response.raw.read(LARGEST_BLOCK + 1)
    if response.status_code != 200:
        raise Declined(response.status_code, body[:_MESSAGE_BYTES].decode(errors="replace"))
    return body


def upload(endpoint: Endpoint, name: bytes, block: bytes) -> None:
    """As a CAR file, which Kubo reads without copying it again and again, and checks."""
    header = cbor2.dumps({"roots": [cid.as_link(name)], "version": 1})
    car = _varint(len(header)) + header + _varint(len(name) + len(block)) + name + block
    if b'"BlockCount":1' not in _post(endpoint, "dag/import", _IMPORTING, SILENCE, car):
        raise ConnectionError("the node did not confirm the block")


def download(endpoint: Endpoint, name: bytes, search: float) -> bytes:
    """The node looks for `search` seconds. If it fails halfway, its reply still looks whole."""
    options = {"arg": cid.text(name), "timeout": f"{search:.3f}s"}
    return _post(endpoint, "block/get", options, search + SILENCE)


def _varint(number: int) -> bytes:
    rest = number >> 7
    return bytes([number & 0x7F | 0x80]) + _varint(rest) if rest else bytes([number])
