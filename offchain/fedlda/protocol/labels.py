"""Phase Labels: each party's shape, and the initiator's label sets with the true one hidden.

S is the sets side by side: Y at a secret position, and decoys Y T_t elsewhere. Participants get
L = S + P, where P is a one-time pad.
"""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from msgspec import Meta

from fedlda.crypto.keys import commit, derive, expand
from fedlda.errors import MemberFault, Reason
from fedlda.jobs.identity import Identity
from fedlda.jobs.job import Job
from fedlda.jobs.phases import INITIATOR
from fedlda.maths.arrays import Codes, Ring
from fedlda.protocol.shapes import Shape, Shapes
from fedlda.wire import messages
from fedlda.wire.messages import Key
from fedlda.wire.sections import Draft


class Opening(messages.Message, frozen=True):
    """What the coordinator needs to find the true label set."""

    position: Annotated[int, Meta(ge=0)]
    salt: Key
    seed: Key

    def commitment(self, job: Job) -> bytes:
        return commit("position", job.id, self.position, self.salt)

    def mixers(self, job: Job, classes: int) -> Ring:
        """The T_t: the identity at the position, and uniform elsewhere."""
        mixers = expand(derive(self.seed, "decoys"), (job.terms.label_sets, classes, classes))
        mixers[self.position] = np.eye(classes, dtype=np.uint64)
        return mixers

    def pad_key(self, job: Job) -> bytes | None:
        return None if job.terms.clear_labels else derive(self.seed, "pad")


def opening_of(me: Identity) -> Opening:
    position = int.from_bytes(me.key("position")) % me.job.terms.label_sets
    return Opening(position, me.key("position salt"), me.key("label seed"))


def send_shape(me: Identity, shape: Shape) -> Draft:
    words = (opening_of(me).commitment(me.job),) if me.seat == INITIATOR else ()
    return Draft({"shape": messages.encode(shape)}, words)


@dataclass(frozen=True, repr=False)
class LabelSets:
    mixers: Ring  # (sets, classes, classes)
    pad_key: bytes | None


def label_sets(me: Identity, labels: Codes, classes: int) -> tuple[LabelSets, Codes]:
    """The initiator's sets, and each row's class in each of them: (sets, rows)."""
    opening, count = opening_of(me), me.job.terms.label_sets
    if not me.job.terms.clear_labels:
        mixers = opening.mixers(me.job, classes)
        codes = np.broadcast_to(labels, (count, len(labels)))
        return LabelSets(mixers, opening.pad_key(me.job)), codes
    key = me.key("permutations")
    codes = np.array([labels[np.argsort(expand(key, labels.shape, t))] for t in range(count)])
    codes[opening.position] = labels
    return LabelSets(np.tile(np.eye(classes, dtype=np.uint64), (count, 1, 1)), None), codes


def label_block(sets: LabelSets, number: int, codes: Codes) -> Ring:
    """One row block of L = S + P."""
    block = np.vstack(
        [mix.T.take(row, axis=1) for mix, row in zip(sets.mixers, codes, strict=True)]
    )
    block += pad_block(sets.pad_key, len(block), block.shape[1], number)
    return block


def pad_block(key: bytes | None, width: int, rows: int, number: int) -> Ring:
    """One row block of P, which is 0 for clear labels."""
    return expand(key, (width, rows), number) if key else np.zeros((width, rows), np.uint64)


def check_alignment(job: Job, own: bytes, shapes: Shapes) -> None:
    """Data party: everyone has the same person in each row."""
    for seat, shape in enumerate(shapes.stated):
        if shape.alignment != own:
            cause = "a data party's rows are not the same people as ours"
            raise MemberFault((seat, job.coordinator), Reason.MATCH, cause)
