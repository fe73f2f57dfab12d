"""Phase Solve, first step: cancel the masks, run every check, and assemble the exact sums.

E_e'E_f = U_e'U_f - V_ef - V_fe
S'E_f   = G_f - P'U_f + C_f
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np

from fedlda.crypto.keys import commit
from fedlda.errors import MemberFault, Reason
from fedlda.jobs.job import Job
from fedlda.jobs.phases import CHECK_COLUMNS, INITIATOR, SKETCH_COLUMNS
from fedlda.maths.arrays import Floats, Indices, Ring
from fedlda.maths.lda import Moments, Standardising, is_semidefinite
from fedlda.maths.ring import Arithmetic, cross
from fedlda.protocol import proofs
from fedlda.protocol.labels import pad_block
from fedlda.protocol.proofs import Challenge, Claim, Claims, Folded
from fedlda.protocol.shapes import Shapes
from fedlda.protocol.sums import InitiatorSums, ParticipantSums, Sums
from fedlda.wire import messages


@dataclass(frozen=True, repr=False)
class Submitted:
    """Every data party's sums."""

    initiator: InitiatorSums
    participants: Mapping[int, ParticipantSums]

    def __getitem__(self, seat: int) -> Sums:
        return self.initiator if seat == INITIATOR else self.participants[seat]


@dataclass(frozen=True, repr=False)
class Unmasking:
    """All that the work on a row block needs."""

    shapes: Shapes
    claims: Claims
    challenges: dict[str, Challenge]
    pad_key: bytes | None


@dataclass(frozen=True, repr=False)
class MaskedProducts:
    """The coordinator's sums over some of the rows that it was sent."""

    UU: dict[int, dict[int, Ring]]  # U_e'U_f, for each party and each later one
    PU: dict[int, Ring]
    pad_totals: Ring  # 1'P
    QU: dict[str, Ring]
    squares: dict[str, Folded]  # (U J)'(U J)
    DUJ: dict[str, Folded]


def plan_unmask(job: Job, shapes: Shapes, position: bytes, sent: Submitted) -> Unmasking:
    """Holds the initiator to the `position` commitment."""
    opening, claims = sent.initiator.opening, Claims.of(shapes)
    if opening.position >= job.terms.label_sets or opening.commitment(job) != position:
        raise MemberFault((INITIATOR,), Reason.POSITION)
    challenges = {
        claim.name: Challenge.of(claim, sent[seat].seeds[claim.name])
        for seat in shapes.seats
        for claim in claims.witnessed_by(seat)
    }
    return Unmasking(shapes, claims, challenges, opening.pad_key(job))


def multiply_block(plan: Unmasking, block: int, received: Sequence[Ring]) -> MaskedProducts:
    shapes, claims, ring, rows = plan.shapes, plan.claims, plan.shapes.ring, received[0].shape[1]
    masked = [sent[: shapes.checked_width(seat)] for seat, sent in enumerate(received)]
    pad = pad_block(plan.pad_key, shapes.label_width, rows, block)
    tables = {claim.name: masked[seat][:-CHECK_COLUMNS] for seat, claim in claims.own.items()}
    if claims.labels:
        tables[claims.labels.name] = proofs.beside_negated(masked[INITIATOR][:-CHECK_COLUMNS], pad)

    sketched, witnessed, probed = {}, {}, {}  # U J, D and Q'U
    for seat, sent in enumerate(received):
        streams = sent[len(masked[seat]) :].reshape(-1, SKETCH_COLUMNS, rows)
        for claim, stream in zip(claims.witnessed_by(seat), streams, strict=True):
            name, challenge, table = claim.name, plan.challenges[claim.name], tables[claim.name]
            sketched[name], witnessed[name] = ring.combine(challenge.sketch, table), stream
            probed[name] = ring.cross(challenge.probes(block, rows), table[-claim.probed :])
    squares, mixed = {}, {}
    for claim in claims:
        sketch = claims.summed(claim, sketched)
        squares[claim.name] = claim.by_fold(block, sketch, sketch)
        mixed[claim.name] = claim.by_fold(block, claims.summed(claim, witnessed), sketch)

    theirs = np.vstack(masked[1:])

    def with_later(seat: int, columns: Ring) -> dict[int, Ring]:
        """One product with all the later parties is quicker than one with each."""
        later = theirs[sum(shapes.checked_widths[1 : seat + 1]) :]
        return shapes.split_after(seat, ring.cross(columns, later))

    return MaskedProducts(
        UU={e: with_later(e, masked[e]) for e in shapes.seats[:-1]},
        PU=with_later(INITIATOR, pad),
        pad_totals=pad.sum(axis=1, dtype=np.uint64),
        QU=probed,
        squares=squares,
        DUJ=mixed,
    )


@dataclass(frozen=True, repr=False)
class Scatter:
    """The proven sums, in units of a column's length."""

    products: Floats  # F'F, over all parties' columns
    class_sums: Floats  # Y'F
    counts: Indices
    folds: list[Floats]  # the B_k of each party that has columns
    standardising: Standardising
    digest: bytes  # of the exact sums, which are the same on every machine
    label_seed: bytes = b""  # the initiator opened it with its sums

    @cached_property
    def moments(self) -> Moments:
        rows = self.counts.sum()
        return Moments.from_sums(self.products * rows, self.class_sums * np.sqrt(rows), self.counts)


