"""Commands to our own Kubo node, and retries that outlast its trouble."""

import secrets
import time
import warnings
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import requests
import urllib3
from ipfshttpclient import exceptions
from ipfshttpclient.http import build_client_sync

from fedlda.crypto import cid
from fedlda.errors import ServiceError
from fedlda.stopwatch import Stopwatch
from fedlda.store import transfer
from fedlda.store.endpoint import Endpoint
from fedlda.store.transfer import SILENCE, Declined

# The client passes urllib3 an argument that it no longer needs.
warnings.filterwarnings("ignore", "The 'strict' parameter", module="urllib3")

OUTAGE_SECONDS = 300
PROBE_SECONDS = 5
_RETRY_SECONDS = 0.25
_BROKEN = (exceptions.Error, urllib3.exceptions.HTTPError, OSError)


class Trouble(Exception):
    """Our own node failed in a way that may pass."""

    def mentions(self, *phrases: str) -> bool:
        return any(phrase in str(self) for phrase in phrases)


@dataclass(frozen=True)
class Api:
    endpoint: Endpoint

    @property
    def title(self) -> str:
        return f"the IPFS node at {self.endpoint.multiaddress}"

    def stream(
        self, command: str, *arguments: str, wait: float = SILENCE, **options: str
    ) -> Generator[Any]:
        """An error after the first item only ends the stream early: Kubo puts it in a trailer."""
        endpoint = self.endpoint
        client = build_client_sync(endpoint.multiaddress, endpoint.path, headers=endpoint.headers)
        with self._translated(command):
            items = client.request(
                command, arguments, opts=options, decoder="json", stream=True, timeout=wait
            )
            with closing(items):
                yield from items

    def ask(self, command: str, *arguments: str, wait: float = SILENCE, **options: str) -> Any:
        answers = list(self.stream(command, *arguments, wait=wait, **options))
        if not answers:
            raise Trouble(f"it gave no answer to {command}")
        return answers[-1]

    def upload(self, name: bytes, block: bytes) -> None:
        with self._translated("dag/import"):
            transfer.upload(self.endpoint, name, block)

    def download(self, name: bytes, search: float) -> bytes:
        with self._translated("block/get"):
            return transfer.download(self.endpoint, name, search)

    def remove_pin(self, name: str, wait: float = SILENCE) -> bool:
        try:
            self.ask("pin/rm", name, wait=wait)
        except Trouble as trouble:
            if trouble.mentions("not pinned"):
                return False
            raise
        return True

    def is_online(self) -> bool:
        """A daemon that was started with offline never asks other nodes."""
        try:
            self.ask("swarm/peering/ls")
        except Trouble as trouble:
            if trouble.mentions("online mode"):
                return False
            raise
        return True

    def prove_writable(self, size: int = 16) -> None:
        """It stores a block, and no garbage collection holds the lock that pinning needs."""
        probe = secrets.token_bytes(size)
        name = cid.of(cid.RAW, probe)
        self.upload(name, probe)
        self.remove_pin(cid.text(name), PROBE_SECONDS)

    def prove_connected(self) -> None:
        """It has a peer, or is set up to have none, as a node that all members share may be."""
        if not self.is_online():
            return
        connected = {peer["Peer"] for peer in self.ask("swarm/peers")["Peers"] or ()}
        wanted = self.ask("swarm/peering/ls")["Peers"] or ()
        if absent := [peer["ID"] for peer in wanted if peer["ID"] not in connected]:
            self._redial(secrets.choice(absent), wanted)
        if not connected and (wanted or self.ask("bootstrap/list")["Peers"]):
            raise Trouble("it has lost all its peers")

    def _redial(self, absent: str, wanted: Any) -> None:
        """Kubo itself may wait ten minutes before it dials a lost peer again."""
        addresses = next(peer["Addrs"] for peer in wanted if peer["ID"] == absent) or [""]
        with suppress(Trouble):
            self.ask("swarm/connect", *(f"{at}/p2p/{absent}" for at in addresses), timeout="1s")

    def persist[Answer](
        self, attempt: Callable[[], Answer], seconds: float | None = None
    ) -> Answer:
        outage = Outage(self, seconds)
        while True:
            try:
                return attempt()
            except Trouble as trouble:
                outage.endure(trouble)

    @contextmanager
    def _translated(self, command: str) -> Iterator[None]:
        try:
            yield
        except Declined as error:
            raise self._declined(command, error.status, str(error)) from None
        except (exceptions.ErrorResponse, exceptions.StatusError) as error:
            original = error.original
            status = (
                original.response.status_code if isinstance(original, requests.HTTPError) else 500
            )
            said = str(error) if isinstance(error, exceptions.ErrorResponse) else ""
            raise self._declined(command, status, said) from None
        except _BROKEN as error:
            raise Trouble(type(error).__name__) from None  # its text may hold the address's path

    def _declined(self, command: str, status: int, said: str) -> Exception:
        if status in (401, 403):
            return ServiceError(
                f"Our credentials for {command} are refused by {self.title} (HTTP {status}).",
                "Put an Authorization header's value, such as Bearer TOKEN, in FEDLDA_IPFS_AUTH.",
            )
        if status in (404, 405):
            return ServiceError(
                f"There is no command {command} on {self.title} (HTTP {status}).",
                "Check that `ipfs` names Kubo's API, not its gateway, and check any path in it.",
            )
        return Trouble(said if said and status == 500 else f"HTTP {status}")


class Outage:
    """A run of troubles. It ends in a `ServiceError`, unless work goes forward first."""

    def __init__(self, api: Api, seconds: float | None = None) -> None:
        self._api, self._seconds = api, OUTAGE_SECONDS if seconds is None else seconds
        self._lasted: Stopwatch | None = None

    def endure(self, trouble: Trouble) -> None:
        self._lasted = self._lasted or Stopwatch(2 * SILENCE)
        if self._lasted.read() >= self._seconds:
            raise ServiceError(
                f"Cannot use {self._api.title} ({trouble}).",
                "Check that Kubo runs, has disk space and peers, and that this is its API address. "
                "Then run again.",
            ) from None
        time.sleep(_RETRY_SECONDS)

    def end(self) -> None:
        self._lasted = None
