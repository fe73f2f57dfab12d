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
from fedlda.maths.ring import from_floats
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
    owned: list[Claim]  # those with columns of ours
    sketch_keys: dict[str, bytes]  # of each A that goes into those, or into a claim that we witness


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
    owned = [claim for claim in claims if me.seat in claim.widths]
    used = [
        one for claim in (*owned, *claims.witnessed_by(me.seat)) for one in claims.sources(claim)
    ]
    sketch_keys = {claim.name: proofs.sketch_key(masks, claim) for claim in claims if claim in used}
    secrets = checks, challenges, pad_key
    return Plan(me.seat, shapes, claims, masks, prepared.to_ring, *secrets, owned, sketch_keys)


def indicators(codes: Codes, classes: int) -> Ring:
    """Y."""
    return np.eye(classes, dtype=np.uint64).take(codes, axis=1)


def to_ring(plan: Plan, encoded: Floats) -> Ring:
    """One row block of E_e."""
    width = len(plan.to_ring)
    checked = np.empty((width + CHECK_COLUMNS, len(encoded)), np.uint64)
    from_floats(plan.shapes.ring.combine(plan.to_ring, encoded.T), out=checked[:width])
    checked[width:] = plan.shapes.ring.combine(plan.checks, checked[:width])
    return checked


def mask_block(plan: Plan, block: int, checked: Ring, labels: Ring) -> tuple[Ring, Products]:
    """One row block to send, and its terms of the sums. `labels` is Y or, at a participant, L."""
    me, shapes, claims, rows = plan.seat, plan.shapes, plan.claims, checked.shape[1]
    sent = np.empty((len(checked) + SKETCH_COLUMNS * len(plan.challenges), rows), np.uint64)
    masks, data = plan.masks.row_masks(shapes.checked_widths, rows, block), checked[:-CHECK_COLUMNS]
    masked = np.add(masks[shapes.checked_span(me)], checked, out=sent[: len(checked)])
    pad = expand(plan.pad_key, (shapes.label_width, rows), block) if plan.pad_key else None

    products = _with_masks(plan, masks, checked, masked, pad)
    if me == INITIATOR:
        products["Y'F", 0], products["counts", 0] = (
            plan.shapes.ring.cross(labels, data),
            labels.sum(axis=1),
        )
    else:
        products["G", 0] = plan.shapes.ring.cross(labels, checked)
    if own := claims.own.get(me):
        products |= own.by_fold("B", block, data, data)

    drawn = proofs.sketch_masks(list(plan.sketch_keys.values()), block, rows)

    def sketch_mask(claim: Claim) -> Ring:
        """A. A claim's sources lie side by side in `drawn`."""
        sources = claims.sources(claim)
        theirs = drawn[list(plan.sketch_keys).index(sources[0].name) :][: len(sources)]
        summed: Ring = theirs.sum(axis=0) if sources[1:] else theirs[0]
        return summed

    for claim in plan.owned:
        table = masked[:-CHECK_COLUMNS]
        if claim is claims.labels and pad is not None:
            table = proofs.beside_negated(table, pad)
        products |= claim.by_fold("M", block, sketch_mask(claim), table)

    sketched: dict[str, Ring] = {}  # T
    streams = sent[len(checked) :].reshape(-1, SKETCH_COLUMNS, rows)
    for claim, stream in zip(claims.witnessed_by(me), streams, strict=True):
        (owner,), challenge = claim.widths, plan.challenges[claim.name]
        mask = masks[shapes.checked_span(owner)][:-CHECK_COLUMNS]
        if claim is claims.labels:
            mask, products["1'L", 0] = proofs.beside_negated(mask, labels), labels.sum(axis=1)
        sketch = sketched[claim.name] = plan.shapes.ring.combine(challenge.sketch, mask)
        np.add(sketch, sketch_mask(claim), out=stream)  # D
        products |= claim.by_fold("T'T", block, sketch, sketch)
        probes = challenge.probes(block, rows)
        products[f"Q'R {claim.name}", 0] = plan.shapes.ring.cross(probes, mask[-claim.probed :])
    if claims.cross and me == claims.cross.witness:
        sketch = claims.summed(claims.cross, sketched)
        products |= claims.cross.by_fold("T'T", block, sketch, sketch)
    return sent, products


def _with_masks(plan: Plan, masks: Ring, checked: Ring, masked: Ring, pad: Ring | None) -> Products:
    """The terms of each V and C. One product with many masks is quicker than one with each."""
    shapes, own = plan.shapes, plan.shapes.checked_span(plan.seat)
    earlier, later = masks[: own.start], masks[own.stop :]
    with_earlier, with_later = (
        plan.shapes.ring.cross(earlier, masked),
        {"V": plan.shapes.ring.cross(checked, later)},
    )
    if pad is not None:
        with_later["C"] = plan.shapes.ring.cross(pad, later)
    products = {(f"V {e}", 0): with_earlier[shapes.checked_span(e)] for e in range(plan.seat)}
    for f, span in shapes.after(plan.seat).items():
        products |= {(f"{symbol} {f}", 0): it[:, span] for symbol, it in with_later.items()}
    return products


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
