"""An open live job, as the initiator asks through it."""

import secrets
import time
from collections.abc import Iterable
from dataclasses import dataclass, field

import aiohttp
import numpy as np

from fedlda.agents.member import Member
from fedlda.agents.scoring import Listings
from fedlda.errors import BadPayload
from fedlda.jobs.phases import Phase
from fedlda.live.form import Form
from fedlda.maths.arrays import Codes
from fedlda.protocol import asking, lookup
from fedlda.protocol.asking import Channel, Reply, Request

_ENVELOPE = 256  # bytes of a reply, beside its answers
_MOST_ROWS = 500_000  # repeats use no asks, and a job's folder is written from memory


class Unreachable(Exception):
    """The coordinator gave no reply that we can use. The text names no applicant."""


@dataclass(frozen=True)
class CoordinatorPort:
    """The way to the coordinator."""

    session: aiohttp.ClientSession
    url: str = field(repr=False)
    seconds: float

    async def post(self, job: int, sealed: bytes, most: int) -> bytes:
        url, timeout = f"{self.url.rstrip('/')}/jobs/{job}", aiohttp.ClientTimeout(self.seconds)
        async with self.session.post(
            url, data=sealed, timeout=timeout, allow_redirects=False
        ) as got:
            if got.status != 200:
                raise Unreachable(f"The coordinator answers HTTP {got.status} for job {job}.")
            reply = bytearray()
            while len(reply) <= most and (more := await got.content.read(most)):
                reply += more
            return bytes(reply)


class Line:
    """Only the port's thread asks. The job's own thread may `shut` it."""

    def __init__(self, member: Member, form: Form, listings: Listings, tag_key: bytes) -> None:
        self.job, self.form, self.listings, self.tag_key = member.job, form, listings, tag_key
        self.card, self._signer = form.card(listings.partners), asking.Signer(member.me)
        self._channel = Channel.of(member.me, member.inbox.keys())
        self.listed_at = [member.history.posts[Phase.TAGS, s].time for s in self.job.participants]
        self.opened_at = member.history.deadlines[Phase.MATCH] - self.job.terms.timeout
        self.asked: set[bytes] = set()
        self.found = np.zeros(len(listings.headers), np.int64)
        self.closed, self.users, self._rows = False, 0, 0
        self.answered_at = 0.0  # when the coordinator last said that it is open; 0 after a failure
        self.has_answered, self.made_at = False, time.monotonic()
        self.wanted_more = False  # a request was too large for what is left of its asks

    @property
    def asks_left(self) -> int:
        return (self.job.terms.asks or 0) - len(self.asked)

    @property
    def allowances_left(self) -> list[int]:
        return [
            it.allowance - int(n) for it, n in zip(self.listings.headers, self.found, strict=True)
        ]

    @property
    def runs_low(self) -> bool:
        """Half of something is used, which leaves the next job time to open."""
        used = zip(
            [self.asks_left, *self.allowances_left], [len(self.asked), *self.found], strict=True
        )
        half_used = any(left <= gone for left, gone in used)
        return half_used or self.wanted_more or self._rows >= _MOST_ROWS

    def count(self, tags: Iterable[bytes], answers: Codes) -> list[int]:
        """Gives the rows of the people who are new to this job."""
        new = {tag: row for row, tag in enumerate(tags) if tag not in self.asked}
        self.asked.update(new)
        self._rows += len(answers)
        self.found += lookup.found_in(self.listings.headers, answers[list(new.values())])
        if not self.asks_left:
            self.closed = True  # as the coordinator has closed it
        return list(new.values())

    async def ask(self, link: CoordinatorPort, request: Request) -> Codes | None:
        """None if the job is closed."""
        nonce, headers = secrets.token_bytes(asking.NONCE_BYTES), self.listings.headers
        sealed = self._channel.seal(nonce, self._signer.sign(request))
        rows = len(request.each())
        try:
            most = rows * lookup.answer_width(headers) + _ENVELOPE
            try:
                received = await link.post(self.job.number, sealed, most)
            except aiohttp.ServerDisconnectedError, aiohttp.ClientOSError:
                # A connection that lay idle may be dead, and a repeat costs nothing.
                received = await link.post(self.job.number, sealed, most)
            answers = self._channel.open(received, Reply, sealed).answers
            found = None if answers is None else lookup.read_answers(headers, rows, answers)
        except (aiohttp.ClientError, TimeoutError, BadPayload, Unreachable) as error:
            self.answered_at = 0.0
            raise Unreachable(_cause(error)) from None
        if found is None:
            self.closed = True
        self.answered_at, self.has_answered = time.monotonic(), True
        return found

    def shut(self) -> None:
        """Once this returns, every prediction that came through it is stored."""
        self.closed = True
        while self.users:
            time.sleep(0.01)


def _cause(error: Exception) -> str:
    if isinstance(error, Unreachable):
        return str(error)
    if isinstance(error, BadPayload):
        return "The coordinator's reply is not a sound one."
    late = isinstance(error, TimeoutError)
    return (
        "The coordinator did not answer in time." if late else "The coordinator cannot be reached."
    )
