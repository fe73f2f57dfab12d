"""Phase Submit: a data party's masked rows, and the sums that let the masks cancel.

Its rows travel as U_e = E_e + R_e, where E_e = [F_e, F_e K_e], beside the D of each claim that it
witnesses. `sums` declares everything else that it sends.
"""

from dataclasses import dataclass

import numpy as np
from msgspec.structs import asdict

from fedlda.crypto.keys import expand
from fedlda.jobs.identity import Identity
from fedlda.jobs.phases import CHECK_COLUMNS, INITIATOR, SKETCH_COLUMNS
from fedlda.maths.arrays import Codes, Floats, Ring
from fedlda.maths.ring import from_floats
from fedlda.protocol import proofs
from fedlda.protocol.labels import opening_of, pad_block
from fedlda.protocol.masks import Masks
from fedlda.protocol.preparation import Preparation
from fedlda.protocol.proofs import Challenge, Claim, Claims, Folded
from fedlda.protocol.shapes import Shapes
from fedlda.protocol.sums import InitiatorSums, ParticipantSums, Sums
from fedlda.wire import messages
from fedlda.wire.sections import Draft

_NOT_OWED = np.empty(0, np.uint64)


def rows_width(shapes: Shapes, claims: Claims, sender: int) -> int:
    return shapes.checked_width(sender) + SKETCH_COLUMNS * len(claims.witnessed_by(sender))


@dataclass(frozen=True, repr=False)
class Masking:
    """All that the work on a row block needs."""

    seat: int
    shapes: Shapes
    claims: Claims
    masks: Masks
    to_ring: Floats  # takes an encoded row to its row of F, before rounding
    rounding_key: bytes | None  # in a protected job
    checks: Ring  # K'
    challenges: dict[str, Challenge]  # of the claims that we witness
    pad_key: bytes | None
    sketch_keys: dict[str, bytes]  # of each A that goes into a claim that we own or witness


@dataclass(frozen=True, repr=False)
class Products:
    """A data party's sums over some rows, before any blind."""

    V: dict[int, Ring]
    C: dict[int, Ring]
    labelled: Ring  # Y'E or, at a participant, L'E
    totals: Ring  # 1'Y or 1'L
    B: dict[str, Folded]
    AU: dict[str, Folded]
    TT: dict[str, Folded]
    QR: dict[str, Ring]


def _challenge_seed(me: Identity, claim: Claim) -> bytes:
    return me.key(f"challenge {claim.name}")


def plan_submit(me: Identity, shapes: Shapes, masks: Masks, prepared: Preparation) -> Masking:
    claims = Claims.of(shapes)
    witnessed = claims.witnessed_by(me.seat)
    used = [one for it in (*claims.owned_by(me.seat), *witnessed) for one in claims.sources(it)]
    return Masking(
        seat=me.seat,
        shapes=shapes,
        claims=claims,
        masks=masks,
        to_ring=prepared.whitening * (shapes.ring.length / np.sqrt(shapes.rows)),
        rounding_key=None if shapes.terms.epsilon is None else me.key("rounding"),
        checks=expand(me.key("check columns"), (CHECK_COLUMNS, shapes.widths[me.seat])),
        challenges={it.name: Challenge.of(it, _challenge_seed(me, it)) for it in witnessed},
        pad_key=opening_of(me).pad_key(me.job) if me.seat == INITIATOR else None,
        sketch_keys={it.name: proofs.sketch_key(masks, it) for it in claims if it in used},
    )


def indicators(codes: Codes, classes: int) -> Ring:
    """Y."""
    return np.eye(classes, dtype=np.uint64).take(codes, axis=1)


