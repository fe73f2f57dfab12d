"""`audit` on a run's folder: replay its chain if that was embedded, then audit as any job."""

import math
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec
from msgspec import structs

from fedlda.agents.folder import MODEL, SECRET, SUMMARY
from fedlda.audit.agreement import TOLERANCE
from fedlda.audit.findings import Audit, Check, passed
from fedlda.compute.executor import Executor
from fedlda.crypto.keys import commit_document
from fedlda.errors import InputError
from fedlda.files import read_json
from fedlda.jobs.history import History
from fedlda.jobs.phases import INITIATOR, Phase
from fedlda.ledger import signatures
from fedlda.ledger.accounts import parse_address
from fedlda.ledger.embedded import ChainRecord, EmbeddedProvider
from fedlda.ledger.ledger import Ledger
from fedlda.store.blocks import BlockStore, FolderStore
from fedlda.tasks.auditing import audit_job
from fedlda.tasks.formats import format_of, ledger_at, read_model
from fedlda.tasks.run_folder import RECORD, STORE, RunIndex, member_folder, read_index
from fedlda.tasks.services import Services
from fedlda.version import FORMAT

_OPERATOR = (
    "That the operator of this run was honest: it held every key, and could have made the whole "
    "record afresh."
)
_FILES = "The reduced data and the reports in the folder, and the summaries of its members."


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

    own, stored = member_folder(folder, "auditor"), index.ipfs is not None or bool(services.ipfs)
    if not stored and not (folder / STORE).is_dir():
        absent = f"The folder has no {STORE}/, so no payload can be checked. Was it copied whole?"
        return Audit(FORMAT, False, [*first, Check("blocks", False, absent)], index.job)
    # An altered record may not be the one that the auditor's secret was made for.
    if not auditor and (own / SECRET).exists() and all(check.ok for check in first):
        auditor = own
    names = dict(enumerate(index.parties))
    audit = audit_job(ledger, index.job, store, executor, auditor, names)
    checks, gaps = [*first, *audit.checks], [*audit.not_verified, _FILES]
    if audit.ok:
        history = ledger.history(index.job)
        checks += _check_models(folder, index, history)
        if (folder / SUMMARY).exists():
            check, unchecked = _check_summary(folder, index, history, audit)
            checks.append(check)
            gaps.append(f"These fields of {SUMMARY} are the operator's word: {unchecked}.")
    ok = all(check.ok for check in checks)
    return structs.replace(audit, ok=ok, checks=checks, not_verified=[*gaps, _OPERATOR])


def _replay(folder: Path, index: RunIndex) -> tuple[Ledger, Check, bool]:
    """The chain again, the check of its record, and whether the job is on it at all."""
    provider, name = EmbeddedProvider(), "chain record"
    chain, address = provider.connect(), parse_address(index.contract)
    try:
        record = read_json(folder / RECORD, ChainRecord)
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


def _check_models(folder: Path, index: RunIndex, history: History) -> Iterator[Check]:
    """Those that are in the folder, where the chain has their digests."""
    paths = {seat: member_folder(folder, name) / MODEL for seat, name in enumerate(index.parties)}
    kept = [seat for seat, path in paths.items() if path.exists() and history.model_digest(seat)]
    for seat in kept:
        try:
            sound = read_model(paths[seat]).salted_digest() == history.model_digest(seat)
        except InputError:
            sound = False
        if not sound:
            whose = f"The model of {index.parties[seat]}"
            yield Check("models", False, f"{whose} was changed by whoever kept the folder.")
            return
    if kept:
        yield passed("models", f"{len(kept)} models match their digests on the chain.")


def summary_digest(folder: Path) -> bytes:
    return commit_document("summary", read_json(folder / SUMMARY, dict[str, Any]))


def _check_summary(
    folder: Path, index: RunIndex, history: History, audit: Audit
) -> tuple[Check, str]:
    """Also lists the fields that the audit could not work out for itself."""
    job, stated = history.job, read_json(folder / SUMMARY, dict[str, Any])
    known: dict[str, Any] = {
        "version": job.version,
        "status": audit.status,
        "job": job.number,
        "contract": job.contract,
        "chain_id": job.chain_id,
        "result_hash": f"0x{history.word(Phase.SOLVE, job.coordinator).hex()}",
        **msgspec.to_builtins(audit.figures),
    }
    if audit.parties:
        known |= {"parties": msgspec.to_builtins(audit.parties), "eigenvalues": audit.eigenvalues}
        for party in known["parties"]:
            del party["gain"]  # like `quality`, it takes the held-out labels
    unchecked = ", ".join(name for name, value in stated.items() if value and name not in known)
    changed = [name for name, value in known.items() if not _agrees(value, stated.get(name))]
    if format_of(job.version).signs_runs:
        signer = signatures.signer(summary_digest(folder), index.summary_signature)
        changed += [] if signer == job.members[INITIATOR] else ["its signature"]
    if changed:
        cause = f"{SUMMARY} was changed by whoever kept the folder: see {', '.join(changed)}."
        return Check("summary", False, cause), unchecked
    return passed("summary", f"{SUMMARY} is right in {', '.join(known)}."), unchecked


def _agrees(ours: object, stated: object) -> bool:
    if isinstance(ours, dict) and isinstance(stated, dict):
        return all(_agrees(value, stated.get(name)) for name, value in ours.items())
    if isinstance(ours, list) and isinstance(stated, list):
        return len(ours) == len(stated) and all(map(_agrees, ours, stated, strict=True))
    if isinstance(ours, float) and isinstance(stated, float | int):
        return math.isclose(ours, stated, rel_tol=TOLERANCE, abs_tol=TOLERANCE)
    return ours == stated
