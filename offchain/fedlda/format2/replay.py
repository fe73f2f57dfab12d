"""The full audit of a job of format 2."""

from functools import partial
from typing import ClassVar

from fedlda.agents.inbox import Inbox
from fedlda.audit.full import Replay
from fedlda.format2.shapes import Shapes2
from fedlda.format2.submit import read_sums
from fedlda.jobs.phases import Phase
from fedlda.protocol.matching import Match
from fedlda.protocol.sums import Sent


class Inbox2(Inbox):
    """Reads the messages of format 2 as today's."""

    @property
    def shapes(self) -> Shapes2:
        read = super().shapes
        return Shapes2(read.terms, read.rows, read.stated)

    def sums(self, sender: int, kind: type[Sent]) -> Sent:
        return self.read(
            Phase.SUBMIT, sender, "sums", partial(read_sums, self.shapes, sender, kind)
        )


class Replay2(Replay):
    reader: ClassVar[type[Inbox]] = Inbox2

    def same_coverage(self, ours: Match) -> bool:
        """None was stated."""
        return True