def to_ring(plan: Masking, block: int, encoded: Floats) -> Ring:
    """One row block of E_e."""
    ring, width = plan.shapes.ring, len(plan.to_ring)
    checked = np.empty((width + CHECK_COLUMNS, len(encoded)), np.uint64)
    if plan.rounding_key:
        # Plain rounding would push all of a two-valued column one way, and off its length.
        from_floats(ring.combine(plan.to_ring * 2**16, encoded.T), out=checked[:width])
        cells = checked[:width].view(np.int64).reshape(-1)
        drawn = expand(plan.rounding_key, (len(cells) // 4 + 1,), block)
        cells += drawn.view("<u2")[: len(cells)]
        cells >>= 16
    else:
        from_floats(ring.combine(plan.to_ring, encoded.T), out=checked[:width])
    checked[width:] = ring.combine(plan.checks, checked[:width])
    return checked


def mask_block(plan: Masking, block: int, checked: Ring, labels: Ring) -> tuple[Ring, Products]:
    """One row block to send, and its terms of the sums. `labels` is Y or, at a participant, L."""
    me, shapes, claims, rows = plan.seat, plan.shapes, plan.claims, checked.shape[1]
    ring, data = shapes.ring, checked[:-CHECK_COLUMNS]
    sent = np.empty((rows_width(shapes, claims, me), rows), np.uint64)
    masks = plan.masks.row_masks(shapes.checked_widths, rows, block)
    masked = np.add(masks[shapes.checked_span(me)], checked, out=sent[: len(checked)])

    # One product with many masks is quicker than one with each.
    own = shapes.checked_span(me)
    earlier, later = masks[: own.start], masks[own.stop :]
    products = Products(
        V=shapes.split_before(me, ring.cross(earlier, masked))
        | shapes.split_after(me, ring.cross(checked, later)),
        C={},
        labelled=ring.cross(labels, checked),
        totals=labels.sum(axis=1, dtype=np.uint64),
        B={it.name: it.by_fold(block, data, data) for e, it in claims.own.items() if e == me},
        AU={},
        TT={},
        QR={},
    )
    if me == INITIATOR:
        pad = pad_block(plan.pad_key, shapes.label_width, rows, block)
        products.C.update(shapes.split_after(me, ring.cross(pad, later)))

    drawn = proofs.sketch_masks(plan.sketch_keys, block, rows)  # A
    for claim in claims.owned_by(me):
        table = masked[:-CHECK_COLUMNS]
        if claim is claims.labels:
            table = proofs.beside_negated(table, pad)
        products.AU[claim.name] = claim.by_fold(block, claims.summed(claim, drawn), table)

    sketched: dict[str, Ring] = {}  # T
    streams = sent[len(checked) :].reshape(-1, SKETCH_COLUMNS, rows)
    for claim, stream in zip(claims.witnessed_by(me), streams, strict=True):
        (owner,), challenge = claim.widths, plan.challenges[claim.name]
        mask = masks[shapes.checked_span(owner)][:-CHECK_COLUMNS]
        if claim is claims.labels:
            mask = proofs.beside_negated(mask, labels)
        sketched[claim.name] = ring.combine(challenge.sketch, mask)
        np.add(sketched[claim.name], drawn[claim.name], out=stream)  # D
        products.QR[claim.name] = ring.cross(challenge.probes(block, rows), mask[-claim.probed :])
    for claim in claims:
        if claim.witness == me:
            sketch = claims.summed(claim, sketched)
            products.TT[claim.name] = claim.by_fold(block, sketch, sketch)
    return sent, products


def blind_sums(me: Identity, plan: Masking, prepared: Preparation, products: Products) -> Sums:
    """A pair's two products go under opposite blinds, so that only their sum is learnt."""
    seat, shapes, claims, masks = me.seat, plan.shapes, plan.claims, plan.masks
    witnessed = claims.witnessed_by(seat)

    def blinded(peer: int, purpose: str, product: Ring) -> Ring:
        return product + masks.blind(seat, peer, purpose, product.shape)

    def square(claim: Claim) -> Ring:
        sketch = proofs.stacked_sketch(claims.sources(claim), plan.challenges)
        return proofs.witness_square(claim, masks, sketch, claim.stacked(products.TT))

    def probed(claim: Claim) -> Ring:
        noisy = products.QR[claim.name] + proofs.probe_noise(me.key("probe noise"), claim)
        return noisy + proofs.probe_blind(masks, claim) if claim is claims.labels else noisy

    shared = Sums(
        K=plan.checks,
        V={peer: blinded(peer, "rows", products.V[peer]) for peer in masks.pair_secrets},
        B={it.name: it.stacked(products.B) for e, it in claims.own.items() if e == seat},
        M={
            claim.name: claim.stacked(products.AU) + proofs.sketch_blind(masks, claim, seat)
            for claim in claims.owned_by(seat)
        },
        N={claim.name: square(claim) for claim in claims if claim.witness == seat},
        QR={claim.name: probed(claim) for claim in witnessed},
        seeds={claim.name: _challenge_seed(me, claim) for claim in witnessed},
        root=prepared.root.tobytes(),
    )
    if seat != INITIATOR:
        return ParticipantSums(
            **asdict(shared),
            G=blinded(INITIATOR, "labels", products.labelled),
            totals=products.totals if claims.labels in witnessed else _NOT_OWED,
        )
    return InitiatorSums(
        **asdict(shared),
        YF=products.labelled[:, :-CHECK_COLUMNS],
        counts=products.totals,
        C={f: blinded(f, "labels", products.C[f]) for f in shapes.seats[1:]},
        lift=_lift(me, masks, claims.labels) if claims.labels else _NOT_OWED,
        opening=opening_of(me),
    )


def _lift(me: Identity, masks: Masks, labels: Claim) -> Ring:
    """With only its own noise on the probes, their witness could make the check turn on a label."""
    blinds = proofs.probe_blind(masks, labels) + proofs.probe_noise(me.key("probe noise"), labels)
    lift: Ring = np.hsplit(blinds, me.job.terms.label_sets)[opening_of(me).position]
    return lift


def send_sums(me: Identity, plan: Masking, prepared: Preparation, products: Products) -> Draft:
    sums = blind_sums(me, plan, prepared, products)
    return Draft({"sums": messages.encode(sums, plan.shapes.ring.bits)})
