"""Phase Tags of a scoring job: each participant lists all its customers, for the initiator's eyes.

The coordinator can look an entry up by its tag, and cannot open it. The initiator can open an
entry, and gets only those that it asks about.
"""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from msgspec import Meta

from fedlda.crypto import entries as ccm
from fedlda.crypto.keys import derive
from fedlda.encoding.bands import Bands, in_range
from fedlda.encoding.entries import DOWN, REASON_BYTES, UP, steps_in
from fedlda.errors import BadPayload, Reason
from fedlda.jobs.phases import INITIATOR
from fedlda.limits import MAX_CLASSES, MAX_REASON_NAME, MAX_REASONS
from fedlda.maths.arrays import Codes, Flags, Ring
from fedlda.protocol.masks import Masks
from fedlda.protocol.matching import Count, OwnTags
from fedlda.wire import messages
from fedlda.wire.messages import Key
from fedlda.wire.sections import Draft


def entry_width(components: int) -> int:
    return components + REASON_BYTES + ccm.MAC_BYTES


class Header(messages.Message, frozen=True):
    """For the initiator and the checkers."""

    allowance: Count  # the most people that it may be found for
    width: Annotated[int, Meta(ge=entry_width(0), lt=entry_width(MAX_CLASSES))]


class Offer(messages.Message, frozen=True):
    """For the initiator alone."""

    salt: Key  # follows the table, so that no key ever seals two entries under one tag
    reasons: Annotated[
        list[Annotated[str, Meta(min_length=1, max_length=MAX_REASON_NAME)]],
        Meta(max_length=MAX_REASONS),
    ]
    # These count only where the initiator's own model lacks them.
    bands: Bands
    coverage: Annotated[float, Meta(ge=0, le=1)]

    def key(self, masks: Masks, peer: int) -> bytes:
        return derive(masks.pair_secrets[peer], "entries", self.salt)


@dataclass(frozen=True, repr=False)
class Listing:
    header: Header
    tags: Ring  # sorted
    entries: Codes  # sealed, one row for each tag


def send_listing(masks: Masks, own: OwnTags, entries: Codes, offer: Offer, allowance: int) -> Draft:
    """`entries` has one for each row of the table."""
    sealed = ccm.seal(offer.key(masks, INITIATOR), own.tags, entries.take(own.rows, axis=0))
    return Draft(
        {
            "tags": messages.view(own.tags),
            "entries": messages.view(sealed),
            "header": messages.encode(Header(allowance, sealed.shape[1])),
            "offer": messages.encode(offer),
        }
    )


def read_header(asks: int, data: messages.Data) -> Header:
    header = messages.decode(data, Header)
    if not 0 < header.allowance <= asks:
        raise BadPayload(Reason.MALFORMED, "its allowance does not fit the job")
    return header


def read_entries(rows: int, width: int, data: messages.Data) -> Codes:
    if len(data) != rows * width:
        raise BadPayload(Reason.MALFORMED, "it does not have one entry for each tag")
    return np.frombuffer(data, np.uint8).reshape(rows, width)


def read_offer(components: int, header: Header, data: messages.Data) -> Offer:
    offer = messages.decode(data, Offer)
    if (len(offer.bands.steps), header.width) != (components, entry_width(components)):
        raise BadPayload(Reason.MALFORMED, "its listing does not fit the model")
    return offer


def open_entries(key: bytes, offer: Offer, tags: Ring, sealed: Codes) -> tuple[Codes, Flags]:
    """Initiator. Nobody else may learn which fail, or a spoilt entry would tell who applied."""
    entries, sound = ccm.unseal(key, tags, sealed)
    sound &= in_range(steps_in(entries))
    for reason in (UP, DOWN):
        sound &= entries[:, reason] <= len(offer.reasons)
    entries[~sound] = 0
    return entries, sound
