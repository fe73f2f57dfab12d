"""A data party's exchanges of rows and parts in a training job."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from fedlda.agents.consent import Consent
from fedlda.agents.member import Member
from fedlda.agents.membership import was_past_a_limit
from fedlda.encoding.bands import Bands
from fedlda.encoding.model import Model
from fedlda.errors import JobFailed, blaming
from fedlda.jobs.phases import Phase
from fedlda.maths.arrays import Flags, Floats
from fedlda.protocol import matching, parts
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
    brought: int  # IDs of our own


def match(member: Member, table: Table, consent: Consent, held_out: Flags | None) -> Matched:
    """Masks, Tags and Match."""
    agreed = member.agree_masks()
    me, job, waives = member.me, member.job, consent.accept_exposure
    own = matching.sort_tags(table.tags(agreed.tag_key), table.usable)
    tags, most = matching.send_tags(me, own, held_out, waives), consent.most_ids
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
    if consent.quota:
        consent.quota.give_parts(len(alignment.with_parts))
    return Matched(agreed, alignment, Rows(table, alignment.order), len(own.rows))


def confirm(member: Member, matched: Matched, model: Model, part: Floats) -> None:
    """Participant: Reduce."""
    rows = matched.rows

    def compose(_: object) -> Draft:
        wanted = Rows(rows.table, rows.order[member.inbox.extent.with_parts(member.job.terms)])
        own = part[np.searchsorted(rows.in_file, wanted.in_file)]
        sent = wanted.to_job(own, model.presence_part(held=False))
        return parts.send_part(
            member.me, matched.masks, model, sent, wanted.known, matched.alignment
        )

    member.post(Phase.REDUCE, compose)


def bands(member: Member, components: int) -> list[Bands]:
    """Initiator: each participant's."""
    read = partial(parts.read_bands, components)
    member.reach(Phase.CLOSE)
    return [member.inbox.read(Phase.REDUCE, s, "bands", read) for s in member.job.participants]


def gather(
    member: Member, matched: Matched, model: Model, part: Floats, alone: Floats
) -> Projected:
    """Initiator: its own part plus the participants', for the rows that they send them for."""
    job, inbox, rows = member.job, member.inbox, matched.rows
    member.reach(Phase.CLOSE)
    wanted = inbox.extent.with_parts(job.terms)
    own, summed = rows.to_job(part)[wanted], Rows(rows.table, rows.order[wanted])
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
