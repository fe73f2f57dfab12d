"""Blocks to and from Kubo. These two calls carry all the bytes, so they bypass ipfshttpclient.

Over HTTP/1.1, Kubo sends a block as 64 small chunks, which cost more to parse than the block costs
to hash and decrypt. Over HTTP/1.0 it sends the bare bytes. A reply that is cut short then looks
whole, so the caller must check the hash.
"""

import os
import secrets
import socket
import ssl
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from functools import cache
from http.client import HTTPConnection, HTTPResponse

import cbor2
from requests.utils import DEFAULT_CA_BUNDLE_PATH

from fedlda.crypto import cid
from fedlda.store.endpoint import Endpoint

SILENCE = 30  # seconds for which a node may say nothing, beyond any that it was told to search
LARGEST_BLOCK = 4 << 20  # no larger one can cross between nodes
_WAKE_BYTES = 1 << 18
_MESSAGE_BYTES = 1 << 12


class Declined(Exception):
    """The node answered with an error."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


@cache
def _trusting(bundle: str | None) -> ssl.SSLContext:
    """The same authorities as ipfshttpclient trusts."""
    return ssl.create_default_context(cafile=bundle or DEFAULT_CA_BUNDLE_PATH)


class _Connection(HTTPConnection):
    _http_vsn_str = "HTTP/1.0"

    def __init__(self, endpoint: Endpoint, timeout: float) -> None:
        super().__init__(endpoint.host, timeout=timeout)
        self._endpoint = endpoint

    def connect(self) -> None:
        if self._endpoint.socket_file:
            self.sock = socket.socket(socket.AF_UNIX)
            self.sock.settimeout(self.timeout)
            self.sock.connect(self._endpoint.socket_file)
            return
        super().connect()
        if self._endpoint.secure:
            context = _trusting(os.environ.get("REQUESTS_CA_BUNDLE"))
            self.sock = context.wrap_socket(self.sock, server_hostname=self.host)
        with suppress(OSError):  # wake for much at once, or the end; Windows has no such option
            self.sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVLOWAT, _WAKE_BYTES)


@contextmanager
def _post(
    endpoint: Endpoint, command: str, timeout: float, file: Sequence[bytes] = ()
) -> Iterator[HTTPResponse]:
    headers, body = dict(endpoint.headers), []
    if file:
        boundary = secrets.token_hex(24)
        opening = f'--{boundary}\r\nContent-Disposition: form-data; name="file"\r\n\r\n'
        body = [opening.encode() + file[0], *file[1:], f"\r\n--{boundary}--\r\n".encode()]
        headers["Content-Type"] = f"multipart/form-data; boundary={boundary}"
    headers["Content-Length"] = str(sum(map(len, body)))
    with closing(_Connection(endpoint, timeout)) as connection:
        # A node that refuses a request may answer and hang up before it has read the body.
        with suppress(BrokenPipeError, ConnectionResetError):
            connection.request("POST", f"{endpoint.path}/{command}", body, headers)
        with connection.getresponse() as response:
            if response.status != 200:
                raise Declined(
                    response.status, response.read(_MESSAGE_BYTES).decode(errors="replace")
                )
            yield response


def upload(endpoint: Endpoint, name: bytes, block: bytes) -> None:
    """As a CAR file, which Kubo reads without copying it again and again, and checks."""
    header = cbor2.dumps({"roots": [cid.as_link(name)], "version": 1})
    framing = _varint(len(header)) + header + _varint(len(name) + len(block)) + name
    command = "dag/import?pin-roots=false&fast-provide-root=false&stats=true"
    with _post(endpoint, command, SILENCE, [framing, block]) as response:
        if b'"BlockCount":1' not in response.read(_MESSAGE_BYTES):
            raise ConnectionError("the node did not confirm the block")


def download(endpoint: Endpoint, name: bytes, expected: int, search: float) -> bytes:
    """The node looks for `search` seconds. A block is usually at most `expected` bytes long."""
    command = f"block/get?arg={cid.text(name)}&timeout={search:.3f}s"
    with _post(endpoint, command, search + SILENCE) as response:
        block = response.read(expected + 1)
        return block + response.read(LARGEST_BLOCK) if len(block) > expected else block


def _varint(number: int) -> bytes:
    rest = number >> 7
    return bytes([number & 0x7F | 0x80]) + _varint(rest) if rest else bytes([number])
