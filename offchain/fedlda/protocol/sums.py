"""The message of Submit: what a data party sends beside its masked rows, under the page's symbols.

What belongs to a claim stands under the claim's name, and what belongs to a pair under the other's
seat. A matrix that a party does not owe is empty.
"""

from collections.abc import Mapping

import numpy as np

from fedlda.errors import BadPayload, Reason
from fedlda.jobs.phases import CHECK_COLUMNS, INITIATOR, SKETCH_COLUMNS
from fedlda.maths.arrays import Ring
from fedlda.protocol.labels import Opening
from fedlda.protocol.proofs import PROBES, Claims
from fedlda.protocol.shapes import Shapes
from fedlda.wire import messages
from fedlda.wire.messages import Key, Message


class Sums(Message, frozen=True):
    """What every data party sends."""

    K: Ring
    V: dict[int, Ring]
    B: dict[str, Ring]  # of its own columns, if it has any
    M: dict[str, Ring]  # of each claim with columns of its own
    N: dict[str, Ring]  # of each claim that it witnesses
    QR: dict[str, Ring]  # Q'R, of those with a challenge of their own
    seeds: dict[str, Key]  # of those challenges
    root: bytes  # of its standardised columns' correlations, as floats

    def fits(self, shapes: Shapes, sender: int) -> bool:
        """Whether it holds just what the sender owes, in the right shapes."""
        claims, wide = Claims.of(shapes), shapes.checked_width
        width, challenged = shapes.widths[sender], claims.witnessed_by(sender)
        peers = [peer for peer in shapes.seats if peer != sender]
        own = [claim for seat, claim in claims.own.items() if seat == sender]
        owned = claims.owned_by(sender)
        witnessed = [claim for claim in claims if claim.witness == sender]
        return (
            self.K.shape == (CHECK_COLUMNS, width)
            and _are(self.V, {f: (wide(min(sender, f)), wide(max(sender, f))) for f in peers})
            and _are(self.B, {c.name: (c.folds, width, width) for c in own})
            and _are(self.M, {c.name: (c.folds, SKETCH_COLUMNS, c.widths[sender]) for c in owned})
            and _are(self.N, {c.name: (c.folds, SKETCH_COLUMNS, SKETCH_COLUMNS) for c in witnessed})
            and _are(self.QR, {c.name: (PROBES, c.probed) for c in challenged})
            and self.seeds.keys() == self.QR.keys()
        )


class InitiatorSums(Sums, frozen=True):
    YF: Ring  # Y'F
    counts: Ring
    C: dict[int, Ring]
    lift: Ring  # takes the blind off the probes of the true label set, and adds noise
    opening: Opening

    def fits(self, shapes: Shapes, sender: int) -> bool:
        classes, wide = shapes.classes, shapes.checked_width
        return (
            super().fits(shapes, sender)
            and self.YF.shape == (classes, shapes.widths[INITIATOR])
            and self.counts.shape == (classes,)
            and _are(self.C, {f: (shapes.label_width, wide(f)) for f in shapes.seats[1:]})
            and self.lift.shape == ((0,) if shapes.terms.clear_labels else (PROBES, classes))
        )


class ParticipantSums(Sums, frozen=True):
    G: Ring
    totals: Ring  # 1'L, from the witness of the label sets

    def fits(self, shapes: Shapes, sender: int) -> bool:
        labels = Claims.of(shapes).labels
        witnesses = labels is not None and labels.witness == sender
        return (
            super().fits(shapes, sender)
            and self.G.shape == (shapes.label_width, shapes.checked_width(sender))
            and self.totals.shape == (shapes.label_width if witnesses else 0,)
        )


def _are[Owner: (int, str)](
    matrices: Mapping[Owner, Ring], owed: Mapping[Owner, tuple[int, ...]]
) -> bool:
    return {owner: matrix.shape for owner, matrix in matrices.items()} == owed


def checked[Sent: Sums](shapes: Shapes, sender: int, sums: Sent) -> Sent:
    if not sums.fits(shapes, sender):
        raise BadPayload(Reason.MALFORMED, "it sent other sums than it owes")
    root = messages.floats(sums.root, shapes.widths[sender], shapes.widths[sender])
    if not np.isclose(np.sum(root**2), shapes.columns[sender], rtol=0.01):
        raise BadPayload(Reason.MALFORMED, "its target for shrinkage does not fit its columns")
    return sums


def read_sums[Sent: Sums](
    shapes: Shapes, sender: int, kind: type[Sent], data: messages.Data
) -> Sent:
    return checked(shapes, sender, messages.decode(data, kind, shapes.ring.bits))
