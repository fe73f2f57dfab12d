"""Phases Tags and Match: which rows the job has, and in what order.

A data party is never sent a tag, nor its rows in tag order: it holds the tag key, and could test
guessed IDs against either. It gets, for each of the job's rows, the index of its own tag, or -1.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from msgspec import Meta

from fedlda.crypto import tags
from fedlda.crypto.keys import commit, expand
from fedlda.errors import BadPayload, Reason
from fedlda.jobs.identity import Identity
from fedlda.jobs.job import Job
from fedlda.jobs.phases import INITIATOR
from fedlda.jobs.terms import Terms
from fedlda.limits import MAX_ROWS
from fedlda.maths.arrays import Flags, Indices, Ring
from fedlda.wire import messages
from fedlda.wire.messages import Key
from fedlda.wire.sections import Draft

Count = Annotated[int, Meta(ge=0, le=MAX_ROWS)]


@dataclass(frozen=True, repr=False)
class OwnTags:
    tags: Ring  # sorted
    rows: Indices  # the row of the table that each came from

    def rows_at(self, indices: Indices) -> Indices:
        return np.append(self.rows, np.int32(-1)).take(indices)


def sort_tags(all_rows: Ring, usable: Flags) -> OwnTags:
    if not usable.all():
        own = sort_tags(all_rows[usable], usable[usable])
        return OwnTags(own.tags, np.flatnonzero(usable).astype(np.int32)[own.rows])
    rows = tags.sort_order(all_rows)
    return OwnTags(all_rows.take(rows, axis=0), rows.astype(np.int32))


def send_tags(me: Identity, own: OwnTags, held_out: Flags | None, waives: bool) -> Draft:
    """`held_out` marks rows of the initiator's table. A participant `waives` the joint guard."""
    sections: dict[str, messages.Data] = {"tags": messages.view(own.tags)}
    if me.seat != INITIATOR:
        sections["waiver"] = bytes([waives])
    elif held_out is not None:
        sections["held out"] = np.packbits(held_out[own.rows]).tobytes()
    return Draft(sections)


class Limit(messages.Message, frozen=True):
    most_ids: Count  # that any other data party may bring


def with_limit(sent: Draft, most_ids: int) -> Draft:
    return Draft({**sent.messages, "limit": messages.encode(Limit(min(most_ids, MAX_ROWS)))})


def read_limit(data: messages.Data) -> int:
    return messages.decode(data, Limit).most_ids


