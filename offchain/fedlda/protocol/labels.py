"""Phase Labels: each party's shape, and the initiator's label sets with the true one hidden."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from msgspec import Meta

from fedlda.crypto.keys import commit, derive, expand
from fedlda.errors import BadPayload, Reason
from fedlda.jobs.identity import Identity
from fedlda.jobs.job import Job
from fedlda.jobs.phases import CHECK_COLUMNS, INITIATOR
from fedlda.limits import MAX_CLASSES, MAX_LABEL_WIDTH, MAX_PARTY_WIDTH
from fedlda.maths.arrays import Codes, Ring
from fedlda.wire import messages
from fedlda.wire.sections import Draft

Width = Annotated[int, Meta(ge=0, le=MAX_PARTY_WIDTH)]
Key = Annotated[bytes, Meta(min_length=32, max_length=32)]


class Shape(messages.Message, frozen=True):
    width: Width
    rank: Width
    classes: Annotated[int, Meta(ge=0, le=MAX_CLASSES)]  # 0 from a participant


@dataclass(frozen=True)
class Shapes:
    rows: int
    classes: int
    label_sets: int
    widths: tuple[int, ...]
    ranks: tuple[int, ...]

    @classmethod
    def of(cls, job: Job, rows: int, stated: Sequence[Shape]) -> "Shapes":
        widths, ranks = tuple(s.width for s in stated), tuple(s.rank for s in stated)
        return cls(rows, stated[INITIATOR].classes, job.terms.label_sets, widths, ranks)

    @property
    def label_width(self) -> int:
        return self.label_sets * self.classes

    def checked_width(self, seat: int) -> int:
        return self.widths[seat] + CHECK_COLUMNS

    def span(self, seat: int) -> slice:
        """Where a party's columns lie among everyone's."""
        return slice(sum(self.widths[:seat]), sum(self.widths[: seat + 1]))


class Opening(messages.Message, frozen=True):
    """What the coordinator needs to find the true label set."""

    position: Annotated[int, Meta(ge=0)]
    salt: Key
    seed: Key

    def commitment(self, job: Job) -> bytes:
        return commit("position", job.id, self.position, self.salt)

    def mixers(self, job: Job, classes: int) -> Ring:
        """Each set is Y times its matrix here: the identity at the position, else uniform."""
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


def read_shape(job: Job, sender: int, data: messages.Data) -> Shape:
    shape = messages.decode(data, Shape)
    fits = 2 <= shape.classes <= MAX_LABEL_WIDTH // job.terms.label_sets
    if not min(shape.width, 1) <= shape.rank <= shape.width or (sender == INITIATOR and not fits):
        raise BadPayload(Reason.MALFORMED, "it states an impossible shape")
    return shape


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
    if sets.pad_key:
        block += expand(sets.pad_key, block.shape, number)
    return block
