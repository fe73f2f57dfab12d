"""Phase Submit: a data party's masked rows, and the products that let the masks cancel."""

from dataclasses import dataclass
from typing import Annotated, TypeAlias

import numpy as np
from msgspec import Meta

from fedlda.crypto.keys import derive, expand
from fedlda.jobs.identity import Identity
from fedlda.jobs.phases import CHECK_COLUMNS, INITIATOR
from fedlda.maths.arrays import Codes, Floats, Indices, Ring
from fedlda.maths.ring import combine, cross, from_floats
from fedlda.protocol.labels import Opening, Shapes, opening_of
from fedlda.protocol.masks import Masks
from fedlda.protocol.preparation import LONGEST, Preparation
from fedlda.wire import messages
from fedlda.wire.sections import Draft

# Keyed by what is multiplied and by two seats: ("rows", e, f) goes towards E_e'E_f, and
# ("labels", 0, f) towards the class sums of party f.
Products: TypeAlias = dict[tuple[str, int, int], Ring]


class Sums(messages.Message, frozen=True):
    factor: Annotated[float, Meta(ge=1, le=LONGEST)]
    checks: bytes  # K'
    row_products: list[bytes]  # one per data party: V, or in the sender's own place F'F
    label_products: list[bytes]  # a participant's G; the initiator's Y'F, then each C
    counts: list[Annotated[int, Meta(ge=1, le=2**40)]]
    opening: Opening | None


@dataclass(frozen=True, repr=False)
class Masking:
    """All that the work on a row block needs."""

    seat: int
    shapes: Shapes
    to_ring: Floats
    checks: Ring
    row_keys: tuple[bytes, ...]
    pad_key: bytes | None


def plan_masking(me: Identity, shapes: Shapes, masks: Masks, prepared: Preparation) -> Masking:
    checks = expand(me.key("check columns"), (CHECK_COLUMNS, shapes.widths[me.seat]))
    pad_key = opening_of(me).pad_key(me.job) if me.seat == INITIATOR else None
    return Masking(me.seat, shapes, prepared.to_ring, checks, masks.row_keys, pad_key)


def indicators(codes: Codes, classes: int) -> Ring:
    return np.eye(classes, dtype=np.uint64).take(codes, axis=1)


def mask_block(plan: Masking, number: int, centred: Floats, labels: Ring) -> tuple[Ring, Products]:
    """One row block of U, and its terms of the products. `labels` is Y or, at a participant, L."""
    me, shapes, rows = plan.seat, plan.shapes, len(centred)
    width = shapes.widths[me]

    def mask_of(seat: int) -> Ring:
        return expand(plan.row_keys[seat], (shapes.checked_width(seat), rows), number)

    checked = np.empty((shapes.checked_width(me), rows), np.uint64)
    data = from_floats(combine(plan.to_ring, centred.T), out=checked[:width])
    checked[width:] = combine(plan.checks, data)
    products = {
        ("rows", me, me): cross(data, data),
        ("labels", INITIATOR, me): cross(labels, data if me == INITIATOR else checked),
    }
    masked = mask_of(me)
    masked += checked
    for peer in range(me):
        products["rows", peer, me] = cross(mask_of(peer), masked)
    pad = expand(plan.pad_key, (shapes.label_width, rows), number) if plan.pad_key else None
    for peer in range(me + 1, len(shapes.widths)):
        mask = mask_of(peer)
        products["rows", me, peer] = cross(checked, mask)
        if me == INITIATOR:
            nothing = np.zeros((shapes.label_width, len(mask)), np.uint64)
            products["labels", me, peer] = nothing if pad is None else cross(pad, mask)
    return masked, products


def send_sums(
    me: Identity, plan: Masking, masks: Masks, factor: float, products: Products, counts: Indices
) -> Draft:
    def blinded(kind: str, peer: int) -> bytes:
        """The pair's two products are sent under opposite blinds, so only their sum is learnt."""
        product = products[kind, min(me.seat, peer), max(me.seat, peer)]
        if peer != me.seat:
            blind = expand(derive(masks.pair_secrets[peer], "blind", kind), product.shape)
            product = product + blind if me.seat < peer else product - blind
        return product.tobytes()

    leads, parties = me.seat == INITIATOR, me.job.data_parties
    sums = Sums(
        factor,
        plan.checks.tobytes(),
        [blinded("rows", peer) for peer in parties],
        [blinded("labels", peer) for peer in (parties if leads else [INITIATOR])],
        counts.tolist() if leads else [],
        opening_of(me) if leads else None,
    )
    return Draft({"sums": messages.encode(sums)})
