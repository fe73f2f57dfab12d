"""The proof that a table's Gram matrix is what its owner says. One check serves three times.

A table X is split as X = U - R. The coordinator has U, a witness has R, and the owner claims
B = X'X, fold by fold. Blocks here are (columns, rows), so A'U is `cross(A, U)`.

    A, Z    from the witness's mask seed    known to the data parties, never to the coordinator
    J, Q    from the witness's job secret   known to the coordinator, never to the owner

The owner sends M = A'U + Z. With T = R J, the witness sends D = T + A, N = T'T - Z J - (Z J)',
and Q'R under a little noise.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial, reduce

import numpy as np

from fedlda.crypto.keys import derive, expand
from fedlda.errors import MemberFault, Reason
from fedlda.jobs.phases import INITIATOR, SKETCH_COLUMNS
from fedlda.maths.arrays import Ring
from fedlda.maths.ring import Arithmetic
from fedlda.protocol.masks import Masks
from fedlda.protocol.shapes import Shapes
from fedlda.wire.manifest import BLOCK_ROWS

PROBES = 16
FIRST_PARTICIPANT = 1
_PROBE_LIMIT = 10  # an honest column's mean square is 5/6
_SLACK = 0.01

type Folded = dict[int, Ring]  # a sum over rows, for each fold that they meet


@dataclass(frozen=True)
class Claim:
    """One table whose Gram matrix is to be proven."""

    name: str
    failure: Reason
    witness: int
    widths: Mapping[int, int]  # each owner's columns, in order
    ring: Arithmetic
    rows: int
    folds: int = 1
    probed: int = 0  # how many of its last columns are probed for length

    @property
    def width(self) -> int:
        return sum(self.widths.values())

    def fault(self, cause: str = "") -> MemberFault:
        return MemberFault(tuple(sorted({*self.widths, self.witness})), self.failure, cause)

    def cuts(self, block: int, rows: int) -> tuple[range, list[int]]:
        """The folds that a row block meets, and the bounds of its rows in them."""
        start = block * BLOCK_ROWS
        first, last = (
            ((row + 1) * self.folds - 1) // self.rows for row in (start, start + rows - 1)
        )
        inner = [fold * self.rows // self.folds - start for fold in range(first + 1, last + 1)]
        return range(first, last + 1), [0, *inner, rows]

    def by_fold(self, block: int, a: Ring, b: Ring) -> Folded:
        """One row block's terms of a'b."""
        folds, bounds = self.cuts(block, a.shape[1])
        return dict(zip(folds, self.ring.cross_by_runs(a, b, bounds), strict=True))

    def stacked(self, sums: Mapping[str, Folded]) -> Ring:
        """This claim's, fold by fold."""
        return np.stack([sums[self.name][fold] for fold in range(self.folds)])


@dataclass(frozen=True)
class Claims:
    """All of a job's claims."""

    own: Mapping[int, Claim]  # each party's F, if it has columns
    labels: Claim | None  # the initiator's F beside its label sets
    cross: Claim | None  # all the participants' F side by side

    @classmethod
    def of(cls, shapes: Shapes) -> Claims:
        claim = partial(Claim, ring=shapes.ring, rows=shapes.rows)
        own, labels, side_by_side = {}, None, None
        for seat, width in enumerate(shapes.widths):
            witness = FIRST_PARTICIPANT if seat == INITIATOR else INITIATOR
            if width:
                own[seat] = claim(
                    f"F{seat}",
                    Reason.OWN_BLOCK,
                    witness,
                    {seat: width},
                    folds=shapes.folds(seat),
                    probed=width,
                )
        if not shapes.terms.clear_labels:
            widths = {INITIATOR: shapes.widths[INITIATOR] + shapes.label_width}
            labels = claim(
                "labels", Reason.LABEL_SETS, FIRST_PARTICIPANT, widths, probed=shapes.label_width
            )
        widths = {seat: theirs.width for seat, theirs in own.items() if seat != INITIATOR}
        if len(widths) > 1:
            side_by_side = claim("cross", Reason.CROSS_BLOCK, INITIATOR, widths)
        return cls(own, labels, side_by_side)

    def __iter__(self) -> Iterator[Claim]:
        return filter(None, (*self.own.values(), self.labels, self.cross))

    def owned_by(self, seat: int) -> list[Claim]:
        return [claim for claim in self if seat in claim.widths]

    def witnessed_by(self, seat: int) -> list[Claim]:
        """Those with an A, D, J and Q of their own. The cross claim reuses the participants'."""
        return [claim for claim in self if claim.witness == seat and claim is not self.cross]

    def sources(self, claim: Claim) -> list[Claim]:
        """The claims whose A and D add up to this one's, and whose J stack to its J."""
        return [self.own[seat] for seat in claim.widths] if claim is self.cross else [claim]

    def summed(self, claim: Claim, blocks: Mapping[str, Ring]) -> Ring:
        return reduce(np.add, (blocks[source.name] for source in self.sources(claim)))