def read_tags(data: messages.Data) -> Ring:
    found = messages.ring(data, len(data) // tags.TAG_BYTES, 2)
    if not tags.is_sorted_set(found):
        raise BadPayload(Reason.MALFORMED, "its tags are repeated or out of order")
    return found


class Extent(messages.Message, frozen=True):
    """How many rows the job has. Those that are held out are numbered last."""

    training: Count
    held_out: Count

    @property
    def rows(self) -> int:
        return self.training + self.held_out

    def with_parts(self, terms: Terms) -> slice:
        """The rows whose parts go to the initiator."""
        return slice(0 if terms.joint else self.training, self.rows)


class Seeds(messages.Message, frozen=True):
    """The coordinator commits to these on the chain, and opens them to the auditor alone."""

    order: Key
    noise: Key

    def commitments(self, job: Job) -> tuple[bytes, ...]:
        return commit("order seed", job.id, self.order), commit("noise seed", job.id, self.noise)


def seeds_of(me: Identity) -> Seeds:
    return Seeds(me.key("order seed"), me.key("noise seed"))


def read_seeds(job: Job, commitments: tuple[bytes, ...], data: messages.Data) -> Seeds:
    seeds = messages.decode(data, Seeds)
    if seeds.commitments(job) != commitments:
        raise BadPayload(Reason.MATCH, "its seeds do not open its commitments")
    return seeds


@dataclass(frozen=True, repr=False)
class Match:
    extent: Extent
    indices: list[Indices]  # for each data party
    coverage: list[float]  # the fraction of the initiator's IDs that each holds


def match(
    held: Sequence[Ring], held_out: Flags | None, keep_unmatched: bool, order_seed: bytes
) -> Match:
    """`held` are each party's tags, and `held_out` marks some of the initiator's."""
    first, *others = held
    chosen, indices = np.ones(len(first), bool), [np.arange(len(first), dtype=np.int32)]
    coverage = [1.0]
    for theirs in others:
        places, found = tags.locate(theirs, first)
        indices.append(np.where(found, places, np.int32(-1)))
        coverage.append(int(np.count_nonzero(found)) / max(len(first), 1))
        chosen &= found | keep_unmatched
    rows = np.flatnonzero(chosen).view(np.uint64)
    last = np.zeros(len(rows), bool) if held_out is None else held_out[chosen]
    # One sort key holds the mark, random bits and the row, so every machine gets the same order.
    row_bits = np.uint64((1 << len(first).bit_length()) - 1)
    keys = expand(order_seed, rows.shape)
    keys >>= np.uint64(1)
    keys &= ~row_bits
    keys |= rows
    keys[last] |= np.uint64(1 << 63)
    keys.sort()
    order = np.bitwise_and(keys, row_bits, out=keys).view(np.int64)
    extent = Extent(int(np.count_nonzero(~last)), int(np.count_nonzero(last)))
    return Match(extent, [own.take(order) for own in indices], coverage)


def send_match(me: Identity, found: Match) -> Draft:
    seeds = seeds_of(me)
    sections: dict[str, messages.Data] = {
        "extent": messages.encode(found.extent),
        "seeds": messages.encode(seeds),
        "coverage": messages.view(np.array(found.coverage)),
    }
    sections |= {f"rows {seat}": messages.view(own) for seat, own in enumerate(found.indices)}
    return Draft(sections, seeds.commitments(me.job))


def read_coverage(job: Job, data: messages.Data) -> list[float]:
    coverage = messages.floats(data, job.parties)
    if coverage[INITIATOR] != 1 or coverage.min() < 0 or coverage.max() > 1:
        raise BadPayload(Reason.MATCH, "it states an impossible coverage")
    return list(coverage.tolist())


def read_indices(extent: Extent, data: messages.Data) -> Indices:
    if len(data) != 4 * extent.rows:
        raise BadPayload(Reason.MALFORMED, "it sent the wrong number of rows")
    return np.frombuffer(data, "<i4")


@dataclass(frozen=True, repr=False)
class Alignment:
    """One data party's view of the job's rows."""

    order: Indices  # the row of its table for each, or -1
    digest: bytes  # of its tags in that order, where all parties hold every row
    with_parts: Ring  # its tags for the rows whose parts go to the initiator


def align(
    me: Identity, own: OwnTags, held_out: Flags | None, extent: Extent, indices: Indices
) -> Alignment:
    """Data party: check what it can of the coordinator's answer."""
    terms, leads = me.job.terms, me.seat == INITIATOR
    lowest = -1 if terms.keep_unmatched and not leads else 0
    if indices.min(initial=0) < lowest or indices.max(initial=0) >= len(own.rows):
        raise BadPayload(Reason.MATCH, "it sent a row that we never had")
    used = np.zeros(len(own.rows) + 1, bool)
    used[indices] = True
    if np.count_nonzero(used[:-1]) != np.count_nonzero(indices >= 0):
        raise BadPayload(Reason.MATCH, "it sent one row twice")
    if leads and terms.keep_unmatched and extent.rows != len(own.rows):
        raise BadPayload(Reason.MATCH, "it left out rows that the terms keep")
    order = own.rows_at(indices)
    marks = np.zeros(extent.rows, bool) if held_out is None else held_out[order]
    wrong_marks = marks[: extent.training].any() or not marks[extent.training :].all()
    if wrong_marks and (leads or not terms.holdout):
        raise BadPayload(Reason.MATCH, "it held out other rows than those that were marked")
    ordered = own.tags.take(indices, axis=0)
    digest = b"" if terms.keep_unmatched else alignment_digest(me.job, ordered)
    return Alignment(order, digest, ordered[extent.with_parts(terms)].copy())


def alignment_digest(job: Job, ordered: Ring) -> bytes:
    """Tags are keyed, so this tells an outsider nothing, and the auditor can check it."""
    return commit("alignment", job.id, messages.view(ordered))
