"""Starting the service, and keeping it running until it is told to stop."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from threading import Thread

from eth_account.signers.local import LocalAccount

from fedlda.agents.desk import Desks
from fedlda.agents.portfolio import check_reasons
from fedlda.agents.workplace import Observer, Workplace
from fedlda.compute import open_executor
from fedlda.compute.executor import Executor
from fedlda.crypto.keys import derive
from fedlda.errors import InputError, ServiceError
from fedlda.ledger.ledger import Ledger
from fedlda.service import counter
from fedlda.service.book import open_book
from fedlda.service.config import Config, as_keys
from fedlda.service.continuity import check_continuity
from fedlda.service.duty import Station
from fedlda.service.feed import Feed
from fedlda.service.halting import Stopping
from fedlda.service.log import cause_of, log
from fedlda.service.port import Port
from fedlda.service.shelf import Shelf
from fedlda.service.upkeep import ReadingAhead, unpin_old
from fedlda.service.watcher import Watcher
from fedlda.store.kubo import KuboStore
from fedlda.tasks.services import Services

TABLE_ERROR = "table-error.txt"
_UPKEEP_SECONDS = 1
_JOB_SECONDS = 0.25
_REST_SECONDS = 2  # after a failure

Rounds = dict[str, tuple[Callable[[], None], float]]  # each step, and its seconds of rest


def serve(config: Config, services: Services, account: LocalAccount, stopping: Stopping) -> None:
    """Returns once `stopping` is set. Jobs that are running then resume at the next start."""
    with ExitStack() as stack:
        desks: Desks | None = None
        if config.listen:
            port = Port(partial(counter.answer, desks := {}, stopping))
            stack.enter_context(port.open(config.listen))
        if station := open_station(stack, config, services, account, stopping):
            watcher = Watcher(station := replace(station, desks=desks))
            stack.callback(watcher.join)
            whom = f", for {', '.join(config.initiators)}"
            rounds: Rounds = {
                "Watching the chain": (watcher.look, config.poll_seconds),
                "Watching jobs that wait": (watcher.wake, _JOB_SECONDS),
                "Watching deadlines": (watcher.mind_deadlines, _JOB_SECONDS),
                "Watching our table": (ReadingAhead(station).look, _UPKEEP_SECONDS),
            }
            go_round(station, " or ".join(config.roles), rounds, whom)


def open_station(
    stack: ExitStack, config: Config, services: Services, account: LocalAccount, stopping: Stopping
) -> Station | None:
    """None if we are stopped while we wait for our nodes."""
    executor = stack.enter_context(open_executor(services.scheduler))
    shelf = _open_shelf(config, executor)
    if not (nodes := _connect(services, stopping)):
        return None
    (ledger, store), feed = nodes, None
    book = stack.enter_context(
        open_book(config.out, ledger.chain.id, ledger.address, account.address)
    )
    if shelf and config.table:
        key = derive(account.key, "known IDs")
        feed = Feed(shelf, config.table.options, config.consent, book, key)
    # The agents' notices can name a value, so they go to each job's summary and not to the log.
    workplace = Workplace(account, ledger, store, executor, Observer())
    check_continuity(station := Station(config, workplace, book, feed, stopping))
    return station


def go_round(station: Station, role: str, rounds: Rounds, whom: str = "") -> None:
    """Repeat each step on a thread of its own, and unpin old jobs, until we are told to stop."""
    ledger, store, stopping = station.workplace.ledger, station.workplace.store, station.stopping
    assert isinstance(store, KuboStore)
    rounds = rounds | {"Unpinning": (partial(unpin_old, station, store), _UPKEEP_SECONDS)}
    threads = [
        Thread(target=_repeat, args=[name, step, seconds, stopping], name=name)
        for name, (step, seconds) in rounds.items()
    ]
    log(
        f"Serving as {role} {station.workplace.account.address}, on contract {ledger.address} "
        f"of chain {ledger.chain.id}{whom}."
    )
    for thread in threads:
        thread.start()
    try:
        stopping.wait()
    finally:
        stopping.set()
        ledger.chain.stop()
        for thread in threads:
            thread.join()


def _open_shelf(config: Config, executor: Executor) -> Shelf | None:
    """The file is read now, so that a wrong name or option shows at the start."""
    if not (table := config.table):
        return None
    if table.file.exists() and not (table.file.is_file() or table.file.is_dir()):
        raise InputError(f"{table.file} can be read only once.", "Name a file or a folder.")
    room = 2 * len(config.initiators) + 1  # each one's old and new model, and the training table
    shelf = Shelf(table.file, executor, room, config.out / TABLE_ERROR)
    try:
        read = shelf.read(table.options)
    except InputError as error:
        try:  # IDs that repeat only when matched loosely still serve jobs that match them exactly
            read = shelf.read(replace(table.options, exact_ids=True))
        except InputError:
            raise InputError(as_keys(error.message), as_keys(error.hint)) from None
    check_reasons(config.consent.reasons, read)
    return shelf


def _connect(services: Services, stopping: Stopping) -> tuple[Ledger, KuboStore] | None:
    """The nodes may start later than we do."""
    trouble = None
    while not stopping.is_set():
        try:
            ledger, store = services.ledger().verified(), services.kubo()
        except ServiceError as error:
            if error.message != trouble:
                log(f"Waiting for our nodes. {error.message}")
            trouble = error.message
            stopping.wait(_REST_SECONDS)
            continue
        return ledger.for_new_jobs(), store
    return None


def _repeat(name: str, step: Callable[[], None], seconds: float, stopping: Stopping) -> None:
    """A failure that may pass is logged when it begins, and when it is over."""
    trouble = None
    while not stopping.is_set():
        try:
            step()
        except Exception as error:
            if stopping.on(error):
                return
            if (cause := cause_of(error)) != trouble:
                log(f"{name} fails, and we keep trying. {cause}")
            trouble = cause
            stopping.wait(_REST_SECONDS)
        else:
            if trouble:
                log(f"{name} works again.")
            trouble = None
            stopping.wait(seconds)
