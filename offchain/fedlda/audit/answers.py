"""The full audit of a scoring job: every answer and count, again from the listings."""

import numpy as np
from msgspec.structs import replace

from fedlda.agents import desk, lookups
from fedlda.audit.findings import LookupCounts, passed
from fedlda.audit.full import Replay
from fedlda.errors import MemberFault, Reason, counted
from fedlda.jobs.phases import INITIATOR, Phase
from fedlda.maths.arrays import Codes, Ring
from fedlda.protocol import asking, lookup
from fedlda.protocol.asking import Request
from fedlda.protocol.listing import Listing


class ScoringReplay(Replay):
    def repeat(self) -> None:
        inbox, job, history = self.inbox, self.inbox.job, self.inbox.history
        if not job.terms.asks and (Phase.TAGS, INITIATOR) not in history.posts:
            return
        self.asks = lookups.asks_of(inbox)
        # Nobody can have been found in a job that never reached Match.
        found = None if Phase.MATCH in history.deadlines else 0
        self.tallies = [LookupCounts(job.members[seat], found=found) for seat in job.participants]
        listed = [seat for seat in job.participants if (Phase.TAGS, seat) in history.posts]
        for seat in listed:
            size, allowance = lookups.size_of(inbox, seat), lookups.header_of(inbox, seat).allowance
            self.tallies[seat - 1] = LookupCounts(job.members[seat], size, allowance, found)
        if Phase.MATCH not in history.deadlines:
            return
        listings = [lookups.listing_of(inbox, seat) for seat in listed]
        self.checks.append(passed("listings", "Each has one entry for each tag, in tag order."))
        asked = inbox.tags(INITIATOR)
        if job.terms.asks:
            lookups.signer_of(inbox)  # the coordinator may have complained of it
        if Phase.REDUCE in history.deadlines:
            asked = self._signed(lookups.requests_of(inbox)) if job.terms.asks else asked
            self._check_statement(listings, asked)
        elif (self.folder / desk.REQUESTS).exists():
            self._count(listings, self._signed(desk.stored_requests(self.folder)))

    def _signed(self, requests: list[Request]) -> Ring:
        job, signer = self.inbox.job, lookups.signer_of(self.inbox)
        for request in requests:
            if not asking.is_signed(job, signer, request):
                cause = "it counts a request that the initiator did not sign"
                raise MemberFault((job.coordinator,), Reason.MATCH, cause)
        said = f"The initiator signed each of {counted(len(requests), 'request')}."
        self.checks.append(passed("requests", said))
        return asking.asked_in(requests)

    def _count(self, listings: list[Listing], asked: Ring) -> Codes:
        """The counts are ours, so they are right whatever the statement says."""
        answers = lookup.answer(self.inbox.job, listings, asked)
        found = lookup.found_in([one.header for one in listings], answers).tolist()
        self.tallies = [replace(it, found=n) for it, n in zip(self.tallies, found, strict=True)]
        return answers

    def _check_statement(self, listings: list[Listing], asked: Ring) -> None:
        inbox, headers = self.inbox, [one.header for one in listings]
        ours = self._count(listings, asked)
        past = lookup.past_allowance(headers, lookup.found_in(headers, ours))
        self.judge(
            "limits",
            len(asked) <= (self.asks or 0) and not past,
            "The statement is within `asks` and every allowance.",
            "It answered past `asks`, or past an allowance.",
        )
        self.judge(
            "answers",
            np.array_equal(ours, lookups.answers_of(inbox, headers, len(asked))),
            f"Each of {counted(len(asked), 'answer')} follows from the listings.",
            "An answer is not the one that the listings give.",
        )
        told = [lookups.counts_of(inbox, seat) for seat in inbox.job.participants]
        self.judge(
            "counts",
            told == lookup.counts_of(headers, ours),
            "Each participant was told its true counts.",
            "A participant was told a false count.",
        )
