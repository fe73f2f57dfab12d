"""Where a job's chain and store are, and opening them."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from fedlda.errors import InputError

if TYPE_CHECKING:
    from eth_account.signers.local import LocalAccount

    from fedlda.ledger.chain import Chain
    from fedlda.ledger.ledger import Ledger
    from fedlda.store.kubo import KuboStore


@dataclass(frozen=True)
class Services:
    """The libraries behind these are slow to import, so each is loaded when it is first used."""

    rpc: str | None = field(default=None, repr=False)
    authorization: str | None = field(default=None, repr=False)
    confirmations: int = 0
    contract: str | None = None
    ipfs: str | None = field(default=None, repr=False)
    scheduler: str | None = None
    payer: "LocalAccount | None" = field(default=None, repr=False)

    def chain(self) -> "Chain":
        from fedlda.ledger.chain import connect

        return connect(_given(self.rpc, "rpc"), self.authorization, self.confirmations)

    def ledger(self) -> "Ledger":
        from fedlda.ledger.accounts import parse_address
        from fedlda.tasks.formats import ledger_at

        address = parse_address(_given(self.contract, "contract"))
        return ledger_at(self.chain(), address)

    def kubo(self) -> "KuboStore":
        from fedlda.store.kubo import KuboStore

        return KuboStore(_given(self.ipfs, "ipfs")).check()


def _given(value: str | None, name: str) -> str:
    if not value:
        raise InputError(f"`{name}` is needed.", f"Pass it, or set FEDLDA_{name.upper()}.")
    return value
