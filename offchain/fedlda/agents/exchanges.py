"""The phases that a data party goes through alike in training and in scoring."""

from fedlda.agents.member import Member
from fedlda.encoding.model import Model
from fedlda.errors import blaming
from fedlda.jobs.phases import Phase
from fedlda.maths.arrays import Floats
from fedlda.protocol import guards, joint, masks, matching
from fedlda.protocol.masks import Masks
from fedlda.store.writing import PayloadWriter
from fedlda.tables.rows import Rows
from fedlda.tables.table import Table
from fedlda.wire import messages
from fedlda.wire.sections import Draft


def agree_masks(member: Member) -> Masks:
    me, inbox, parties = member.me, member.inbox, member.job.data_parties
    pairs = masks.pair_secrets(me, inbox.keys())
    member.post(Phase.MASKS, lambda _: masks.commit_masks(me, pairs))
    member.reach(Phase.TAGS)
    seeds = [inbox.read(Phase.MASKS, seat, "seed", bytes) for seat in parties]
    commitments = [member.history.posts[Phase.MASKS, seat].words for seat in parties]
    return masks.check_masks(me, pairs, seeds, commitments)


def align(member: Member, table: Table, agreed: Masks) -> tuple[Rows, str]:
    """The rows that all parties hold, and a notice of how many they are."""
    own = matching.sort_tags(table.tags(agreed.tag_key), table.usable)
    member.post(Phase.TAGS, lambda _: matching.send_tags(own))
    member.reach(member.job.after(Phase.MATCH))
    with blaming(member.job.coordinator):
        shared = matching.align(own, member.inbox.common())
    notice = guards.describe_match(len(shared), len(own.rows))
    return Rows(table, shared), notice


def confirm(member: Member, agreed: Masks, rows: Rows, part: Floats, model: Model) -> None:
    def compose(_: PayloadWriter) -> Draft:
        if member.job.terms.joint:
            return joint.send_part(member.me, agreed, rows.to_shared(part), _words(model))
        return Draft(words=_words(model))

    member.post(Phase.REDUCE, compose)


def close(member: Member, model: Model) -> None:
    member.post(Phase.CLOSE, lambda _: Draft(words=_words(model)))


def gather_whole(member: Member, rows: Rows, part: Floats) -> Floats:
    """Initiator: its own part plus the participants'."""
    member.reach(Phase.CLOSE)
    parts = (
        member.inbox.read(Phase.REDUCE, seat, "part", lambda data: messages.ring(data, *part.shape))
        for seat in member.job.participants
    )
    return rows.from_shared(joint.add_parts(rows.to_shared(part), parts))


def _words(model: Model) -> tuple[bytes, ...]:
    return bytes.fromhex(model.result_hash[2:]), model.digest
