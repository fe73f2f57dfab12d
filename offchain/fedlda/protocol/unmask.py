"""Phase Solve, first step: cancel the masks, run every check, and assemble the exact sums.

E_e'E_f = U_e'U_f - V_ef - V_fe
S'E_f   = G_f - P'U_f + C_f
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np

from fedlda.crypto.keys import commit, expand
from fedlda.errors import BadPayload, MemberFault, Reason
from fedlda.jobs.job import Job
from fedlda.jobs.phases import CHECK_COLUMNS, INITIATOR, SKETCH_COLUMNS
from fedlda.maths.arrays import Floats, Indices, Ring
from fedlda.maths.lda import Moments, Standardising, is_semidefinite
from fedlda.maths.ring import cross, to_floats
from fedlda.protocol import proofs
from fedlda.protocol.labels import Opening
from fedlda.protocol.preparation import LENGTH
from fedlda.protocol.proofs import Challenge, Claim, Claims, Products
from fedlda.protocol.shapes import Shapes
from fedlda.protocol.submit import Sums, sum_shapes
from fedlda.wire import messages


@dataclass(frozen=True, repr=False)
class Submission:
    matrices: dict[str, Ring]
    opening: Opening | None

    def __getitem__(self, symbol: str) -> Ring:
        return self.matrices[symbol]


def read_sums(shapes: Shapes, sender: int, data: messages.Data) -> Submission:
    sums, owed = messages.decode(data, Sums), sum_shapes(shapes, Claims.of(shapes), sender)
    if sums.matrices.keys() != owed.keys():
        raise BadPayload(Reason.MALFORMED, "it sent other sums than it owes")
    matrices = {name: messages.ring(sums.matrices[name], *owed[name]) for name in owed}
    root = messages.floats(sums.matrices["root"], *owed["root"])
    if not np.isclose(np.sum(root**2), shapes.columns[sender], rtol=0.01):
        raise BadPayload(Reason.MALFORMED, "its target for shrinkage does not fit its columns")
    return Submission(matrices, sums.opening)


@dataclass(frozen=True, repr=False)
class Plan:
    """All that the work on a row block needs."""

    shapes: Shapes
    claims: Claims
    challenges: dict[str, Challenge]
    opening: Opening
    pad_key: bytes | None


def plan_unmask(job: Job, shapes: Shapes, position: bytes, sent: Sequence[Submission]) -> Plan:
    """Holds the initiator to the `position` commitment."""
    opening, claims = sent[INITIATOR].opening, Claims.of(shapes)
    if (
        not opening
        or opening.position >= job.terms.label_sets
        or opening.commitment(job) != position
    ):
        raise MemberFault((INITIATOR,), Reason.POSITION)
    challenges = {
        claim.name: Challenge.of(claim, sent[seat][f"seed {claim.name}"].tobytes())
        for seat in shapes.seats
        for claim in claims.witnessed_by(seat)
    }
    return Plan(shapes, claims, challenges, opening, opening.pad_key(job))


def multiply_block(plan: Plan, block: int, received: Sequence[Ring]) -> Products:
    """One row block's terms of U_e'U_f, of P'U_f, and of the proofs."""
    shapes, claims, rows = plan.shapes, plan.claims, received[0].shape[1]
    masked = [sent[: shapes.checked_width(seat)] for seat, sent in enumerate(received)]
    # Each is multiplied by all the later parties' at once, and `unmask` cuts the products apart.
    theirs, products = np.vstack(masked[1:]), Products()
    for e, next_party in enumerate(shapes.after(INITIATOR).values()):
        products[f"U'U {e}", 0] = plan.shapes.ring.cross(masked[e], theirs[next_party.start :])
    tables = {claim.name: masked[seat][:-CHECK_COLUMNS] for seat, claim in claims.own.items()}
    if plan.pad_key and claims.labels:
        pad = expand(plan.pad_key, (shapes.label_width, rows), block)
        products["P'U", 0], products["1'P", 0] = (
            plan.shapes.ring.cross(pad, theirs),
            pad.sum(axis=1),
        )
        tables[claims.labels.name] = proofs.beside_negated(masked[INITIATOR][:-CHECK_COLUMNS], pad)

    sketched, witnessed = {}, {}  # U J and D
    for seat, sent in enumerate(received):
        streams = sent[len(masked[seat]) :].reshape(-1, SKETCH_COLUMNS, rows)
        for claim, stream in zip(claims.witnessed_by(seat), streams, strict=True):
            challenge, table = plan.challenges[claim.name], tables[claim.name]
            sketched[claim.name], witnessed[claim.name] = (
                plan.shapes.ring.combine(challenge.sketch, table),
                stream,
            )
            probes = challenge.probes(block, rows)
            products[f"Q'U {claim.name}", 0] = plan.shapes.ring.cross(
                probes, table[-claim.probed :]
            )
    for claim in claims:
        sums = claims.summed(claim, sketched), claims.summed(claim, witnessed)
        products |= proofs.checker_terms(claim, block, *sums)
    return products


