"""The coordinator in a live job: it answers the initiator's requests while the job is in Match."""

import mmap
import secrets
import sqlite3
import threading
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from fedlda.agents import lookups
from fedlda.agents.member import Member
from fedlda.database import open_database
from fedlda.errors import BadPayload, Reason
from fedlda.jobs.phases import Phase
from fedlda.limits import MAX_REQUESTS_BYTES
from fedlda.protocol import asking, lookup
from fedlda.protocol.asking import Channel, Reply, Request, Requests
from fedlda.protocol.listing import Listing
from fedlda.wire import messages
from fedlda.wire.sections import Draft

REQUESTS = "requests.sqlite"
_VERSION = 1
_SCHEMA = "CREATE TABLE IF NOT EXISTS requests (signed BLOB)"  # a null marks the job's closing
_MOST_MARGIN = 3600  # seconds before the deadline at which we close a job by ourselves

type Desks = dict[int, Desk]  # by the job's number


def stored_requests(folder: Path) -> list[Request]:
    with closing(open_database(folder / REQUESTS, _VERSION, _SCHEMA)) as database:
        return _requests_in(database)


def _requests_in(database: sqlite3.Connection) -> list[Request]:
    rows = database.execute("SELECT signed FROM requests WHERE signed NOT NULL ORDER BY rowid")
    return [messages.decode(signed, Request) for (signed,) in rows]


class Desk:
    """Safe to share between threads. It counts each person once."""

    def __init__(
        self, member: Member, listings: list[Listing], database: sqlite3.Connection
    ) -> None:
        self._job, self._listings, self._database = member.job, listings, database
        self._headers = [listing.header for listing in listings]
        self._channel, self._lock = Channel.of(member.me, member.inbox.keys()), threading.Lock()
        self._signer, stored = lookups.signer_of(member.inbox), _requests_in(database)
        self._asked = {tag for request in stored for tag in request.each()}
        answers = lookup.answer(self._job, listings, asking.asked_in(stored))
        self._found = lookup.found_in(self._headers, answers)
        self._bytes, closings = database.execute(
            "SELECT total(length(signed)), count(*) - count(signed) FROM requests"
        ).fetchone()
        self.closed, self._stopped = bool(closings), False

    def respond(self, sealed: bytes) -> bytes:
        """Raises `BadPayload` for anything but a request that the initiator signed."""
        request = self._channel.open(sealed, Request)
        if not asking.is_signed(self._job, self._signer, request):
            raise BadPayload(Reason.MALFORMED, "a request is not signed by the initiator")
        with self._lock:
            if self._stopped and not self.closed:  # "closed" is final, and the job may resume
                raise BadPayload(Reason.UNAVAILABLE, "a request came after the desk had stopped")
            reply = Reply(None if self.closed else self._answer(request))
        return self._channel.seal(secrets.token_bytes(asking.NONCE_BYTES), reply, sealed)

    def _answer(self, request: Request) -> bytes | None:
        each, signed = request.each(), messages.encode(request)
        if request.closes:
            self._store([signed], close=True)
            return None
        answers = lookup.answer(self._job, self._listings, asking.as_tags(each))
        if new := {tag: row for row, tag in enumerate(each) if tag not in self._asked}:
            found = self._found + lookup.found_in(self._headers, answers[list(new.values())])
            left = (self._job.terms.asks or 0) - len(self._asked) - len(new)
            too_long = self._bytes + 2 * asking.REQUEST_BYTES > MAX_REQUESTS_BYTES
            # A refusal that left the job open would be a free test of membership.
            if left < 0 or too_long or lookup.past_allowance(self._headers, found):
                self._store([], close=True)
                return None
            self._store([signed], close=not left)
            self._asked.update(new)
            self._found, self._bytes = found, self._bytes + len(signed)
        return answers.tobytes()

    def _store(self, signed: list[bytes], close: bool) -> None:
        with self._database:
            rows = [(row,) for row in [*signed, *[None] * close]]
            self._database.executemany("INSERT INTO requests VALUES (?)", rows)
        self.closed = close

    def stop(self) -> None:
        """Until the next start. Once this returns, no request is being answered."""
        with self._lock:
            self._stopped = True

    def statement(self, _: object) -> Draft:
        with self._lock:
            self._store([], close=True)
            stored = _requests_in(self._database)
        answers = lookup.answer(self._job, self._listings, asking.asked_in(stored))
        requests = messages.encode(Requests(stored))
        return lookup.send_statement(self._job, self._headers, answers, requests)


def keep_desk(member: Member, desks: Desks) -> None:
    """Until the statement is posted, or the job ends."""
    job, folder, ledger = member.job, member.folder.path, member.workplace.ledger
    member.reach(Phase.MATCH)
    if member.history.stage > Phase.MATCH:
        return
    listings = [
        _mapped(lookups.listing_of(member.inbox, seat), folder) for seat in job.participants
    ]
    last_moment = member.history.deadline - min(job.terms.timeout / 2, _MOST_MARGIN)
    with closing(open_database(folder / REQUESTS, _VERSION, _SCHEMA)) as database:
        desk = Desk(member, listings, database)
        try:
            if member.history.running:
                desks[job.number] = desk
            member.wait(lambda _: desk.closed or ledger.now() > last_moment)
            member.post(Phase.MATCH, desk.statement)
        finally:
            desks.pop(job.number, None)
            desk.stop()


def _mapped(listing: Listing, folder: Path) -> Listing:
    return replace(
        listing, tags=_on_disk(listing.tags, folder), entries=_on_disk(listing.entries, folder)
    )


def _on_disk[Array: NDArray[Any]](array: Array, folder: Path) -> Array:
    """A listing is seldom read in its days of waiting, so it lies in a file with no name."""
    if not array.size:
        return array
    with TemporaryFile(dir=folder) as file:
        file.write(messages.view(array))
        file.flush()
        mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    return cast(Array, np.frombuffer(mapped, array.dtype).reshape(array.shape))
