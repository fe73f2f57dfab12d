"""A party learns which of its IDs the others hold, so each limits how many the others bring."""

from fedlda.agents.inbox import Inbox
from fedlda.crypto.tags import TAG_BYTES
from fedlda.errors import Reason, Refusal
from fedlda.jobs.history import History
from fedlda.jobs.phases import Phase
from fedlda.protocol import matching


def check_sizes(inbox: Inbox) -> None:
    """Coordinator, before Match: a party's number of tags shows in its manifest."""
    job = inbox.job
    sizes = [
        inbox.payload(Phase.TAGS, seat).manifest.sections["tags"].size // TAG_BYTES
        for seat in job.data_parties
    ]
    limits = [
        inbox.read(Phase.TAGS, seat, "limit", matching.read_limit) for seat in job.data_parties
    ]
    for wary, most in enumerate(limits):
        for seat, size in enumerate(sizes):
            if seat != wary and size > most:
                raise Refusal(
                    Reason.GUARD,
                    f"{job.title(seat).capitalize()} brings {size:,} IDs, and {job.title(wary)} "
                    f"allows {most:,}.",
                    "In a new job, the one can bring fewer, or the other can raise `most_ids`.",
                )


def was_past_a_limit(history: History) -> bool:
    """No other guard applies in Match."""
    complaint = history.complaint
    ended = complaint and (history.stage, complaint.sender, complaint.reason)
    return ended == (Phase.MATCH, history.job.coordinator, Reason.GUARD)