def sketch_key(masks: Masks, claim: Claim) -> bytes:
    return derive(masks.seeds[claim.witness], "sketch mask", claim.name)


def sketch_masks(keys: Mapping[str, bytes], block: int, rows: int) -> dict[str, Ring]:
    """One row block of A, for each claim's `sketch_key`."""
    return {name: expand(key, (SKETCH_COLUMNS, rows), block) for name, key in keys.items()}


def sketch_blind(masks: Masks, claim: Claim, owner: int) -> Ring:
    """Z, for each fold, over that owner's columns."""
    key = derive(masks.seeds[claim.witness], "sketch blind", claim.name, owner)
    return expand(key, (claim.folds, SKETCH_COLUMNS, claim.widths[owner]))


def probe_blind(masks: Masks, claim: Claim) -> Ring:
    """Hides the probes of the decoy sets, which would otherwise tell the labels."""
    return expand(derive(masks.seeds[claim.witness], "probe blind"), (PROBES, claim.probed))


def probe_noise(key: bytes, claim: Claim) -> Ring:
    """Uniform within the length of a column, either way."""
    drawn = expand(derive(key, claim.name), (PROBES, claim.probed))
    length = np.uint64(claim.ring.length)
    return drawn % (2 * length) - length


@dataclass(frozen=True, repr=False)
class Challenge:
    """J and Q come from a seed, because a witness that chose J could test a guess at a label."""

    sketch: Ring  # J'
    probe_key: bytes

    @classmethod
    def of(cls, claim: Claim, seed: bytes) -> Challenge:
        sketch = expand(derive(seed, "sketch"), (SKETCH_COLUMNS, claim.width))
        return cls(sketch, derive(seed, "probes"))

    def probes(self, block: int, rows: int) -> Ring:
        """One row block of Q: -1, 0 or 1, with chances 1/4, 1/2 and 1/4."""
        random = expand(self.probe_key, (rows,), block).view(np.uint8)[: PROBES * rows // 4]
        plus, minus = np.unpackbits(random).view(np.int8).reshape(2, PROBES, rows)
        probes: Ring = (plus - minus).astype(np.int64).view(np.uint64)
        return probes


def beside_negated(block: Ring, labels: Ring) -> Ring:
    """The label claim's U = [U_0, -P], or its R = [R_0, -L]."""
    both = np.empty((len(block) + len(labels), block.shape[1]), np.uint64)
    both[: len(block)] = block
    np.negative(labels, out=both[len(block) :])
    return both


def stacked_sketch(claims: Sequence[Claim], challenges: Mapping[str, Challenge]) -> Ring:
    """J, for the columns of these claims side by side."""
    return np.hstack([challenges[claim.name].sketch for claim in claims]).T


def witness_square(claim: Claim, masks: Masks, sketch: Ring, squares: Ring) -> Ring:
    """N, from each fold's T'T."""
    blinds = [sketch_blind(masks, claim, owner) for owner in claim.widths]
    blinded = np.concatenate(blinds, axis=2) @ sketch
    hidden: Ring = squares - blinded - blinded.mT
    return hidden


def check_true(
    claim: Claim, gram: Ring, sketch: Ring, squares: Ring, mixed: Ring, witness: Ring
) -> None:
    """Check 1: each fold's claim is true in the ring.

    `squares` is (U J)'(U J), `mixed` is H = (D'U - M) J, and `witness` is N.
    """
    if not claim.ring.equal(squares - mixed - mixed.mT + witness, sketch.T @ (gram @ sketch)):
        raise claim.fault()


def check_range(claim: Claim, gram: Ring) -> None:
    """Check 2: a party's folds add up to the identity. That rests on its own word alone."""
    ring, owners = claim.ring, tuple(claim.widths)
    blocks = ring.in_squares(gram)
    excess = blocks.sum(axis=0) - np.eye(blocks.shape[1])
    # The Frobenius norm is quick, and bounds the spectral norm.
    near = np.linalg.norm(excess) <= _SLACK or np.linalg.norm(excess, 2) <= _SLACK
    small = max(blocks.max(), -blocks.min()) <= 1 + _SLACK
    if not (near and small and all(ring.equal(fold, fold.T) for fold in gram)):
        raise MemberFault(owners, Reason.OWN_BLOCK, "the columns that it reports are not white")


def check_length(claim: Claim, probed: Ring) -> None:
    """Check 3: no column is so long that its square wrapped round. `probed` is Q'X, with noise."""
    if np.any(np.mean((claim.ring.signed(probed) / claim.ring.length) ** 2, axis=0) > _PROBE_LIMIT):
        raise claim.fault("a column is too long, so its square may have wrapped round")
