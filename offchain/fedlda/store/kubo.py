"""A Kubo node as a block store."""

import io
import threading
import time
import warnings
from collections.abc import Callable
from contextlib import closing
from ipaddress import ip_address
from typing import Any, TypeVar
from urllib.parse import unquote, urlsplit

import ipfshttpclient
import requests
import urllib3
from ipfshttpclient import exceptions

from fedlda.crypto import cid
from fedlda.errors import InputError, ServiceError
from fedlda.store.blocks import Patience, missing
from fedlda.wire.manifest import BLOCK_BYTES

# The client passes urllib3 an argument that it no longer needs.
warnings.filterwarnings("ignore", "The 'strict' parameter", module="urllib3")

OUTAGE_SECONDS = 60
Answer = TypeVar("Answer")
_BROKEN = (exceptions.Error, requests.RequestException, urllib3.exceptions.HTTPError)


def split_address(address: str) -> tuple[str, tuple[str, str] | None]:
    """A multiaddress, and any user and password, from a multiaddress or an http URL."""
    if address.startswith("/"):
        return address, None
    try:
        url = urlsplit(address)
        port = url.port or {"http": 80, "https": 443}[url.scheme]
    except (ValueError, KeyError):
        raise InputError("`ipfs` must be a multiaddress or an http URL.") from None
    try:
        family = f"ip{ip_address(url.hostname or '').version}"
    except ValueError:
        family = "dns"
    login = (unquote(url.username), unquote(url.password or "")) if url.username else None
    return f"/{family}/{url.hostname}/tcp/{port}/{url.scheme}", login


class KuboStore:
    def __init__(self, address: str) -> None:
        self._given = address
        self.address, self._login = split_address(address)
        self._local = threading.local()

    def __reduce__(self) -> tuple[type, tuple[str]]:
        return KuboStore, (self._given,)

    @property
    def _client(self) -> Any:
        if not hasattr(self._local, "client"):
            # `connect` refuses every Kubo newer than the library.
            self._local.client = ipfshttpclient.Client(
                self.address, session=True, auth=self._login, chunk_size=BLOCK_BYTES, timeout=120
            )
        return self._local.client

    def check(self) -> "KuboStore":
        try:
            self._client.version(timeout=10)
        except exceptions.AddressError:
            raise InputError(f"`ipfs` {self.address} is not the address of an HTTP API.") from None
        except _BROKEN as error:
            raise self._outage(error) from None
        return self

    def put(self, name: bytes, block: bytes) -> None:
        codec = "raw" if cid.is_a(cid.RAW, name) else "dag-cbor"
        options = {"cid-codec": codec, "mhtype": "sha2-256"}
        stored = self._ask(lambda: self._client.block.put(io.BytesIO(block), opts=options))
        if stored["Key"] != cid.text(name):
            raise ServiceError(f"The IPFS node at {self.address} stored a block under another CID.")

    def get(self, name: bytes, cap: int, patience: Patience) -> bytes:
        def read() -> bytes:
            pieces, size = [], 0
            options = {"timeout": f"{patience.block}s"}
            request = self._client.block.get
            with closing(request(cid.text(name), opts=options, stream=True)) as stream:
                for piece in stream:
                    pieces.append(piece)
                    if (size := size + len(piece)) > cap:
                        break
            return b"".join(pieces)[: cap + 1]

        return self._ask(read, wanted=name)

    def pin(self, root: bytes, patience: Patience) -> None:
        def follow() -> None:
            fetched, began = 0, time.monotonic()
            since = began
            request = self._client.pin.add
            with closing(request(cid.text(root), opts={"progress": "true"}, stream=True)) as stream:
                for report in stream:
                    if report.get("Pins"):
                        return
                    if report.get("Progress", 0) > fetched:
                        fetched, since = report["Progress"], time.monotonic()
                    now = time.monotonic()
                    if now - since > patience.block or now - began > patience.payload:
                        break
            raise missing(root)

        if not self._is_pinned(root):  # pinning it again would read every block again
            self._ask(follow, wanted=root)

    def unpin(self, root: bytes) -> bool:
        if pinned := self._is_pinned(root):
            self._ask(lambda: self._client.pin.rm(cid.text(root)))
        return pinned

    def _is_pinned(self, root: bytes) -> bool:
        def look() -> bool:
            try:
                return bool(self._client.pin.ls(cid.text(root), type="recursive")["Keys"])
            except exceptions.ErrorResponse as error:
                if "not pinned" in str(error):
                    return False
                raise

        return self._ask(look)

    def _ask(self, request: Callable[[], Answer], wanted: bytes | None = None) -> Answer:
        """A node that does not answer is our own trouble, not the sender's."""
        give_up = time.monotonic() + OUTAGE_SECONDS
        while True:
            try:
                return request()
            except exceptions.ErrorResponse as error:
                absent = ("deadline exceeded", "not found", "could not find")
                if wanted and any(words in str(error) for words in absent):
                    raise missing(wanted) from None
                if "context canceled" not in str(error):
                    raise ServiceError(f"The IPFS node at {self.address} says: {error}") from None
                broken: Exception = error
            except _BROKEN as error:
                broken = error
            if time.monotonic() > give_up:
                raise self._outage(broken)
            time.sleep(0.5)

    def _outage(self, error: Exception) -> ServiceError:
        return ServiceError(
            f"Cannot use the IPFS node at {self.address} ({type(error).__name__}).",
            "Check that Kubo runs and that this is its API address, then run again.",
        )
