"""Transactions, signed here and seen through to a block."""

import re
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import requests
from eth_account.signers.local import LocalAccount
from web3.exceptions import TransactionNotFound, Web3Exception, Web3RPCError
from web3.providers import BaseProvider
from web3.types import RPCEndpoint

from fedlda.errors import InputError, ServiceError
from fedlda.ledger.abi import Revert
from fedlda.ledger.node import LAG, LONGEST_STEP, PATIENCE, Node, origin
from fedlda.ledger.provider import Authorization, NotOffered, Provider
from fedlda.stopwatch import Stopwatch

STUCK = 30  # seconds after which a waiting transaction is offered at a higher price
# Refusals that neither waiting nor a higher price can change, in the words of Besu and of geth.
_FOR_GOOD = re.compile(
    r"not authorized|permission|intrinsic gas|block gas limit|gas limit cap|chain ?id|"
    r"invalid (signature|sender)|transaction type|fee cap exceeded|configured cap|oversized",
    re.IGNORECASE,
)


class Wait:
    """Pauses between looks at the chain, until patience runs out.

    Each of the next `blocks` blocks renews it, for a wait that must last so many.
    """

    def __init__(self, node: Node, blocks: int = 0) -> None:
        self._node, self._began, self._waited = node, time.monotonic(), Stopwatch(LONGEST_STEP)
        self._blocks, self._highest = blocks, 0

    def go_on(self, trouble: str) -> None:
        if self._blocks > 0 and (number := self._node.tip().number) > self._highest:
            self._blocks -= number - (self._highest or number)
            self._highest, self._waited = number, Stopwatch(LONGEST_STEP)
        if self._waited.read() > PATIENCE:
            message = f"The chain at {self._node.name} {trouble}"
            raise ServiceError(message, "Check it, then run again.")
        self._node.pause(self._began)


