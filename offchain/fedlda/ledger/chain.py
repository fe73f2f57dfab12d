"""One connection to a chain: patient reads, and transactions signed here and seen through."""

import re
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, TypeVar
from urllib.parse import urlsplit

import requests
from eth_account.signers.local import LocalAccount
from web3 import HTTPProvider, Web3
from web3.exceptions import BlockNotFound, TransactionNotFound, Web3Exception, Web3RPCError
from web3.middleware import ExtraDataToPOAMiddleware
from web3.providers import BaseProvider
from web3.types import RPCEndpoint

from fedlda.errors import InputError, ServiceError
from fedlda.ledger.abi import Revert

PATIENCE = 300  # seconds for which a node may fail, or a transaction go unmined
_FIRST_PATIENCE = 5  # a wrong URL should not take so long to show
STUCK = 30  # seconds after which a waiting transaction is offered at a higher price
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


class Chain:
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
                    "Check the node and --rpc, then run again.",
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

    def transact(
        self,
        account: LocalAccount,
        to: str | None,
        data: bytes,
        gas: int,
        value: int = 0,
        rehearse: bool = True,
    ) -> Any:
        """Get one transaction mined, and return its receipt.

        `gas` is given, not estimated: whoever posts last in a phase pays for moving it on.
        """
        began = time.monotonic()
        fields: dict[str, Any] = {"chainId": self.id, "data": data, "gas": gas, "value": value}
        if to:
            fields["to"] = to
        receipt = None
        while receipt is None:
            nonce = self._free_nonce(account)
            if to and data and rehearse and self._rehearse:
                self.call(to, data, account.address)
            receipt = self._see_through(account, fields | {"nonce": nonce}, began)
        with self._news:
            self.mined += 1
            self._news.notify_all()
        if not receipt["status"]:
            if to:
                self.call(to, data, account.address)
            raise Revert(b"")
        return receipt

    def settled(self, send: Callable[[], Any]) -> Any:
        """Send until the receipt has its confirmations; again, if a reorganisation undoes it."""
        began, receipt = time.monotonic(), send()
        name = receipt["transactionHash"]
        while self.confirmations:
            receipt = self._receipt(name)
            if receipt and self.head().number >= receipt["blockNumber"] + self.confirmations:
                break
            if not receipt and not self._is_known(name):
                name = send()["transactionHash"]
            self._keep_waiting(began, "makes too few blocks for --confirmations")
        return receipt

    def _count(self, account: LocalAccount, state: Any) -> int:
        return self._ask(lambda: self.web3.eth.get_transaction_count(account.address, state))

    def _free_nonce(self, account: LocalAccount) -> int:
        """Let what this key has in flight land first: it may be this post, from before a crash."""
        began = time.monotonic()
        while True:
            nonce = self._count(account, "latest")
            if self._count(account, "pending") <= nonce or time.monotonic() - began > STUCK:
                return nonce
            self.pause(began)

    def _see_through(self, account: LocalAccount, fields: dict[str, Any], began: float) -> Any:
        """The receipt, or None if another transaction took the nonce."""
        offers: list[bytes] = []
        price, offered_at = self.price(), 0.0
        while True:
            waited = time.monotonic() - offered_at
            if not offers or waited > STUCK or (waited > 1 and not self._is_known(offers[-1])):
                if offers:
                    price = max(self.price(), -(-price * 9 // 8) if waited > STUCK else price)
                signed = account.sign_transaction(fields | {"gasPrice": price})
                refusal = self._offer(signed.raw_transaction)
                poor = "funds" in refusal.lower() or "exceeds account balance" in refusal
                if poor and price:  # Besu may quote a price on a chain that also takes none
                    signed = account.sign_transaction(fields | {"gasPrice": 0})
                    poor, price = bool(self._offer(signed.raw_transaction)), 0
                if poor:
                    raise ServiceError(
                        f"{account.address} cannot pay for gas on the chain at {self.name}.",
                        "Send it some of the chain's currency, then run again.",
                    )
                offered_at = time.monotonic()
                if signed.hash not in offers:
                    offers.append(signed.hash)
            spent = self._count(account, "latest") > fields["nonce"]
            if spent and (receipt := next(filter(None, map(self._receipt, offers)), None)):
                return receipt
            # A node may index a receipt a moment after it counts the nonce.
            if spent and waited > 1 and not any(map(self._is_known, offers)):
                return None
            self._keep_waiting(began, f"does not mine our transaction. {refusal}".strip())

    def _offer(self, raw: bytes) -> str:
        def request() -> str:
            try:
                self.web3.eth.send_raw_transaction(raw)
            except Web3RPCError as error:
                return str(error)  # it may be known, or mined, already: the receipt will tell
            return ""

        return self._ask(request)

    def _lookup(self, find: Callable[[Any], Any], name: bytes) -> Any:
        def request() -> Any:
            try:
                return find(name)
            except TransactionNotFound:
                return None

        return self._ask(request)

    def _receipt(self, name: bytes) -> Any:
        return self._lookup(self.web3.eth.get_transaction_receipt, name)

    def _is_known(self, name: bytes) -> bool:
        return self._lookup(self.web3.eth.get_transaction, name) is not None

    def _keep_waiting(self, began: float, trouble: str) -> None:
        if time.monotonic() - began > PATIENCE:
            raise ServiceError(f"The chain at {self.name} {trouble}", "Check it, then run again.")
        self.pause(began)

    def fund_from_node(self, address: str, value: int) -> None:
        """From a test chain's unlocked account."""
        eth: Any = self.web3.eth
        try:
            sent = eth.send_transaction({"from": eth.accounts[0], "to": address, "value": value})
            eth.wait_for_transaction_receipt(sent, PATIENCE, 0.02)
        except (IndexError, Web3Exception, requests.RequestException):
            raise InputError(
                f"The chain at {self.name} has no unlocked account to pay for gas.",
                "Pass --key with a funded account.",
            ) from None


def origin(url: str) -> str:
    """A URL without the places where secrets are put."""
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"


def shareable(url: str) -> str:
    """The URL for a file that may be passed on; empty if it needs a path, which may be a key."""
    parts = urlsplit(url)
    return "" if parts.path.strip("/") or parts.query else origin(url)


def connect(url: str, authorization: str | None = None, confirmations: int = 0) -> Chain:
    if not re.match(r"https?://[^/?#]", url):
        raise InputError("--rpc must be an http or https URL.")
    headers = {"Content-Type": "application/json"}
    if authorization:
        headers["Authorization"] = authorization
    provider = HTTPProvider(
        url, {"headers": headers, "timeout": 30}, exception_retry_configuration=None
    )
    return Chain(provider, origin(url), confirmations)
