"""Every role of one job in one process, through the same agents as separate organisations."""

from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl
from eth_account.signers.local import LocalAccount
from msgspec import structs

from fedlda.agents.auditor import observe
from fedlda.agents.consent import Consent
from fedlda.agents.coordinator import coordinate
from fedlda.agents.erasure import erasing_secret
from fedlda.agents.outputs import write_findings, write_rows
from fedlda.agents.training import Outcome, train
from fedlda.agents.unexpected import ending_if_unexpected
from fedlda.agents.workplace import Observer, Workplace
from fedlda.compute.executor import Executor
from fedlda.encoding.model import Model
from fedlda.errors import JobFailed, Refusal
from fedlda.files import write_json
from fedlda.jobs.history import History
from fedlda.jobs.terms import Terms
from fedlda.ledger import signatures
from fedlda.ledger.accounts import new_account, parse_address
from fedlda.ledger.chain import Chain
from fedlda.ledger.embedded import EmbeddedProvider
from fedlda.ledger.ledger import DEPLOY_GAS, MEMBER_BUDGET, Ledger
from fedlda.ledger.node import Stopped, shareable
from fedlda.limits import MAX_ROWS
from fedlda.report.scores import projected_from
from fedlda.report.summary import Summary
from fedlda.store.blocks import FolderStore
from fedlda.tables.rows import Rows
from fedlda.tables.table import Table
from fedlda.tasks.audit_run import summary_digest
from fedlda.tasks.formats import ledger_at
from fedlda.tasks.run_folder import CHECKERS, INDEX, RECORD, STORE, RunIndex, member_folder
from fedlda.tasks.services import Services
from fedlda.version import FORMAT

_TRANSFER_GAS = 21_000
_FEW_ROWS = 100_000  # up to here it costs nothing to keep each part, and look in it for a leak


@dataclass(frozen=True, repr=False)
class Finished:
    summary: Summary
    models: dict[str, Model]
    rows: Rows  # the initiator's
    reduced: pl.DataFrame


def rehearse(
    tables: Sequence[Table],
    out: Path,
    terms: Terms,
    services: Services,
    executor: Executor,
    observer: Observer,
) -> Finished:
    kubo = services.kubo() if services.ipfs else None
    embedded = None if services.rpc else EmbeddedProvider()
    chain = embedded.connect() if embedded else services.chain()
    names = [table.name for table in tables]
    accounts = [new_account() for _ in (*names, *CHECKERS)]
    addresses: list[str] = [account.address for account in accounts]
    _fund(chain, services.payer, addresses)
    if services.contract:
        ledger = ledger_at(chain, parse_address(services.contract)).verified()
    else:
        ledger = Ledger.deploy(chain, accounts[0])
    number = ledger.create(accounts[0], addresses[1:-2], addresses[-2], addresses[-1], terms)
    history = ledger.history(number)

    member_folder(out, "").mkdir(parents=True)  # fails if another run has taken the folder since
    rpc, ipfs = services.rpc and shareable(services.rpc), kubo.address if kubo else None
    index = RunIndex(FORMAT, number, ledger.address, names, addresses, rpc, ipfs)
    write_json(out / INDEX, index)
    if not kubo:
        (out / STORE).mkdir()
    store = kubo or FolderStore((out / STORE).resolve(), private=True)
    workplaces = [Workplace(account, ledger, store, executor, observer) for account in accounts]

    # Every file is the operator's.
    consent = Consent(holdout=1, accept_exposure=terms.accept_exposure, most_ids=MAX_ROWS)

    def party(table: Table, workplace: Workplace) -> Outcome:
        folder = member_folder(out, table.name)
        with erasing_secret(ledger, history, workplace.seat_in(history.job), folder):
            return train(workplace, history, lambda: table, consent, folder)

    agents: list[Callable[[], Any]] = [
        *(partial(party, *pair) for pair in zip(tables, workplaces, strict=False)),
        partial(coordinate, workplaces[-2], history, member_folder(out, CHECKERS[0])),
        partial(observe, workplaces[-1], history, member_folder(out, CHECKERS[1])),
    ]
    guarded = [
        ending_if_unexpected(ledger, account, history.job)(agent)
        for account, agent in zip(accounts, agents, strict=True)
    ]
    try:
        *outcomes, solved, _ = _play(chain, guarded, [*names, *CHECKERS])
    finally:
        if embedded:
            (out / RECORD).parent.mkdir()
            write_json(out / RECORD, embedded.record())
    done = _conclude(out, ledger.history(number), names, outcomes, solved)
    signature = signatures.sign(accounts[0], summary_digest(out))
    digests = [model.digest for model in done.models.values()]
    write_json(out / INDEX, structs.replace(index, models=digests, summary_signature=signature))
    return done


def _fund(chain: Chain, payer: LocalAccount | None, addresses: list[str]) -> None:
    price = 2 * chain.price()
    for seat, address in enumerate(addresses if price else ()):
        value = price * (MEMBER_BUDGET + DEPLOY_GAS * (seat == 0))
        if payer:
            chain.transact(payer, address, b"", _TRANSFER_GAS, value)
        else:
            chain.fund_from_node(address, value)


def _play(chain: Chain, agents: Sequence[Callable[[], Any]], names: Sequence[str]) -> list[Any]:
    """Every agent's answer; or the error nearest to the cause."""
    pool = ThreadPoolExecutor(len(agents), "agent")
    try:
        running: list[Future[Any]] = [pool.submit(agent) for agent in agents]
        pending = set(running)
        while pending:
            # Polars sets Ctrl-C to restart a wait that has no time limit.
            ended, pending = wait(pending, 0.1, FIRST_EXCEPTION)
            # These end the job on the chain. After anything else the others would wait in vain.
            if not all(isinstance(one.exception(), JobFailed | Refusal | None) for one in ended):
                chain.stop()
    except BaseException:
        chain.stop()
        raise
    finally:
        pool.shutdown(wait=False)

    errors = [
        (name, error)
        for name, one in zip(names, running, strict=True)
        if (error := one.exception())
    ]
    if not errors:
        return [one.result() for one in running]
    name, error = min(errors, key=lambda it: _distance(it[1]))
    if isinstance(error, Refusal):
        raise Refusal(error.reason, f"{name}: {error.message}", error.hint)
    raise error


def _distance(error: BaseException) -> int:
    """From the cause: an agent that only saw the job end knows least."""
    if isinstance(error, JobFailed):
        return 1 if error.hint else 2
    return 3 if isinstance(error, Stopped) else 0


def _conclude(
    out: Path, history: History, names: list[str], outcomes: list[Outcome], solved: Summary
) -> Finished:
    """What only an operator who holds every folder can make: the sum of the parts."""
    trained = [outcome.trained for outcome in outcomes]
    first = trained[0]
    parts = [(one.rows, one.part, one.model) for one in trained]
    keep_parts = first.held_out is not None or len(first.rows) <= _FEW_ROWS
    projected = projected_from(parts, first.alone, keep_parts)
    reduced = first.columns(first.rows, projected.whole)
    write_rows(out, "reduced", first.rows, reduced)

    named = list(zip(names, outcomes, strict=True))
    models = {name: outcome.trained.model for name, outcome in named}
    notices = [f"{name}: {notice}" for name, outcome in named for notice in outcome.notices]
    parties = [structs.replace(p, name=name) for p, name in zip(solved.parties, names, strict=True)]
    initiator = replace(first, projected=projected)
    summary = write_findings(out, history, "the operator", initiator, parties, models, notices)
    return Finished(summary, models, first.rows, reduced)