@dataclass(frozen=True)
class _Offer:
    """A transaction, as it was last handed to the node."""

    name: bytes
    price: int
    block: int  # the newest at the time
    refusal: str
    unpaid: bool = False  # it is free only because the account cannot pay the quoted price
    made: float = field(default_factory=time.monotonic)

    @property
    def age(self) -> float:
        return time.monotonic() - self.made

    @property
    def is_stuck(self) -> bool:
        return self.age > STUCK

    @property
    def next_price(self) -> int:
        return -(-self.price * 9 // 8) if self.is_stuck else self.price

    @property
    def remark(self) -> str:
        if self.unpaid:
            return "Our account cannot pay for gas, so it was offered at a price of zero."
        return self.refusal


class Chain(Node):
    def __init__(
        self, provider: BaseProvider, name: str, confirmations: int = 0, embedded: bool = False
    ) -> None:
        super().__init__(provider, name, confirmations, embedded)
        self._turns: dict[str, threading.Lock] = {}

    def transact(
        self,
        account: LocalAccount,
        to: str | None,
        data: bytes,
        gas: int,
        value: int = 0,
        rehearse: bool = True,
    ) -> Any:
        """Get one transaction mined, and return its receipt. Threads that share a key take turns.

        `gas` is the least that it asks for. An estimate alone may fall short, because whoever turns
        out to post last in a phase pays for moving it on.
        """
        fields: dict[str, Any] = {"chainId": self.id, "data": data, "value": value}
        if to:
            fields["to"] = to
        receipt = None
        with self._turns.setdefault(account.address, threading.Lock()):
            wait = Wait(self)
            while receipt is None:
                nonce = self._free_nonce(account)
                if to and data and rehearse and not self.embedded:
                    self.call(to, data, account.address)
                limit = max(gas, self._estimate(account, to, data, value))
                receipt = self._see_through(account, fields | {"nonce": nonce, "gas": limit}, wait)
        with self._news:
            self.mined += 1
            self._news.notify_all()
        if not receipt["status"]:
            if receipt["gasUsed"] >= limit:
                raise ServiceError(
                    f"Our transaction ran out of gas at {limit:,} on the chain at {self.name}.",
                    "Check that the node answers eth_estimateGas, then run again.",
                )
            if to:
                self.call(to, data, account.address)
            raise Revert(b"")
        return receipt

    def _estimate(self, account: LocalAccount, to: str | None, data: bytes, value: int) -> int:
        """With a quarter to spare; or 0 if the node gives none. Some chains charge far more."""
        call = {"from": account.address, "data": f"0x{data.hex()}", "value": hex(value)}
        asked = [call | {"to": to} if to else call]

        def request() -> int:
            try:
                answer = self.web3.provider.make_request(RPCEndpoint("eth_estimateGas"), asked)
            except NotOffered:
                return 0
            return 0 if answer.get("error") else int(answer["result"], 16) * 5 // 4

        return 0 if self.embedded else self.ask(request)

    def confirmed(self, send: Callable[[], Any]) -> Any:
        """Send until the receipt has its confirmations; again, if a reorganisation undoes it."""
        receipt, wait = send(), Wait(self, self.confirmations)
        name, gone = receipt["transactionHash"], Stopwatch(LAG / 2)
        while self.confirmations:
            receipt = self._receipt(name)
            if receipt and self.tip().number >= receipt["blockNumber"] + self.confirmations:
                break
            if receipt or self._is_known(name):
                gone = Stopwatch(LAG / 2)
            elif gone.read() >= LAG:
                name, gone = send()["transactionHash"], Stopwatch(LAG / 2)
                wait = Wait(self, self.confirmations)
            wait.go_on("makes too few blocks for `confirmations`.")
        return receipt

    def _count(self, account: LocalAccount, pending: bool = False) -> int:
        def request() -> int:
            block: Any = "pending" if pending else self.tip(fresh=True).number
            return int(self.web3.eth.get_transaction_count(account.address, block))

        return self.ask(request)

    def _free_nonce(self, account: LocalAccount) -> int:
        """Let what this key has in flight land first: it may be this post, from before a crash."""
        began = time.monotonic()
        while True:
            nonce = self._count(account)
            if self._count(account, pending=True) <= nonce or time.monotonic() - began > STUCK:
                return nonce
            self.pause(began)

    def _see_through(self, account: LocalAccount, fields: dict[str, Any], wait: Wait) -> Any:
        """The receipt; or None if another transaction took the nonce, or an earlier was undone."""
        offers: list[bytes] = []
        offer: _Offer | None = None
        unclaimed: Stopwatch | None = None
        while True:
            passed_over = False
            if not offer or offer.is_stuck or (offer.age > 1 and not self._is_known(offer.name)):
                passed_over = bool(offer and self._is_passed_over(offer))
                least = offer.next_price if offer else 0
                offer = self._offer_affordably(account, fields, max(self.price(), least))
                if offer.name not in offers:
                    offers.append(offer.name)
            count = self._count(account)
            if count < fields["nonce"]:
                return None
            if count == fields["nonce"] and passed_over and offer.unpaid:
                raise self._cannot_pay(account)
            if count > fields["nonce"]:
                if receipt := next(filter(None, map(self._receipt, offers)), None):
                    return receipt
                # A node may index a receipt a while after it counts the nonce.
                unclaimed = unclaimed or Stopwatch(LAG / 2)
                if unclaimed.read() >= LAG and not any(map(self._is_known, offers)):
                    return None
            wait.go_on(f"does not mine our transaction. {offer.remark}".strip())

    def _is_passed_over(self, offer: _Offer) -> bool:
        """Besu takes a free transaction from its own RPC, though its peers may drop it."""
        return offer.unpaid and self.tip().number > offer.block + 1 and self._is_known(offer.name)

    def _offer_affordably(
        self, account: LocalAccount, fields: dict[str, Any], price: int
    ) -> _Offer:
        block = self.tip().number
        name, refusal = self._offer(account, fields, price)
        poor = "funds" in refusal.lower() or "exceeds account balance" in refusal
        if not poor or self._is_known(name):
            return _Offer(name, price, block, refusal)
        if price:  # Besu may quote a price on a chain that also takes none
            name, refusal = self._offer(account, fields, 0)
            if not refusal or self._is_known(name):
                return _Offer(name, 0, block, refusal, unpaid=True)
        raise self._cannot_pay(account)

    def _cannot_pay(self, account: LocalAccount) -> ServiceError:
        return ServiceError(
            f"{account.address} cannot pay for gas on the chain at {self.name}.",
            "Send it some of the chain's currency, then run again.",
        )

    def _offer(
        self, account: LocalAccount, fields: dict[str, Any], price: int
    ) -> tuple[bytes, str]:
        signed = account.sign_transaction(fields | {"gasPrice": price})

        def request() -> str:
            try:
                self.web3.eth.send_raw_transaction(signed.raw_transaction)
            except Web3RPCError as error:
                return str(error)  # it may be known, or mined, already: the receipt will tell
            return ""

        if _FOR_GOOD.search(refusal := self.ask(request)):
            raise ServiceError(
                f"The node at {self.name} refuses the transaction of {account.address}: {refusal}",
                "Ask the node's operator to allow it, then run again.",
            )
        return signed.hash, refusal

    def _lookup(self, find: Callable[[Any], Any], name: bytes) -> Any:
        def request() -> Any:
            try:
                return find(name)
            except TransactionNotFound:
                return None

        return self.ask(request)

    def _receipt(self, name: bytes) -> Any:
        receipt = self._lookup(self.web3.eth.get_transaction_receipt, name)
        whole = receipt and None not in map(
            receipt.get, ("status", "blockNumber", "logs", "gasUsed")
        )
        return receipt if whole else None

    def _is_known(self, name: bytes) -> bool:
        return self._lookup(self.web3.eth.get_transaction, name) is not None

    def fund_from_node(self, address: str, value: int) -> None:
        """From a test chain's unlocked account."""
        eth: Any = self.web3.eth
        try:
            sent = eth.send_transaction({"from": eth.accounts[0], "to": address, "value": value})
            eth.wait_for_transaction_receipt(sent, PATIENCE, 0.02)
        except IndexError, Web3Exception, requests.RequestException:
            raise InputError(
                f"The chain at {self.name} has no unlocked account to pay for gas.",
                "Pass `key` with a funded account.",
            ) from None


def connect(url: str, authorization: Authorization = None, confirmations: int = 0) -> Chain:
    """If `authorization` is a function, it is asked again whenever the node refuses its value."""
    if not re.match(r"https?://[^/?#]", url):
        raise InputError("`rpc` must be an http or https URL.")
    return Chain(Provider(url, origin(url), authorization), origin(url), confirmations)
