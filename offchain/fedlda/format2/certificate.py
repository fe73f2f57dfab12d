"""A certificate of format 2, whose digest covers the fields that it had."""

from collections.abc import Collection
from typing import Any

from fedlda.audit.certificate import Certificate

_FIELDS = (
    *("version", "verdict", "chain_id", "contract", "job", "created_in", "status", "members"),
    *("terms", "result_hash", "parties", "has_shares", "checks", "not_verified", "signature"),
)
_PARTY_FIELDS = ("name", "address", "share", "model_digest")


def _stated(document: dict[str, Any], fields: Collection[str]) -> dict[str, Any]:
    """A later field that somebody has filled in stays, and so breaks the signature."""
    return {
        name: value
        for name, value in document.items()
        if name in fields or value not in (None, "", [])
    }


class Certificate2(Certificate, frozen=True):
    def unsigned(self) -> dict[str, Any]:
        document = _stated(super().unsigned(), _FIELDS)
        return document | {"parties": [_stated(one, _PARTY_FIELDS) for one in document["parties"]]}
