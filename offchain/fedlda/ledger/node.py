"""One connection to a chain's node, and reads that outlast its failures."""

import re
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

import requests
from web3 import Web3
from web3.exceptions import BlockNotFound, Web3Exception, Web3RPCError
from web3.middleware import ExtraDataToPOAMiddleware
from web3.providers import BaseProvider
from web3.types import RPCEndpoint

from fedlda.errors import InputError, ServiceError
from fedlda.ledger.abi import Revert
from fedlda.ledger.provider import Expired
from fedlda.stopwatch import Stopwatch

PATIENCE = 300  # seconds for which a node may fail, or a transaction go unmined
LAG = 5  # seconds for which a node that has gone backwards is taken for a slow replica
LOG_RANGE = 1000
LONGEST_STEP = 60  # a longer gap between two tries means that we were suspended
_FIRST_PATIENCE = 5  # a wrong URL should not take so long to show
_FRESH_SECONDS = 0.025
_RANGE_RETRIES = 3
_TOO_LARGE_OR_SLOW = (408, 413, 504)
_LATEST_TIME = 10**11
# What web3 raises for a failed request, and for a reply of the wrong shape.
_BROKEN = (OSError, Web3Exception, ValueError, TypeError, LookupError, AttributeError)


class Stopped(Exception):
    """The process that shares this connection is giving up."""


class Unusable(ServiceError):
    """The node has failed for as long as our patience lasts."""


class Doubt(Exception):
    """The node's replies do not fit together, and may when we ask again."""


@dataclass(frozen=True)
class Head:
    number: int
    time: int
    hash: bytes
    parent: bytes


def pause_after(waited: float) -> float:
    """A twentieth of the wait so far, up to 1 s. After five minutes it grows again, up to 5 s."""
    return max(min(waited / 20, 1), min(waited / 300, 5), 0.03)


