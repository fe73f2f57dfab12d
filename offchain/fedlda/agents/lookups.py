"""The payloads of a scoring job, decoded; and the coordinator's answer to a batch."""

from collections.abc import Callable
from functools import partial

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

from fedlda.agents.inbox import Inbox
from fedlda.crypto.tags import TAG_BYTES
from fedlda.errors import Reason, Refusal
from fedlda.jobs.phases import INITIATOR, Phase
from fedlda.maths.arrays import Codes
from fedlda.protocol import asking, listing, lookup
from fedlda.protocol.asking import Request, Requests
from fedlda.protocol.listing import Header, Listing
from fedlda.protocol.lookup import Counts
from fedlda.wire import messages
from fedlda.wire.sections import Draft


def peek[Meaning](
    inbox: Inbox, phase: Phase, sender: int, section: str, decode: Callable[[memoryview], Meaning]
) -> Meaning:
    """A small section, without fetching the large ones that lie beside it."""
    return inbox.payload(phase, sender).read(inbox.me, section, decode, pin=False)


def size_of(inbox: Inbox, sender: int) -> int:
    """How many tags it sent. Anyone can see that."""
    return inbox.payload(Phase.TAGS, sender).manifest.sections["tags"].size // TAG_BYTES


def asks_of(inbox: Inbox) -> int:
    return inbox.job.terms.asks or size_of(inbox, INITIATOR)


def header_of(inbox: Inbox, seat: int) -> Header:
    return peek(inbox, Phase.TAGS, seat, "header", partial(listing.read_header, asks_of(inbox)))


def headers_of(inbox: Inbox) -> list[Header]:
    return [header_of(inbox, seat) for seat in inbox.job.participants]


def listing_of(inbox: Inbox, seat: int) -> Listing:
    tags, header = inbox.tags(seat), header_of(inbox, seat)
    read = partial(listing.read_entries, len(tags), header.width)
    return Listing(header, tags, inbox.read(Phase.TAGS, seat, "entries", read))


def answers_of(inbox: Inbox, headers: list[Header], asked: int) -> Codes:
    read = partial(lookup.read_answers, headers, asked)
    return inbox.read(Phase.MATCH, inbox.job.coordinator, "answers", read)


def signer_of(inbox: Inbox) -> Ed25519PublicKey:
    return inbox.read(Phase.TAGS, INITIATOR, "signer", asking.read_signer)


def requests_of(inbox: Inbox) -> list[Request]:
    read = partial(messages.decode, kind=Requests)
    return inbox.read(Phase.MATCH, inbox.job.coordinator, "requests", read).signed


def counts_of(inbox: Inbox, seat: int) -> Counts:
    read = partial(lookup.read_counts, asks_of(inbox), header_of(inbox, seat).allowance)
    return peek(inbox, Phase.MATCH, inbox.job.coordinator, f"counts {seat}", read)


def answer_batch(inbox: Inbox) -> Draft:
    job = inbox.job
    listings = [listing_of(inbox, seat) for seat in job.participants]
    headers = [one.header for one in listings]
    answers = lookup.answer(job, listings, inbox.tags(INITIATOR))
    if lookup.past_allowance(headers, lookup.found_in(headers, answers)):
        raise Refusal(Reason.QUOTA, "The batch is past a participant's allowance.")
    return lookup.send_statement(job, headers, answers)
