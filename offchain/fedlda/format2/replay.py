"""The full audit of a job of format 2."""

from typing import ClassVar

from fedlda.agents.inbox import Inbox
from fedlda.audit.full import Replay
from fedlda.protocol.matching import Match


class Inbox2(Inbox):
    """Reads the messages of format 2 as today's."""


class Replay2(Replay):
    reader: ClassVar[type[Inbox]] = Inbox2

    def same_coverage(self, ours: Match) -> bool:
        """None was stated."""
        return True
