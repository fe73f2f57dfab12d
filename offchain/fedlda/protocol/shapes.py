"""The sizes of a job's matrices, which every member knows once the Labels phase is over."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Annotated

from msgspec import Meta

from fedlda.errors import BadPayload, MemberFault, Reason
from fedlda.jobs.phases import CHECK_COLUMNS, INITIATOR, SKETCH_COLUMNS
from fedlda.jobs.terms import Terms
from fedlda.limits import MAX_CLASSES, MAX_LABEL_WIDTH, MAX_PARTY_WIDTH
from fedlda.maths.arrays import Flags, Ring
from fedlda.maths.ring import WORTH_COMPILING, Arithmetic
from fedlda.protocol.folds import count_folds, most_folds
from fedlda.wire import messages

_SHORT_WORDS = 40, 48
_LEAST_DEVIATION = 32  # of a cell, so that rounding adds under a part in 4,000 to its variance

Width = Annotated[int, Meta(ge=0, le=MAX_PARTY_WIDTH + 1)]  # one more may mark the known rows


class Shape(messages.Message, frozen=True, omit_defaults=True):
    """What one data party states of itself."""

    width: Width  # d: the columns of F, which are independent
    columns: Width  # once encoded
    sources: Width  # the columns of its file that they come from
    classes: Annotated[int, Meta(ge=0, le=MAX_CLASSES)]  # 0 from a participant
    alignment: bytes = b""  # the digest of its tags in row order
    folds: Annotated[int, Meta(ge=1)] = 1  # K


def read_shape(terms: Terms, rows: int, sender: int, data: messages.Data) -> Shape:
    shape = messages.decode(data, Shape)
    fits = sender != INITIATOR or 2 <= shape.classes <= MAX_LABEL_WIDTH // terms.label_sets
    fits &= shape.folds <= most_folds(terms, shape.width, rows)
    if not fits or not min(shape.columns, 1) <= shape.width <= shape.columns:
        raise BadPayload(Reason.MALFORMED, "it states an impossible shape")
    return shape


def word_bits(terms: Terms, rows: int) -> int:
    """w. A protected job's noise is far coarser than the rounding of shorter words."""
    for bits in () if terms.epsilon is None else _SHORT_WORDS:
        if Arithmetic(bits).length ** 2 >= rows * _LEAST_DEVIATION**2:
            return bits
    return 64


@dataclass(frozen=True)
class Shapes:
    terms: Terms
    rows: int  # n: those that are trained on
    stated: Sequence[Shape]

    @property
    def seats(self) -> range:
        return range(len(self.stated))

    @property
    def classes(self) -> int:
        return self.stated[INITIATOR].classes

    @property
    def widths(self) -> list[int]:
        return [shape.width for shape in self.stated]

    @property
    def columns(self) -> list[int]:
        return [shape.columns for shape in self.stated]

    @property
    def ranks(self) -> tuple[int, ...]:
        """How many numbers of its own each party has for a row. A curve adds none."""
        return tuple(min(shape.width, shape.sources) for shape in self.stated)

    @property
    def components(self) -> int:
        """At most."""
        return self.terms.components or self.classes - 1

    @property
    def label_width(self) -> int:
        return self.terms.label_sets * self.classes

    @property
    def bits(self) -> int:
        return word_bits(self.terms, self.rows)

    @cached_property
    def ring(self) -> Arithmetic:
        columns = sum(self.checked_widths) + self.label_width + 4 * SKETCH_COLUMNS
        return Arithmetic(self.bits, compiled=self.rows * columns**2 >= WORTH_COMPILING)

    def folds(self, seat: int) -> int:
        return self.stated[seat].folds

    def check_folds(self, seat: int, held: Flags) -> None:
        """Coordinator: fewer folds would raise the noise on everyone's model."""
        if self.folds(seat) != count_folds(self.terms, self.widths[seat], held):
            cause = "its folds do not follow from the rows that it holds"
            raise MemberFault((seat,), Reason.MALFORMED, cause)

    def checked_width(self, seat: int) -> int:
        return self.stated[seat].width + CHECK_COLUMNS

    @cached_property
    def checked_widths(self) -> list[int]:
        return list(map(self.checked_width, self.seats))

    def checked_span(self, seat: int) -> slice:
        """Where a party's columns lie among everyone's, when each has its check columns."""
        return slice(sum(self.checked_widths[:seat]), sum(self.checked_widths[: seat + 1]))

    def split_before(self, seat: int, product: Ring) -> dict[int, Ring]:
        """Cut up a product that has a row for each checked column of the earlier parties."""
        return {e: product[self.checked_span(e)] for e in range(seat)}

    def split_after(self, seat: int, product: Ring) -> dict[int, Ring]:
        """Cut up a product that has a column for each checked column of the later parties."""
        ends = pairwise(accumulate(self.checked_widths[seat + 1 :], initial=0))
        return {f: product[:, i:j] for f, (i, j) in enumerate(ends, seat + 1)}

    def span(self, seat: int) -> slice:
        """Where a party's columns lie among everyone's."""
        return slice(sum(self.widths[:seat]), sum(self.widths[: seat + 1]))