def unmask(job: Job, plan: Unmasking, sent: Submitted, terms: MaskedProducts) -> Scatter:
    """Each party's own claim is checked first, so that a later failure names the fewest."""
    shapes, claims, ring, span = plan.shapes, plan.claims, plan.shapes.ring, plan.shapes.span

    def prove(claim: Claim, gram: Ring) -> None:
        sketch = proofs.stacked_sketch(claims.sources(claim), plan.challenges)
        owners = np.concatenate([sent[seat].M[claim.name] for seat in claim.widths], axis=2)
        squares, mixed = claim.stacked(terms.squares), claim.stacked(terms.DUJ) - owners @ sketch
        proofs.check_true(claim, gram, sketch, squares, mixed, sent[claim.witness].N[claim.name])

    def probed(claim: Claim) -> Ring:
        return terms.QU[claim.name] - sent[claim.witness].QR[claim.name]

    products = np.empty((sum(shapes.widths),) * 2, np.uint64)
    folds = {seat: sent[seat].B[claim.name] for seat, claim in claims.own.items()}
    for seat, claim in claims.own.items():
        proofs.check_range(claim, folds[seat])
        prove(claim, folds[seat])
        proofs.check_length(claim, probed(claim))
        products[span(seat), span(seat)] = folds[seat].sum(axis=0)
    for e, f in combinations(shapes.seats, 2):
        block = terms.UU[e][f] - sent[e].V[f] - sent[f].V[e]
        block = _without_checks(ring, block, sent[f].K, (e, f))
        block = _without_checks(ring, block.T, sent[e].K, (e, f))
        products[span(f), span(e)], products[span(e), span(f)] = block, block.T
    if claims.cross:
        theirs = slice(shapes.widths[INITIATOR], None)
        prove(claims.cross, products[None, theirs, theirs])

    opening, own_sums, counts = sent.initiator.opening, sent.initiator.YF, sent.initiator.counts
    mixers = opening.mixers(job, shapes.classes)
    if np.any(counts > shapes.rows) or counts.sum() != shapes.rows:
        raise MemberFault((INITIATOR,), Reason.LABEL_SETS, "its counts do not add up to the rows")
    if labels := claims.labels:
        mix = np.hstack(list(mixers))
        own, beside = products[span(INITIATOR), span(INITIATOR)], mix.T @ own_sums
        totals = sent.participants[labels.witness].totals - terms.pad_totals
        if not ring.equal(totals, counts @ mix):
            raise labels.fault("the class counts are not those of the label sets")
        prove(labels, np.block([[own, beside.T], [beside, mix.T * counts @ mix]])[None])
        true_set = np.hsplit(probed(labels), len(mixers))[opening.position]
        proofs.check_length(labels, true_set + sent.initiator.lift)
    class_sums = np.hstack(
        [own_sums, *(_class_sums(plan, mixers, sent, terms, f) for f in job.participants)]
    )

    root = np.zeros(products.shape)
    for seat, claim in claims.own.items():
        root[span(seat), span(seat)] = messages.floats(sent[seat].root, claim.width, claim.width)
    exact = ring.signed(products), ring.signed(class_sums), counts
    scatter = Scatter(
        ring.signed(products) / ring.length**2,
        ring.signed(class_sums) / ring.length,
        counts.astype(np.int64),
        list(map(ring.in_squares, folds.values())),
        Standardising(root, sum(shapes.columns)),
        commit("scatter", job.id, *map(messages.view, exact)),
        opening.seed,
    )
    _check_possible(shapes, scatter.moments)
    return scatter


def _class_sums(
    plan: Unmasking, mixers: Ring, sent: Submitted, terms: MaskedProducts, f: int
) -> Ring:
    """Y'F_f. Each decoy group must be T_t' times the true one."""
    ring, block = plan.shapes.ring, sent.participants[f].G - terms.PU[f] + sent.initiator.C[f]
    block = _without_checks(ring, block, sent[f].K, (INITIATOR, f))
    groups = np.stack(np.split(block, len(mixers)))
    true: Ring = groups[sent.initiator.opening.position]
    if plan.pad_key and not ring.equal(groups, mixers.mT @ true):
        raise MemberFault((INITIATOR, f), Reason.DECOY_CHECK)
    return true


def _without_checks(ring: Arithmetic, block: Ring, checks: Ring, pair: tuple[int, int]) -> Ring:
    """Neither of the pair knows the other's K, so neither can change the block and pass."""
    data, check_columns = block[:, :-CHECK_COLUMNS], block[:, -CHECK_COLUMNS:]
    if not ring.equal(cross(data, checks), check_columns):
        raise MemberFault(pair, Reason.CROSS_CHECK)
    return data


def _check_possible(shapes: Shapes, moments: Moments) -> None:
    """Sw must be possible. If not, name the fewest parties whose reports show it.

    This catches what the check columns can miss, and what clear labels leave unproven.
    """
    if is_semidefinite(moments.within):
        return
    owners, everyone = np.repeat(shapes.seats, shapes.widths), tuple(shapes.seats)
    for group in (*combinations(everyone, 1), *combinations(everyone, 2), everyone):
        theirs = moments.of(np.flatnonzero(np.isin(owners, group)))
        if not is_semidefinite(theirs.total):
            raise MemberFault(group, Reason.NOT_SCATTER)
        if not is_semidefinite(theirs.within):
            raise MemberFault(tuple(sorted({INITIATOR, *group})), Reason.NOT_SCATTER)
