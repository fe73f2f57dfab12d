"""What the service does between jobs: read its table ahead of them, and unpin old ones."""

from contextlib import suppress

from fedlda.agents.erasure import erase_if_ended
from fedlda.agents.folder import MODEL
from fedlda.errors import InputError, counted
from fedlda.service.duty import Station
from fedlda.service.log import log
from fedlda.service.quotas import DAY
from fedlda.store.kubo import KuboStore
from fedlda.tasks.formats import read_scoring_model
from fedlda.tasks.unpinning import awaits_verdict, unpin_job


class ReadingAhead:
    """So that the first applicant after a retraining or a new file does not wait for the table."""

    def __init__(self, station: Station) -> None:
        self._station = station
        self._done: object = None

    def look(self) -> None:
        station = self._station
        if not (station.feed and station.config.consent.joint):
            return
        trained = [station.book.latest_model(one) for one in station.config.initiators]
        if (state := (station.feed.shelf.stamp(), trained)) == self._done:
            return
        self._done = state
        for number in filter(None, trained):
            with suppress(InputError):  # a job that needs this model is told that it is gone
                model, bands = read_scoring_model(station.folder(number) / MODEL)
                assert bands
                try:
                    station.feed.portfolio(model, bands)
                except InputError as error:
                    log(f"The model of job {number} cannot score now. {error.message}")


def unpin_old(station: Station, store: KuboStore) -> None:
    book, ledger = station.book, station.workplace.ledger
    now = ledger.now()
    for number, ended in book.pinned(now - station.config.unpin_after_days * DAY, now):
        if station.stopping.is_set():
            return
        history = ledger.history(number)
        ledger.forget(number)
        if history.running or awaits_verdict(history):
            book.keep_pinned(number, now + min((now - ended) / 10, DAY))
            continue
        try:
            seat = station.workplace.seat_in(history.job)
            erase_if_ended(history, seat, station.folder(number))
        except InputError as error:  # a damaged folder must not hold up the other jobs
            log(f"Job {number}: Our secret for it is not erased. {error.message}")
        log(f"Job {number}: Unpinned {counted(unpin_job(history, store), 'payload')}.")
        book.unpinned(number)
