"""Whether the chain is still the one that `out` was written on.

A test chain that is reset gives the same addresses and job numbers again, and the service would
take the new jobs for ones that it has seen.
"""

from contextlib import suppress

from fedlda.agents.folder import ENDING, SECRET, Owner
from fedlda.errors import InputError
from fedlda.files import read_json
from fedlda.ledger.ledger import Ledger
from fedlda.service.book import BOOK
from fedlda.service.duty import Station
from fedlda.version import FOLDER_VERSION


def check_continuity(station: Station) -> None:
    shared = station.workplace.ledger
    ledger = Ledger(shared.chain, shared.address, shared.contract)  # it remembers no older chain
    if not (_has_the_jobs_seen(ledger, station) and _has_the_first_folder(ledger, station)):
        out = station.config.out
        raise InputError(
            f"The chain at {ledger.chain.name} lacks jobs that {out} has a record of: it was reset "
            "or rolled back, or its node is far behind.",
            f"After a reset, name a new 'out'. After a rollback, remove {out / BOOK} and the "
            "folders of the jobs that are gone.",
        )


def _has_the_jobs_seen(ledger: Ledger, station: Station) -> bool:
    for initiator in station.config.initiators:
        if seen := station.book.seen(initiator):
            if not (from_last := ledger.jobs_of(initiator, seen - 1)):
                return False
            nonce = station.book.last_nonce(initiator)
            if nonce and nonce != ledger.history(from_last[0]).job.terms.nonce:
                return False
    return True


def _has_the_first_folder(ledger: Ledger, station: Station) -> bool:
    """For a book that is new, or from before nonces. The oldest job is safest from a fork."""
    if not (owner := _first_owner(station)):
        return True
    try:
        return ledger.history(owner.job).origin == owner.origin
    except InputError:  # there is no such job
        return False


def _first_owner(station: Station) -> Owner | None:
    names = (path.name for path in station.config.out.iterdir())
    for number in sorted(map(int, filter(str.isdecimal, names))):
        for name in (ENDING, SECRET):
            with suppress(InputError):
                return read_json(station.folder(number) / name, Owner, FOLDER_VERSION)
    return None
