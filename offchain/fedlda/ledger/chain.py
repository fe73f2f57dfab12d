"""Transactions, signed here and seen through to a block."""

import re
import time
from collections.abc import Callable
from typing import Any

import requests
from eth_account.signers.local import LocalAccount
from web3 import HTTPProvider
from web3.exceptions import TransactionNotFound, Web3Exception, Web3RPCError

from fedlda.errors import InputError, ServiceError
from fedlda.ledger.abi import Revert
from fedlda.ledger.node import PATIENCE, Node, origin

STUCK = 30  # seconds after which a waiting transaction is offered at a higher price


class Chain(Node):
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

    def confirmed(self, send: Callable[[], Any]) -> Any:
        """Send until the receipt has its confirmations; again, if a reorganisation undoes it."""
        began, receipt = time.monotonic(), send()
        name = receipt["transactionHash"]
        while self.confirmations:
            receipt = self._receipt(name)
            if receipt and self.head().number >= receipt["blockNumber"] + self.confirmations:
                break
            if not receipt and not self._is_known(name):
                name = send()["transactionHash"]
            self._keep_waiting(began, "makes too few blocks for `confirmations`")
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
                "Pass `key` with a funded account.",
            ) from None


def connect(url: str, authorization: str | None = None, confirmations: int = 0) -> Chain:
    if not re.match(r"https?://[^/?#]", url):
        raise InputError("`rpc` must be an http or https URL.")
    headers = {"Content-Type": "application/json"}
    if authorization:
        headers["Authorization"] = authorization
    provider = HTTPProvider(
        url, {"headers": headers, "timeout": 30}, exception_retry_configuration=None
    )
    return Chain(provider, origin(url), confirmations)
