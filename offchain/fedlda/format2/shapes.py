"""The sizes of a job of format 2, whose parties stated no folds."""

from fedlda.maths.arrays import Flags
from fedlda.protocol.folds import most_folds
from fedlda.protocol.shapes import Shapes


class Shapes2(Shapes):
    def folds(self, seat: int) -> int:
        """They were counted from the job's rows, whichever the party held."""
        return most_folds(self.terms, self.widths[seat], self.rows)

    def check_folds(self, seat: int, held: Flags) -> None:
        pass
