"""Phases Tags and Match: finding the rows that all data parties hold."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from fedlda.crypto import tags
from fedlda.crypto.keys import commit
from fedlda.errors import BadPayload, Reason
from fedlda.jobs.identity import Identity
from fedlda.maths.arrays import Flags, Indices, Ring
from fedlda.wire import messages
from fedlda.wire.sections import Draft


@dataclass(frozen=True, repr=False)
class OwnTags:
    tags: Ring  # sorted
    rows: Indices  # the row of the table that each came from


def sort_tags(all_rows: Ring, usable: Flags) -> OwnTags:
    if not usable.all():
        own = sort_tags(all_rows[usable], usable[usable])
        return OwnTags(own.tags, np.flatnonzero(usable).astype(np.int32)[own.rows])
    rows = tags.sort_order(all_rows)
    return OwnTags(all_rows.take(rows, axis=0), rows.astype(np.int32))


def send_tags(own: OwnTags) -> Draft:
    return Draft({"tags": messages.view(own.tags)})


def read_tags(data: messages.Data) -> Ring:
    found = messages.ring(data, len(data) // tags.TAG_BYTES, 2)
    if not tags.is_sorted_set(found):
        raise BadPayload(Reason.MALFORMED, "its tags are repeated or out of order")
    return found


def intersect(tag_sets: Iterable[Ring]) -> Ring:
    remaining = iter(tag_sets)
    common = next(remaining)
    for held in remaining:
        common = common.compress(tags.locate(held, common)[1], axis=0)
    return common


def send_match(me: Identity, common: Ring) -> Draft:
    words = (commit(seed, me.job.id, me.key(seed)) for seed in ("order seed", "noise seed"))
    return Draft({"common": messages.view(common)}, tuple(words))


def align(own: OwnTags, common: Ring) -> Indices:
    """Data party: its rows in tag order, which is a secret shuffle."""
    places, found = tags.locate(own.tags, common)
    if not found.all():
        raise BadPayload(Reason.MATCH, "it sent as common a tag that we never had")
    return own.rows.take(places)
