"""Taking one organisation's seat in a job, on the chain and the IPFS swarm that all share."""

from collections.abc import Iterator
from contextlib import contextmanager

from eth_account.signers.local import LocalAccount

from fedlda.agents.member import seat_of
from fedlda.agents.unexpected import ending_if_unexpected
from fedlda.agents.workplace import Observer, Workplace
from fedlda.compute import open_executor
from fedlda.jobs.history import History
from fedlda.jobs.phases import Phase
from fedlda.tasks.services import Services


@contextmanager
def seated(
    services: Services, account: LocalAccount, number: int, role: str, observer: Observer
) -> Iterator[tuple[Workplace, History]]:
    """Check the contract and our place in the job, and show what joining would agree to."""
    ledger = services.ledger().verified()
    history = ledger.history(number)
    job = history.job
    job.require_playable()
    seat = seat_of(job, account.address, role)
    observer.notice(f"Job {number} of contract {job.contract}, on chain {job.chain_id}:")
    for other in job.seats:
        observer.notice(f"  {job.describe(other)}{' (you)' if other == seat else ''}")
    observer.notice(f"Terms: {job.terms.describe()}.")
    if Phase.SOLVE in job.turns:
        observer.notice(job.terms.promise())
    store = services.kubo()
    with (
        open_executor(services.scheduler, observer.track) as executor,
        ending_if_unexpected(ledger, account, job),
    ):
        yield Workplace(account, ledger, store, executor, observer), history
