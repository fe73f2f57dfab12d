"""The payloads that one member can open, decoded. A fault in one names its sender."""

from collections.abc import Callable
from functools import partial

from fedlda.jobs.history import History
from fedlda.jobs.identity import Identity
from fedlda.jobs.phases import Phase
from fedlda.limits import MAX_ROWS
from fedlda.maths.arrays import Floats, Ring
from fedlda.protocol import matching, result
from fedlda.protocol.result import Result, Solution
from fedlda.protocol.shapes import Shapes, read_shape
from fedlda.store.blocks import BlockStore, Patience
from fedlda.store.reading import Meaning, Payload, SectionReader
from fedlda.wire.manifest import Layout


class Inbox:
    def __init__(
        self, store: BlockStore, me: Identity, history: History, patience: Patience
    ) -> None:
        self.me, self.job, self.history = me, me.job, history
        self.rows = MAX_ROWS  # the most that a payload may hold; fewer once they are matched
        self._store, self._patience = store, patience
        self._payloads: dict[tuple[Phase, int], Payload] = {}

    def payload(self, phase: Phase, sender: int, rows: int | None = None) -> Payload:
        if (phase, sender) not in self._payloads:
            post = self.history.posts[phase, sender]
            opened = Payload(self._store, self.job, post, self._patience, rows or self.rows)
            self._payloads[phase, sender] = opened
        return self._payloads[phase, sender]

    def read(
        self, phase: Phase, sender: int, section: str, decode: Callable[[memoryview], Meaning]
    ) -> Meaning:
        return self.payload(phase, sender).read(self.me, section, decode)

    def matrix(self, phase: Phase, sender: int, section: str, width: int) -> SectionReader:
        return self.payload(phase, sender).stream(
            self.me, section, Layout.of_matrix(self.rows, width)
        )

    def keys(self) -> list[bytes]:
        return [self.history.word(Phase.JOIN, seat) for seat in self.job.seats]

    def tags(self, sender: int) -> Ring:
        return self.read(Phase.TAGS, sender, "tags", matching.read_tags)

    def common(self) -> Ring:
        common = self.read(Phase.MATCH, self.job.coordinator, "common", matching.read_tags)
        self.rows = len(common)
        return common

    def shapes(self) -> Shapes:
        stated = [
            self.read(Phase.LABELS, seat, "shape", partial(read_shape, self.job.terms, seat))
            for seat in self.job.data_parties
        ]
        return Shapes(self.job.terms, self.rows, stated)

    @property
    def result_hash(self) -> bytes:
        return self.history.word(Phase.SOLVE, self.job.coordinator)

    def _published(self, section: str, decode: Callable[[memoryview], Meaning]) -> Meaning:
        return self.read(Phase.SOLVE, self.job.coordinator, section, decode)

    def result(self, shapes: Shapes) -> Result:
        return self._published(
            "result", partial(result.read_result, self.job, shapes, self.result_hash)
        )

    def centroids(self, shapes: Shapes, found: Result) -> Floats:
        return self._published("centroids", partial(result.read_centroids, self.job, shapes, found))

    def solution(self, shapes: Shapes) -> Solution:
        found = self.result(shapes)
        working = self._published("working", partial(result.read_working, self.job, found))
        return Solution(found, self.centroids(shapes, found), working)
