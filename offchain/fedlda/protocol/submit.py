"""Phase Submit: a data party's masked rows, and the sums that let the masks cancel.

Its rows travel as U_e = E_e + R_e, where E_e = [F_e, F_e K_e], beside the D of each claim that it
witnesses. `sum_shapes` lists everything else that it sends.
"""

from dataclasses import dataclass

import numpy as np

from fedlda.crypto.keys import KEY_BYTES, expand
from fedlda.jobs.identity import Identity
from fedlda.jobs.phases import CHECK_COLUMNS, INITIATOR, SKETCH_COLUMNS
from fedlda.maths.arrays import Codes, Floats, Ring
from fedlda.maths.ring import combine, cross, from_floats
from fedlda.protocol import proofs
from fedlda.protocol.labels import Opening, opening_of
from fedlda.protocol.masks import Masks
from fedlda.protocol.preparation import Preparation
from fedlda.protocol.proofs import PROBES, Challenge, Claim, Claims, Products
from fedlda.protocol.shapes import Shapes
from fedlda.wire import messages
from fedlda.wire.sections import Draft


class Sums(messages.Message, frozen=True):
    matrices: dict[str, bytes]
    opening: Opening | None  # the initiator's


def sum_shapes(shapes: Shapes, claims: Claims, sender: int) -> dict[str, tuple[int, ...]]:
    """Each matrix that the sender owes, under its symbol."""
    width, wide = shapes.widths[sender], shapes.checked_width
    owed: dict[str, tuple[int, ...]] = {"K": (CHECK_COLUMNS, width), "root": (width, width)}
    for peer in shapes.seats:
        if peer != sender:
            owed[f"V {peer}"] = wide(min(sender, peer)), wide(max(sender, peer))
    if sender == INITIATOR:
        owed |= {"Y'F": (shapes.classes, width), "counts": (shapes.classes,)}
        owed |= {f"C {f}": (shapes.label_width, wide(f)) for f in shapes.seats[1:]}
    else:
        owed["G"] = shapes.label_width, wide(sender)
    if own := claims.own.get(sender):
        owed["B"] = own.folds, width, width
    for claim in claims:
        if sender in claim.widths:
            owed[f"M {claim.name}"] = claim.folds, SKETCH_COLUMNS, claim.widths[sender]
        if sender == claim.witness:
            owed[f"N {claim.name}"] = claim.folds, SKETCH_COLUMNS, SKETCH_COLUMNS
    for claim in claims.witnessed_by(sender):
        owed[f"Q'R {claim.name}"] = PROBES, claim.probed
        owed[f"seed {claim.name}"] = (KEY_BYTES // 8,)
    if claims.labels and sender == INITIATOR:
        owed["probe blind"] = PROBES, shapes.classes
    if claims.labels and sender == claims.labels.witness:
        owed["1'L"] = (shapes.label_width,)
    return owed


def rows_width(shapes: Shapes, claims: Claims, sender: int) -> int:
    return shapes.checked_width(sender) + SKETCH_COLUMNS * len(claims.witnessed_by(sender))


@dataclass(frozen=True, repr=False)
class Plan:
    """All that the work on a row block needs."""

    seat: int
    shapes: Shapes
    claims: Claims
    masks: Masks
    to_ring: Floats
    checks: Ring  # K'
    challenges: dict[str, Challenge]  # of the claims that we witness
    pad_key: bytes | None


def _challenge_seed(me: Identity, claim: Claim) -> bytes:
    return me.key(f"challenge {claim.name}")


def plan_submit(me: Identity, shapes: Shapes, masks: Masks, prepared: Preparation) -> Plan:
    claims = Claims.of(shapes)
    checks = expand(me.key("check columns"), (CHECK_COLUMNS, shapes.widths[me.seat]))
    challenges = {
        claim.name: Challenge.of(claim, _challenge_seed(me, claim))
        for claim in claims.witnessed_by(me.seat)
    }
    pad_key = opening_of(me).pad_key(me.job) if me.seat == INITIATOR else None
    return Plan(me.seat, shapes, claims, masks, prepared.to_ring, checks, challenges, pad_key)


def indicators(codes: Codes, classes: int) -> Ring:
    """Y."""
    return np.eye(classes, dtype=np.uint64).take(codes, axis=1)


def to_ring(plan: Plan, encoded: Floats) -> Ring:
    """One row block of E_e."""
    width = len(plan.to_ring)
    checked = np.empty((width + CHECK_COLUMNS, len(encoded)), np.uint64)
    from_floats(combine(plan.to_ring, encoded.T), out=checked[:width])
    checked[width:] = combine(plan.checks, checked[:width])
    return checked


def mask_block(plan: Plan, block: int, checked: Ring, labels: Ring) -> tuple[Ring, Products]:
    """One row block to send, and its terms of the sums. `labels` is Y or, at a participant, L."""
    me, shapes, claims, rows = plan.seat, plan.shapes, plan.claims, checked.shape[1]
    data = checked[:-CHECK_COLUMNS]
    sent = np.empty((rows_width(shapes, claims, me), rows), np.uint64)
    masked = sent[: len(checked)]
    pad = expand(plan.pad_key, (shapes.label_width, rows), block) if plan.pad_key else None

    def mask_of(seat: int) -> Ring:
        return plan.masks.row_mask(seat, shapes.checked_width(seat), rows, block)

    np.add(mask_of(me), checked, out=masked)
    products: Products = {}
    sketched: dict[str, Ring] = {}  # T

    def witness(claim: Claim | None, *columns: Ring) -> None:
        if claim and claim.witness == me:
            mask = np.vstack(columns) if columns[1:] else columns[0]
            challenge = plan.challenges[claim.name]
            sketched[claim.name] = combine(challenge.sketch, mask)
            probes = challenge.probes(block, rows)
            products[f"Q'R {claim.name}", 0] = cross(probes, mask[-claim.probed :])

    for peer in shapes.seats:
        if peer == me:
            continue
        mask = mask_of(peer)
        products[f"V {peer}", 0] = cross(mask, masked) if peer < me else cross(checked, mask)
        witness(claims.own.get(peer), mask[:-CHECK_COLUMNS])
        if pad is not None:
            products[f"C {peer}", 0] = cross(pad, mask)
        if peer == INITIATOR and claims.labels and claims.labels.witness == me:
            witness(claims.labels, mask[:-CHECK_COLUMNS], -labels)
            products["1'L", 0] = labels.sum(axis=1)

    if me == INITIATOR:
        products["Y'F", 0], products["counts", 0] = cross(labels, data), labels.sum(axis=1)
    else:
        products["G", 0] = cross(labels, checked)
    if own := claims.own.get(me):
        products |= own.by_fold("B", block, data, data)

    sketch_masks: dict[str, Ring] = {}  # A
    streams = iter(sent[len(checked) :].reshape(-1, SKETCH_COLUMNS, rows))
    for claim in (claim for claim in claims if me in (*claim.widths, claim.witness)):
        for source in claims.sources(claim):
            if source.name not in sketch_masks:
                sketch_masks[source.name] = proofs.sketch_mask(plan.masks, source, block, rows)
        if me in claim.widths:
            table = masked[:-CHECK_COLUMNS]
            table = (
                np.vstack([table, -pad]) if claim is claims.labels and pad is not None else table
            )
            products |= claim.by_fold("M", block, claims.summed(claim, sketch_masks), table)
        if me == claim.witness:
            sketch = claims.summed(claim, sketched)
            products |= claim.by_fold("T'T", block, sketch, sketch)
            if claim is not claims.cross:
                np.add(sketch, sketch_masks[claim.name], out=next(streams))  # D
    return sent, products


def send_sums(me: Identity, plan: Plan, prepared: Preparation, products: Products) -> Draft:
    seat, shapes, claims, masks = me.seat, plan.shapes, plan.claims, plan.masks
    owed = sum_shapes(shapes, claims, seat)
    sums = {name: products.get((name, 0), np.zeros(owed[name], np.uint64)) for name in owed}
    sums |= {"K": plan.checks, "root": prepared.root.view(np.uint64)}

    # A pair's two products are sent under opposite blinds, so only their sum is learnt.
    for peer in masks.pair_secrets:
        label_product = f"C {peer}" if seat == INITIATOR else "G" if peer == INITIATOR else ""
        for name, purpose in ((f"V {peer}", "rows"), (label_product, "labels")):
            if name:
                sums[name] = sums[name] + masks.blind(seat, peer, purpose, owed[name])

    if own := claims.own.get(seat):
        sums["B"] = own.stacked("B", products)
    for claim in claims:
        if seat in claim.widths:
            blind = proofs.sketch_blind(masks, claim, seat)
            sums[f"M {claim.name}"] = claim.stacked("M", products) + blind
        if seat == claim.witness:
            sketch = proofs.stacked_sketch(claims.sources(claim), plan.challenges)
            squares = claim.stacked("T'T", products)
            sums[f"N {claim.name}"] = proofs.witness_square(claim, masks, sketch, squares)
    for claim in claims.witnessed_by(seat):
        noise = proofs.probe_noise(me.key("probe noise"), claim)
        if claim is claims.labels:
            noise += proofs.probe_blind(masks, claim)
        sums[f"Q'R {claim.name}"] = sums[f"Q'R {claim.name}"] + noise
        sums[f"seed {claim.name}"] = np.frombuffer(_challenge_seed(me, claim), np.uint64)

    opening = opening_of(me) if seat == INITIATOR else None
    if opening and claims.labels:
        blinds = np.hsplit(proofs.probe_blind(masks, claims.labels), shapes.terms.label_sets)
        sums["probe blind"] = blinds[opening.position]
    message = Sums({name: matrix.tobytes() for name, matrix in sums.items()}, opening)
    return Draft({"sums": messages.encode(message)})
