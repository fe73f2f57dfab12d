"""The one place that chooses between this release's format and format 1, which loads on demand."""

from pathlib import Path
from typing import TYPE_CHECKING

from fedlda.encoding.model import Model
from fedlda.files import Versioned, damaged, read_json
from fedlda.version import FORMAT

if TYPE_CHECKING:
    from fedlda.audit.full import Replay
    from fedlda.ledger.chain import Chain
    from fedlda.ledger.ledger import Ledger


def ledger_at(chain: "Chain", address: str) -> "Ledger":
    """The contract's code tells the format of its jobs."""
    from fedlda.ledger.ledger import Ledger

    current = Ledger(chain, address)
    if current.is_genuine():
        return current
    from fedlda.format1.contract import CONTRACT

    return Ledger(chain, address, CONTRACT)


def replay_for(ledger: "Ledger") -> "type[Replay]":
    from fedlda.audit.full import Replay

    if ledger.contract.version == FORMAT:
        return Replay
    from fedlda.format1.replay import Replay1

    return Replay1


def read_model(path: Path) -> Model:
    if read_json(path, Versioned).version != FORMAT:
        from fedlda.format1 import models

        return models.read_model(path)
    model = read_json(path, Model)
    if model != model.stamped():
        raise damaged(path, "it was changed after its job, and no longer matches its digest")
    return model
