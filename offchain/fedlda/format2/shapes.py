"""The sizes of a job of format 2, whose parties stated no folds and sent whole words."""

from fedlda.maths.arrays import Flags
from fedlda.protocol.folds import most_folds
from fedlda.protocol.shapes import Shapes


class Shapes2(Shapes):
    @property
    def bits(self) -> int:
        return 64

    def folds(self, seat: int) -> int:
        """They were counted from the job's rows, whichever the party held."""
        return most_folds(self.terms, self.widths[seat], self.rows)

    def check_folds(self, seat: int, held: Flags) -> None:
        pass
