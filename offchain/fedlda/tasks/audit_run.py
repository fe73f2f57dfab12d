"""`audit` on a run's folder: replay its chain if that was embedded, then audit as any job."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from msgspec import structs

from fedlda.agents.folder import SECRET, SUMMARY
from fedlda.audit.agreement import TOLERANCE
from fedlda.audit.auditing import audit_job
from fedlda.audit.findings import Audit, Check, passed
from fedlda.compute.executor import Executor
from fedlda.errors import InputError
from fedlda.files import read_json
from fedlda.ledger.accounts import parse_address
from fedlda.ledger.embedded import EmbeddedProvider, Record
from fedlda.ledger.ledger import Ledger
from fedlda.report.summary import Party, Summary
from fedlda.store.blocks import BlockStore, FolderStore
from fedlda.tasks.formats import ledger_at, replay_for
from fedlda.tasks.run_folder import RECORD, STORE, RunIndex, member_folder, read_index
from fedlda.tasks.services import Services
from fedlda.version import FORMAT

_OPERATOR = (
    "That the operator of this run was honest: it held every key, and could have made the whole "
    "record afresh."
)
_FILES = "The reduced data, models and reports in the folder."


def audit_run(folder: Path, services: Services, executor: Executor, auditor: Path | None) -> Audit:
    index = read_index(folder)
    store: BlockStore = FolderStore((folder / STORE).resolve())
    if services.ipfs or index.ipfs is not None:
        store = replace(services, ipfs=services.ipfs or index.ipfs).kubo()

    first = []
    if services.rpc:
        ledger = replace(services, contract=index.contract).ledger()
    elif index.rpc is not None:
        # Our credentials go only to a node that the user named.
        ledger = Services(rpc=index.rpc, contract=index.contract).ledger()
    else:
        ledger, replayed, usable = _replay(folder, index)
        if not usable:
            return Audit(FORMAT, False, [replayed], index.job)
        first.append(replayed)

    own = member_folder(folder, "auditor")
    # An altered record may not be the one that the auditor's secret was made for.
    if not auditor and (own / SECRET).exists() and all(check.ok for check in first):
        auditor = own
    names = dict(enumerate(index.parties))
    audit = audit_job(ledger, index.job, store, executor, auditor, names, replay_for(ledger))
    checks = [*first, *audit.checks]
    if audit.ok and audit.parties and (folder / SUMMARY).exists():
        checks.append(_check_summary(folder, audit, ledger.result_hash(index.job)))
    gaps = [*audit.not_verified, _FILES, _OPERATOR]
    return structs.replace(audit, ok=all(c.ok for c in checks), checks=checks, not_verified=gaps)


def _replay(folder: Path, index: RunIndex) -> tuple[Ledger, Check, bool]:
    """The chain again, the check of its record, and whether the job is on it at all."""
    provider, name = EmbeddedProvider(), "chain record"
    chain, address = provider.connect(), parse_address(index.contract)
    try:
        record = read_json(folder / RECORD, Record)
    except InputError as error:
        return Ledger(chain, address), Check(name, False, error.message), False
    broken = provider.replay(record)
    ledger = ledger_at(chain, address)
    try:
        history = ledger.verified().history(index.job)
    except InputError:
        cause = "The record is altered: the initiator's deployment or creation of the job is gone."
        return ledger, Check(name, False, cause, index.addresses[:1]), False
    if broken is None and (not history.running or not (folder / SUMMARY).exists()):
        detail = f"{len(record.blocks)} signed transactions replay to the recorded block hashes."
        return ledger, passed(name, detail), True

    # The job stalls where a transaction is gone or no longer carries its sender's signature.
    place = "its end" if broken is None else f"block {broken.number}"
    whose = [history.job.members[seat] for seat in history.awaited if not history.complaint]
    whose = whose or ([broken.sender] if broken else [])
    cause = (
        f"The record is altered at {place}, by whoever kept the folder: a transaction of "
        f"{', '.join(whose)} is changed or gone."
    )
    return ledger, Check(name, False, cause, whose), True


def _check_summary(folder: Path, audit: Audit, result_hash: bytes) -> Check:
    def figures(eigenvalues: list[float] | None, parties: list[Party] | None) -> list[float]:
        worth = [(p.shapley, p.share, p.alone, p.without) for p in parties or ()]
        return [*(eigenvalues or ()), *(value or 0 for row in worth for value in row)]

    summary = read_json(folder / SUMMARY, Summary)
    ours, stated = (
        figures(audit.eigenvalues, audit.parties),
        figures(summary.eigenvalues, summary.parties),
    )
    same = len(ours) == len(stated) and np.allclose(ours, stated, rtol=TOLERANCE, atol=TOLERANCE)
    if same and summary.result_hash == f"0x{result_hash.hex()}":
        return passed("summary", f"{SUMMARY} states this result's eigenvalues and contributions.")
    return Check("summary", False, f"{SUMMARY} was changed by whoever kept the folder.")
