"""The coordinator starts to fetch the large payloads while slower parties still work."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from threading import Thread

from fedlda.agents import solving
from fedlda.agents.inbox import Inbox
from fedlda.agents.member import Member
from fedlda.jobs.phases import INITIATOR, Phase

Fetch = Callable[[Inbox, int], object]


def collect_tags(member: Member) -> None:
    def pin(inbox: Inbox, sender: int) -> None:
        inbox.payload(Phase.TAGS, sender).pin()

    _collect(member, Phase.TAGS, pin, member.job.data_parties)


def collect_rows(member: Member) -> None:
    """The initiator's come last: until then, participants need its uplink for the label sets."""
    _collect(member, Phase.SUBMIT, solving.masked_rows, member.job.participants, [INITIATOR])


def _collect(member: Member, phase: Phase, fetch: Fetch, *groups: Iterable[int]) -> None:
    """Reach the phase after this one. Each group's turn comes when those before it have posted."""
    ours, fetching = member.job.after(phase), []
    if member.history.stage > ours or not member.history.running:
        return
    for awaited in map(set, groups):
        while awaited:
            for sender in member.await_post(phase, awaited):
                # A daemon, so that it holds nobody up if the job ends or the agent is stopped.
                attempt = partial(_try, fetch, member.inbox.hurried(), sender)
                fetching.append(Thread(target=attempt, name="fetch", daemon=True))
                fetching[-1].start()
                awaited.remove(sender)
    member.reach(ours)
    for thread in fetching:
        thread.join()


def _try(fetch: Fetch, inbox: Inbox, sender: int) -> None:
    """Several of these share the network, and an outage may pass, so a failure proves nothing.

    The real reading judges, and gives the sender its full time.
    """
    with suppress(Exception):
        fetch(inbox, sender)