@dataclass(frozen=True, repr=False)
class Scatter:
    """The proven sums, in units of a column's length."""

    products: Floats  # F'F, over all parties' columns
    class_sums: Floats  # Y'F
    counts: Indices
    folds: list[Floats]  # the B_k of each party that has columns
    standardising: Standardising
    digest: bytes  # of the exact sums, which are the same on every machine

    @cached_property
    def moments(self) -> Moments:
        rows = self.counts.sum()
        return Moments.from_sums(self.products * rows, self.class_sums * np.sqrt(rows), self.counts)


def unmask(job: Job, plan: Plan, sent: Sequence[Submission], terms: Products) -> Scatter:
    """Each party's own claim is checked first, so that a later failure names the fewest."""
    shapes, claims, span = plan.shapes, plan.claims, plan.shapes.span

    def prove(claim: Claim, gram: Ring) -> None:
        sketch = proofs.stacked_sketch(claims.sources(claim), plan.challenges)
        owners = np.concatenate([sent[seat][f"M {claim.name}"] for seat in claim.widths], axis=2)
        witness = sent[claim.witness][f"N {claim.name}"]
        proofs.check_true(claim, gram, sketch, terms, owners, witness)

    def probed(claim: Claim) -> Ring:
        return terms[f"Q'U {claim.name}", 0] - sent[claim.witness][f"Q'R {claim.name}"]

    products = np.empty((sum(shapes.widths),) * 2, np.uint64)
    for seat, claim in claims.own.items():
        proofs.check_range(seat, sent[seat]["B"])
        prove(claim, sent[seat]["B"])
        proofs.check_length(claim, probed(claim))
        products[span(seat), span(seat)] = sent[seat]["B"].sum(axis=0)
    for e, f in combinations(shapes.seats, 2):
        masked = terms[f"U'U {e}", 0][:, shapes.after(e)[f]]
        block = masked - sent[e][f"V {f}"] - sent[f][f"V {e}"]
        block = _without_checks(block, sent[f]["K"], (e, f))
        block = _without_checks(block.T, sent[e]["K"], (e, f))
        products[span(f), span(e)], products[span(e), span(f)] = block, block.T
    if claims.cross:
        theirs = slice(shapes.widths[INITIATOR], None)
        prove(claims.cross, products[None, theirs, theirs])

    mixers, counts = plan.opening.mixers(job, shapes.classes), sent[INITIATOR]["counts"]
    own_sums = sent[INITIATOR]["Y'F"]
    if np.any(counts > shapes.rows) or counts.sum() != shapes.rows:
        raise MemberFault((INITIATOR,), Reason.LABEL_SETS, "its counts do not add up to the rows")
    if labels := claims.labels:
        mix = np.hstack(list(mixers))
        own, beside = products[span(INITIATOR), span(INITIATOR)], mix.T @ own_sums
        if not np.array_equal(sent[labels.witness]["1'L"] - terms["1'P", 0], counts @ mix):
            raise labels.fault("the class counts are not those of the label sets")
        prove(labels, np.block([[own, beside.T], [beside, mix.T * counts @ mix]])[None])
        true_set = np.hsplit(probed(labels), len(mixers))[plan.opening.position]
        proofs.check_length(labels, true_set + sent[INITIATOR]["probe blind"])
    class_sums = np.hstack(
        [own_sums, *(_class_sums(plan, mixers, sent, terms, f) for f in job.participants)]
    )

    root = np.zeros(products.shape)
    for seat in claims.own:
        root[span(seat), span(seat)] = sent[seat]["root"].view(np.float64)
    scatter = Scatter(
        to_floats(products) / LENGTH**2,
        to_floats(class_sums) / LENGTH,
        counts.astype(np.int64),
        [to_floats(sent[seat]["B"]) / LENGTH**2 for seat in claims.own],
        Standardising(root, sum(shapes.columns)),
        commit("scatter", job.id, *map(messages.view, (products, class_sums, counts))),
    )
    _check_possible(shapes, scatter.moments)
    return scatter


def _class_sums(
    plan: Plan, mixers: Ring, sent: Sequence[Submission], terms: Products, f: int
) -> Ring:
    """Y'F_f. Each decoy group must be T_t' times the true one."""
    block = sent[f]["G"] + sent[INITIATOR][f"C {f}"]
    if plan.pad_key:
        block -= terms["P'U", 0][:, plan.shapes.after(INITIATOR)[f]]
    groups = np.stack(np.split(_without_checks(block, sent[f]["K"], (INITIATOR, f)), len(mixers)))
    true: Ring = groups[plan.opening.position]
    if plan.pad_key and not np.array_equal(groups, mixers.mT @ true):
        raise MemberFault((INITIATOR, f), Reason.DECOY_CHECK)
    return true


def _without_checks(block: Ring, checks: Ring, pair: tuple[int, int]) -> Ring:
    """Neither of the pair knows the other's K, so neither can change the block and pass."""
    data, check_columns = block[:, :-CHECK_COLUMNS], block[:, -CHECK_COLUMNS:]
    if not np.array_equal(cross(data, checks), check_columns):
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
