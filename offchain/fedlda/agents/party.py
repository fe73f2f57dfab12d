"""A data party: the exchanges that it goes through alike in training and in scoring."""

from dataclasses import dataclass, field
from functools import partial

from fedlda.agents.consent import Consent
from fedlda.agents.member import Member
from fedlda.crypto.tags import TAG_BYTES
from fedlda.encoding.model import Model
from fedlda.errors import blaming
from fedlda.jobs.phases import INITIATOR, Phase
from fedlda.maths.arrays import Flags, Floats
from fedlda.protocol import guards, masks, matching, parts
from fedlda.protocol.masks import Masks
from fedlda.protocol.matching import Alignment
from fedlda.report.scores import Projected
from fedlda.tables.rows import Rows
from fedlda.tables.table import Table
from fedlda.wire import messages
from fedlda.wire.sections import Draft


@dataclass(frozen=True, repr=False)
class Matched:
    masks: Masks
    alignment: Alignment
    rows: Rows


@dataclass(repr=False)
class Party:
    member: Member
    table: Table
    consent: Consent
    notices: list[str] = field(default_factory=list)

    @property
    def leads(self) -> bool:
        return self.member.me.seat == INITIATOR

    def tell(self, *said: str) -> None:
        self.notices.extend(said)
        for notice in said:
            self.member.workplace.observer.notice(f"{self.table.name}: {notice}")

    def _agree_masks(self) -> Masks:
        member = self.member
        me, inbox, parties = member.me, member.inbox, member.job.data_parties
        pairs = masks.pair_secrets(me, inbox.keys())
        member.post(Phase.MASKS, lambda _: masks.commit_masks(me, pairs))
        member.reach(Phase.TAGS)
        seeds = [inbox.read(Phase.MASKS, seat, "seed", bytes) for seat in parties]
        commitments = [member.history.posts[Phase.MASKS, seat].words for seat in parties]
        return masks.check_masks(me, pairs, seeds, commitments)

    def _ids_asked(self) -> int:
        """The size of the initiator's tags is public. No match is made until we have sent ours."""
        self.member.await_post(Phase.TAGS, [INITIATOR])
        tags = self.member.inbox.payload(Phase.TAGS, INITIATOR).manifest.sections["tags"]
        return tags.size // TAG_BYTES

    def match(self, held_out: Flags | None = None) -> Matched:
        """Masks, Tags and Match."""
        member, table, agreed = self.member, self.table, self._agree_masks()
        me, job, waives = member.me, member.job, self.consent.accept_exposure
        own = matching.sort_tags(table.tags(agreed.tag_key), table.usable)
        quota = self.consent.quota
        if quota and job.terms.scores:
            quota.ask(self._ids_asked())
        member.post(Phase.TAGS, lambda _: matching.send_tags(me, own, held_out, waives))
        member.reach(job.after(Phase.MATCH))
        extent, indices = member.inbox.extent, member.inbox.indices(me.seat)
        with blaming(job.coordinator):
            alignment = matching.align(me, own, held_out, extent, indices)
        if quota:
            quota.give_parts(len(alignment.with_parts))
        rows = Rows(table, alignment.order)
        self.tell(guards.describe_match(job.terms, self.leads, len(rows), len(own.rows)))
        return Matched(agreed, alignment, rows)

    def confirm(self, matched: Matched, model: Model, part: Floats) -> None:
        """Participant: Reduce."""
        member, rows, terms = self.member, matched.rows, self.member.job.terms

        def compose(_: object) -> Draft:
            if not terms.sends_parts:
                return parts.confirm(model)
            wanted = member.inbox.extent.with_parts(terms)
            sent = rows.to_job(part, model.presence_part(held=False))[wanted], rows.known[wanted]
            return parts.send_part(member.me, matched.masks, model, *sent, matched.alignment)

        member.post(Phase.REDUCE, compose)

    def gather(self, matched: Matched, model: Model, part: Floats, alone: Floats) -> Projected:
        """Initiator: its own part plus the participants', for the rows that they send them for."""
        job, inbox, rows = self.member.job, self.member.inbox, matched.rows
        self.member.reach(Phase.CLOSE)
        wanted = inbox.extent.with_parts(job.terms)
        own, summed = rows.to_job(part)[wanted], Rows(self.table, rows.order[wanted])
        known, sent = [], []
        for seat in job.participants:
            read_known = partial(parts.read_known, job, seat, matched.alignment)
            known.append(inbox.read(Phase.REDUCE, seat, "known", read_known))
            sent.append(
                inbox.read(Phase.REDUCE, seat, "part", lambda data: messages.ring(data, *own.shape))
            )
        whole = summed.from_job(parts.add_parts(own, model, sent))
        known_to = list(map(summed.from_job, known)) if job.terms.keep_unmatched else []
        return Projected(summed, whole, summed.from_job(rows.to_job(alone)[wanted]), known_to, [])

    def close(self, model: Model) -> None:
        self.member.post(Phase.CLOSE, lambda _: parts.confirm(model))
