"""Where a job's chain and store are, and opening them."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fedlda.errors import InputError, ServiceError

if TYPE_CHECKING:
    from eth_account.signers.local import LocalAccount

    from fedlda.ledger.chain import Chain
    from fedlda.ledger.ledger import Ledger
    from fedlda.store.kubo import KuboStore


@dataclass(frozen=True)
class _TokenFile:
    """Read at each use, so that the token can be renewed while we run."""

    path: Path

    def __call__(self) -> str:
        try:
            return self.path.read_text(encoding="utf-8").strip()
        except OSError, UnicodeDecodeError:
            raise ServiceError(
                f"{self.path}, from FEDLDA_RPC_AUTH_FILE, cannot be read as text."
            ) from None


@dataclass(frozen=True)
class Services:
    """The libraries behind these are slow to import, so each is loaded when it is first used."""

    rpc: str | None = field(default=None, repr=False)
    authorization: str | Callable[[], str] | None = field(default=None, repr=False)
    confirmations: int = 0
    contract: str | None = None
    ipfs: str | None = field(default=None, repr=False)
    ipfs_authorization: str | None = field(default=None, repr=False)
    scheduler: str | None = None
    payer: LocalAccount | None = field(default=None, repr=False)

    @classmethod
    def with_credentials(cls, **given: Any) -> Services:
        """With those of the environment. They go only to nodes that the user has named here."""
        token: str | Callable[[], str] | None = os.environ.get("FEDLDA_RPC_AUTH")
        if file := os.environ.get("FEDLDA_RPC_AUTH_FILE"):
            token = _TokenFile(Path(file).absolute())
        return cls(
            authorization=token if given.get("rpc") else None,
            ipfs_authorization=os.environ.get("FEDLDA_IPFS_AUTH") if given.get("ipfs") else None,
            **given,
        )

    def chain(self) -> Chain:
        from fedlda.ledger.chain import connect

        return connect(_given(self.rpc, "rpc"), self.authorization, self.confirmations)

    def ledger(self) -> Ledger:
        from fedlda.ledger.accounts import parse_address
        from fedlda.tasks.formats import ledger_at

        address = parse_address(_given(self.contract, "contract"))
        return ledger_at(self.chain(), address)

    def kubo(self) -> KuboStore:
        from fedlda.store.kubo import KuboStore

        return KuboStore(_given(self.ipfs, "ipfs"), self.ipfs_authorization).check()


def stored_password() -> str | None:
    if file := os.environ.get("FEDLDA_PASSWORD_FILE"):
        try:
            return Path(file).read_text(encoding="utf-8").rstrip("\r\n")
        except OSError, UnicodeDecodeError:
            raise InputError(
                f"{file}, from FEDLDA_PASSWORD_FILE, cannot be read as text."
            ) from None
    return os.environ.get("FEDLDA_PASSWORD")


def _given(value: str | None, name: str) -> str:
    if not value:
        raise InputError(f"`{name}` is needed.", f"Pass it, or set FEDLDA_{name.upper()}.")
    return value
