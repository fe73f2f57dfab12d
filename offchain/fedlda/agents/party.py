"""A data party's exchanges of rows and parts in a training job."""

from dataclasses import dataclass, field
from functools import partial

import numpy as np

from fedlda.agents.consent import Consent
from fedlda.agents.member import Member
from fedlda.agents.membership import was_past_a_limit
from fedlda.encoding.bands import Bands
from fedlda.encoding.model import Model
from fedlda.errors import JobFailed, blaming
from fedlda.jobs.phases import INITIATOR, Phase
from fedlda.maths.arrays import Flags, Floats
from fedlda.protocol import guards, matching, parts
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
            self.member.workplace.observer.warn(f"{self.table.name}: {notice}")

    def match(self, held_out: Flags | None = None) -> Matched:
        """Masks, Tags and Match."""
        member, table, agreed = self.member, self.table, self.member.agree_masks()
        me, job, waives = member.me, member.job, self.consent.accept_exposure
        own = matching.sort_tags(table.tags(agreed.tag_key), table.usable)
        quota = self.consent.quota
        tags, most = matching.send_tags(me, own, held_out, waives), self.consent.most_ids
        member.post(Phase.TAGS, lambda _: matching.with_limit(tags, most))
        if not member.wait_until(job.after(Phase.MATCH)):
            hint = (
                f"One party brings more IDs than another allows. We bring {len(own.rows):,} and "
                f"allow {most:,}; each party sets its own `most_ids`."
            )
            ended = member.history
            raise JobFailed(ended.describe(), hint if was_past_a_limit(ended) else "")
        extent, indices = member.inbox.extent, member.inbox.indices(me.seat)
        with blaming(job.coordinator):
            alignment = matching.align(me, own, held_out, extent, indices)
        if quota:
            quota.give_parts(len(alignment.with_parts))
        rows = Rows(table, alignment.order)
        said = guards.describe_match(job.terms, self.leads, len(rows), len(own.rows))
        self.notices.append(said)  # every job says this, so it is no warning
        member.workplace.observer.notice(f"{table.name}: {said}")
        return Matched(agreed, alignment, rows)

    def confirm(self, matched: Matched, model: Model, part: Floats) -> None:
        """Participant: Reduce."""
        member, rows = self.member, matched.rows

        def compose(_: object) -> Draft:
            wanted = Rows(self.table, rows.order[member.inbox.extent.with_parts(member.job.terms)])
            own = part[np.searchsorted(rows.in_file, wanted.in_file)]
            sent = wanted.to_job(own, model.presence_part(held=False))
            return parts.send_part(
                member.me, matched.masks, model, sent, wanted.known, matched.alignment
            )

        member.post(Phase.REDUCE, compose)

    def bands(self, components: int) -> list[Bands]:
        """Initiator: each participant's."""
        member, read = self.member, partial(parts.read_bands, components)
        member.reach(Phase.CLOSE)
        return [member.inbox.read(Phase.REDUCE, s, "bands", read) for s in member.job.participants]

    def gather(self, matched: Matched, model: Model, part: Floats, alone: Floats) -> Projected:
        """Initiator: its own part plus the participants', for the rows that they send them for."""
        job, inbox, rows = self.member.job, self.member.inbox, matched.rows
        self.member.reach(Phase.CLOSE)
        wanted = inbox.extent.with_parts(job.terms)
        own, summed = rows.to_job(part)[wanted], Rows(self.table, rows.order[wanted])
        known, masked, banded = [], [], []
        for seat, bands in zip(job.participants, model.partners, strict=True):
            read = partial(inbox.read, Phase.REDUCE, seat)
            read_known = partial(parts.read_known, job, seat, matched.alignment)
            known.append(inbox.read(Phase.REDUCE, seat, "known", read_known))
            if job.sums_parts:
                masked.append(read("part", lambda data: messages.ring(data, *own.shape)))
            else:
                steps = read("part", partial(parts.read_steps, *own.shape))
                banded.append(summed.from_job(bands.part(steps, known[-1])))
        whole = sum(banded, summed.from_job(parts.add_masked(own, masked)))
        apart = [whole - summed.from_job(own)] if len(masked) == 1 else banded
        known_to = list(map(summed.from_job, known)) if job.terms.keep_unmatched else []
        alone = summed.from_job(rows.to_job(alone)[wanted])
        return Projected(summed, whole, alone, known_to, apart)

    def close(self, model: Model) -> None:
        self.member.post(Phase.CLOSE, lambda _: parts.confirm(model))