class Node:
    """Safe to share between threads. Each read names its block, so no replica can be behind it."""

    def __init__(
        self, provider: BaseProvider, name: str, confirmations: int = 0, embedded: bool = False
    ) -> None:
        self.web3 = Web3(provider, middleware=[ExtraDataToPOAMiddleware])
        self.name, self.confirmations, self.embedded = name, confirmations, embedded
        self._news, self._looking = threading.Condition(), threading.Lock()
        self._asking = threading.local()
        self.mined = 0  # how many of this process's own transactions have landed
        self._stopped = False
        self.id = self.ask(lambda: int(self.web3.eth.chain_id), patience=_FIRST_PATIENCE)
        self._tip, self._looked = self.head(), (0.0, 0)
        self._behind: Stopwatch | None = None
        # Of the chain's clock over ours. The first block may be old, so it gives only a bound.
        self._lead = max(self._tip.time - time.time(), 0)

    def stop(self) -> None:
        with self._news:
            self._stopped = True
            self._news.notify_all()

    def pause(self, since: float, mined: int | None = None) -> None:
        """Sleep a little, and longer as the wait drags on; but wake when `mined` is out of date."""
        seconds = pause_after(time.monotonic() - since)
        with self._news:
            self._news.wait_for(lambda: self._stopped or mined not in (None, self.mined), seconds)
        self._heed_stop()

    def _heed_stop(self) -> None:
        if self._stopped:
            raise Stopped

    def ask[Answer](self, request: Callable[[], Answer], patience: float | None = None) -> Answer:
        """Until it succeeds. If it asks more itself, any failure starts the whole of it again."""
        if getattr(self._asking, "already", False):
            return request()
        began, failing = time.monotonic(), Stopwatch(LONGEST_STEP)
        while True:
            self._asking.already = True
            try:
                return request()
            except Expired as expired:
                failure: ServiceError = expired
            except (Doubt, *_BROKEN) as error:
                failure = Unusable(
                    f"Cannot use the chain at {self.name} ({_cause(error)}).",
                    "Check the node and `rpc`, then run again.",
                )
            finally:
                self._asking.already = False
            if self.embedded or failing.read() >= (PATIENCE if patience is None else patience):
                raise failure
            self.pause(began - 1)

    def head(self, number: int | None = None) -> Head:
        def request() -> Head:
            block = self.web3.eth.get_block("latest" if number is None else number)
            return Head(
                int(block["number"]), int(block["timestamp"]), block["hash"], block["parentHash"]
            )

        if (head := self.ask(request)).time > _LATEST_TIME:
            raise InputError(
                f"The chain at {self.name} does not count time in seconds, as deadlines need.",
                "GoQuorum's Raft counts nanoseconds; QBFT is fine.",
            )
        return head

    def tip(self, fresh: bool = False) -> Head:
        """The newest block. It goes backwards only once the node has stayed there for a while."""
        return self.ask(lambda: self._look(fresh))

    def _look(self, fresh: bool) -> Head:
        with self._looking:
            (looked_at, mined), now = self._looked, (time.monotonic(), self.mined)
            if not fresh and mined == self.mined and now[0] - looked_at < _FRESH_SECONDS:
                return self._tip
            head, self._looked = self.head(), now
            if head.number < self._tip.number:
                self._behind = self._behind or Stopwatch(LAG / 2)
                if self._behind.read() < LAG:
                    return self._tip
            if head != self._tip:
                self._lead = head.time - time.time()
            self._tip, self._behind = head, None
            return head

    def now(self) -> float:
        """The chain's time, also while it makes no blocks."""
        return time.time() + self._lead

    def block(self, number: int, tip: Head) -> Head:
        return tip if number == tip.number else self.head(number)

    def descends(self, tip: Head, old: Head) -> bool:
        return old.hash == tip.parent or (old.number < tip.number and self.head(old.number) == old)

    def code(self, address: Any) -> bytes:
        return self.ask(lambda: bytes(self.web3.eth.get_code(address, self.tip(fresh=True).number)))

    def price(self) -> int:
        """With no margin: nodes quote from recent blocks, so a margin would feed on itself."""
        return self.ask(lambda: int(self.web3.eth.gas_price))

    def logs(
        self, address: Any, topics: list[Any], first: int, last: int, span: int
    ) -> Iterator[list[Any]]:
        """Range by range, from both ends inwards. Some may be left out: the caller must check.

        A job that waits for days has its events at the two ends, so the caller can stop early.
        """
        from_first = True
        while first <= last:
            span = min(span, last - first + 1)
            start = first if from_first else last - span + 1
            try:
                found = self._range({"address": address, "topics": topics}, start, start + span - 1)
            except _BROKEN as error:
                if span == 1 or not _may_be_too_wide(error):
                    raise
                span //= 2
                self._heed_stop()
                continue
            yield found
            first, last = (first + span, last) if from_first else (first, last - span)
            from_first = not from_first

    def _range(self, query: Any, first: int, last: int) -> list[Any]:
        """A long history takes many requests, so one that is lost does not start them all again."""
        asked = query | {"fromBlock": first, "toBlock": last}
        for _ in range(_RANGE_RETRIES):
            try:
                return list(self.web3.eth.get_logs(asked))
            except (requests.RequestException, ValueError) as error:
                if _may_be_too_wide(error):
                    raise
        return list(self.web3.eth.get_logs(asked))

    def call(
        self, to: str, data: bytes, sender: str | None = None, block: int | None = None
    ) -> bytes:
        def request() -> bytes:
            call = {"to": to, "data": f"0x{data.hex()}"} | ({"from": sender} if sender else {})
            at = hex(self.tip(fresh=True).number if block is None else block)
            # Asked raw, because each kind of node wraps a revert's data in its own way.
            answer = self.web3.provider.make_request(RPCEndpoint("eth_call"), [call, at])
            if error := answer.get("error"):
                raise _revert_in(error) or Web3RPCError(str(error))
            return bytes.fromhex(answer["result"].removeprefix("0x"))

        return self.ask(request)


def _may_be_too_wide(error: BaseException) -> bool:
    """Nodes cap a range of logs, and so do their proxies, by its size or by the time it takes."""
    if isinstance(error, requests.HTTPError) and error.response is not None:
        return error.response.status_code in _TOO_LARGE_OR_SLOW
    return isinstance(error, Web3RPCError | requests.ReadTimeout)


def _revert_in(error: Any) -> Revert | None:
    said = str(error).lower()
    carried = str(error.get("data")).lower() if isinstance(error, dict) else ""
    found = re.findall(r"0x([0-9a-f]{8}(?:[0-9a-f]{64})*)\b", said if "revert" in said else carried)
    if found or "revert" in said:
        return Revert(bytes.fromhex(max(found, key=len, default="")))
    return None


def _cause(error: BaseException) -> str:
    if isinstance(error, requests.HTTPError) and error.response is not None:
        return f"HTTP {error.response.status_code}"
    if isinstance(error, Doubt | Web3RPCError | BlockNotFound):
        return str(error)
    # The text of the others may hold the URL, which may hold a secret.
    return type(error).__name__ if isinstance(error, OSError) else "a malformed reply"


def origin(url: str) -> str:
    """A URL without the places where secrets are put."""
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"


def shareable(url: str) -> str:
    """The URL for a file that may be passed on; empty if it needs a path, which may be a key."""
    parts = urlsplit(url)
    return "" if parts.path.strip("/") or parts.query else origin(url)
