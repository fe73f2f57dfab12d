"""One connection to a chain's node, and reads that outlast its failures."""

import re
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, TypeVar
from urllib.parse import urlsplit

import requests
from web3 import Web3
from web3.exceptions import BlockNotFound, Web3Exception, Web3RPCError
from web3.middleware import ExtraDataToPOAMiddleware
from web3.providers import BaseProvider
from web3.types import RPCEndpoint

from fedlda.errors import InputError, ServiceError
from fedlda.ledger.abi import Revert

PATIENCE = 300  # seconds for which a node may fail, or a transaction go unmined
_FIRST_PATIENCE = 5  # a wrong URL should not take so long to show
LOG_RANGE = 1000
_LATEST_TIME = 10**11

Answer = TypeVar("Answer")


class Stopped(Exception):
    """The process that shares this connection is giving up."""


@dataclass(frozen=True)
class Head:
    number: int
    time: int
    hash: bytes
    parent: bytes


class Node:
    """Safe to share between threads."""

    def __init__(
        self, provider: BaseProvider, name: str, confirmations: int = 0, rehearse: bool = True
    ) -> None:
        self.web3 = Web3(provider, middleware=[ExtraDataToPOAMiddleware])
        self.name, self.confirmations = name, confirmations
        self._rehearse = rehearse
        self._news = threading.Condition()
        self.mined = 0  # how many of this process's own transactions have landed
        self._stopped = False
        self.id = self._ask(lambda: self.web3.eth.chain_id, patience=_FIRST_PATIENCE)
        self.head()

    def stop(self) -> None:
        with self._news:
            self._stopped = True
            self._news.notify_all()

    def pause(self, since: float, mined: int | None = None) -> None:
        """Sleep a little, and longer as the wait drags on; but wake when `mined` is out of date."""
        seconds = min(max((time.monotonic() - since) / 10, 0.03), 1)
        with self._news:
            self._news.wait_for(lambda: self._stopped or mined not in (None, self.mined), seconds)
            if self._stopped:
                raise Stopped

    def _ask(self, request: Callable[[], Answer], patience: float | None = None) -> Answer:
        began = time.monotonic()
        while True:
            try:
                return request()
            except requests.HTTPError as error:
                status = 0 if error.response is None else error.response.status_code
                if status in (401, 403):
                    raise self._unauthorised(f"HTTP {status}") from None
                cause = f"HTTP {status}"
            except (Web3RPCError, BlockNotFound) as error:
                cause = str(error)
                if "-32001" in cause and "token" in cause:  # GoQuorum's way of saying 401
                    raise self._unauthorised(cause) from None
            except (requests.RequestException, Web3Exception, ValueError) as error:
                cause = type(error).__name__  # its text holds the URL, which may hold a secret
            if time.monotonic() - began >= (PATIENCE if patience is None else patience):
                raise ServiceError(
                    f"Cannot use the chain at {self.name} ({cause}).",
                    "Check the node and `rpc`, then run again.",
                )
            self.pause(began - 2)

    def _unauthorised(self, cause: str) -> ServiceError:
        return ServiceError(
            f"The node at {self.name} refuses our credentials ({cause}).",
            "Put a current Authorization header's value in FEDLDA_RPC_AUTH, then run again.",
        )

    def head(self, number: int | None = None) -> Head:
        block = self._ask(lambda: self.web3.eth.get_block("latest" if number is None else number))
        if block["timestamp"] > _LATEST_TIME:
            raise InputError(
                f"The chain at {self.name} does not count time in seconds, as deadlines need.",
                "GoQuorum's Raft counts nanoseconds; QBFT is fine.",
            )
        return Head(block["number"], block["timestamp"], block["hash"], block["parentHash"])

    def code(self, address: Any) -> bytes:
        return bytes(self._ask(lambda: self.web3.eth.get_code(address)))

    def price(self) -> int:
        """With no margin: nodes quote from recent blocks, so a margin would feed on itself."""
        return self._ask(lambda: self.web3.eth.gas_price)

    def logs(self, address: Any, topics: list[Any], first: int, last: int) -> Iterator[Any]:
        span = LOG_RANGE

        def next_range() -> tuple[int, list[Any]]:
            nonlocal span
            while True:
                end = min(last, first + span - 1)
                query: Any = {"address": address, "topics": topics}
                try:
                    return end, self.web3.eth.get_logs(query | {"fromBlock": first, "toBlock": end})
                except Web3RPCError:
                    if end == first:
                        raise
                    span = (end - first + 1) // 2  # nodes cap the range

        while first <= last:
            end, found = self._ask(next_range)
            yield from found
            first = end + 1

    def call(self, to: str, data: bytes, sender: str | None = None) -> bytes:
        def request() -> bytes:
            call = {"to": to, "data": f"0x{data.hex()}"} | ({"from": sender} if sender else {})
            # Asked raw, because each kind of node wraps a revert's data in its own way.
            answer = self.web3.provider.make_request(RPCEndpoint("eth_call"), [call, "latest"])
            if "error" not in answer:
                return bytes.fromhex(answer["result"][2:])
            if "revert" not in str(answer["error"]).lower():
                raise Web3RPCError(str(answer["error"]))
            found = re.findall(r"0x([0-9a-f]{8}(?:[0-9a-f]{64})*)\b", str(answer["error"]))
            raise Revert(bytes.fromhex(max(found, key=len, default="")))

        return self._ask(request)


def origin(url: str) -> str:
    """A URL without the places where secrets are put."""
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"


def shareable(url: str) -> str:
    """The URL for a file that may be passed on; empty if it needs a path, which may be a key."""
    parts = urlsplit(url)
    return "" if parts.path.strip("/") or parts.query else origin(url)
