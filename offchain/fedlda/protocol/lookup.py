"""Phase Match of a scoring job: the coordinator's answers, and its statement of them.

An answer holds, for each participant, a byte that says whether an entry follows, and that entry or
zeros. So all answers have one size.
"""

from collections.abc import Sequence
from itertools import accumulate

import numpy as np

from fedlda.crypto import tags
from fedlda.errors import BadPayload, Reason
from fedlda.jobs.job import Job
from fedlda.maths.arrays import Codes, Flags, Indices, Ring
from fedlda.protocol.listing import Header, Listing
from fedlda.protocol.matching import Count
from fedlda.wire import messages
from fedlda.wire.sections import Draft


class Counts(messages.Message, frozen=True):
    """All that a participant learns of a scoring job."""

    asked: Count
    found: Count


def answer(job: Job, listings: Sequence[Listing], wanted: Ring) -> Codes:
    located = [tags.locate(listing.tags, wanted) for listing in listings]
    by_all = np.logical_and.reduce([found for _, found in located])
    columns = []
    for listing, (places, found) in zip(listings, located, strict=True):
        delivered = (found if job.terms.keep_unmatched else by_all)[:, None]
        # A listing of nobody has no row to take.
        held = listing.entries if len(listing.tags) else np.zeros((1, listing.header.width), "u1")
        columns += [delivered.view(np.uint8), held.take(places, axis=0) * delivered]
    return np.hstack(columns)


def split(headers: Sequence[Header], answers: Codes) -> list[tuple[Flags, Codes]]:
    """For each participant: where its entry was delivered, and the entries."""
    starts = accumulate((1 + header.width for header in headers), initial=0)
    return [
        (answers[:, start] != 0, answers[:, start + 1 : start + 1 + header.width])
        for header, start in zip(headers, starts, strict=False)
    ]


def found_in(headers: Sequence[Header], answers: Codes) -> Indices:
    return np.array([np.count_nonzero(delivered) for delivered, _ in split(headers, answers)])


def past_allowance(headers: Sequence[Header], found: Indices) -> bool:
    return any(count > header.allowance for header, count in zip(headers, found, strict=True))


def counts_of(headers: Sequence[Header], answers: Codes) -> list[Counts]:
    return [Counts(len(answers), int(found)) for found in found_in(headers, answers)]


def send_statement(
    job: Job, headers: Sequence[Header], answers: Codes, requests: bytes | None = None
) -> Draft:
    """A batch's answers follow the initiator's tags, and a live job's its signed `requests`."""
    sections: dict[str, messages.Data] = {"answers": messages.view(answers)}
    for seat, counts in zip(job.participants, counts_of(headers, answers), strict=True):
        sections[f"counts {seat}"] = messages.encode(counts)
    if requests is not None:
        sections["requests"] = requests
    return Draft(sections, (bytes(32), bytes(32)))  # nothing is drawn, so nothing is committed


def answer_width(headers: Sequence[Header]) -> int:
    return sum(1 + header.width for header in headers)


def read_answers(headers: Sequence[Header], asked: int, data: messages.Data) -> Codes:
    width = answer_width(headers)
    if len(data) != asked * width:
        raise BadPayload(Reason.MATCH, "it did not send one answer for each ask")
    return np.frombuffer(data, np.uint8).reshape(asked, width)


def read_counts(asks: int, allowance: int, data: messages.Data) -> Counts:
    counts = messages.decode(data, Counts)
    if counts.asked > asks or counts.found > min(counts.asked, allowance):
        raise BadPayload(Reason.MATCH, "its counts are past the job's limits")
    return counts
