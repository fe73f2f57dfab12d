"""The payloads that one member can open, decoded. A fault in one names its sender."""

from collections.abc import Callable
from copy import copy
from functools import cached_property, partial

import numpy as np

from fedlda.jobs.history import History
from fedlda.jobs.identity import Identity
from fedlda.jobs.phases import INITIATOR, Phase
from fedlda.limits import MAX_ROWS
from fedlda.maths.arrays import Flags, Indices, Ring
from fedlda.protocol import matching, publish
from fedlda.protocol.matching import Extent, Seeds
from fedlda.protocol.own_weights import OwnWeights
from fedlda.protocol.publish import Result, Working
from fedlda.protocol.shapes import Shapes, read_shape
from fedlda.protocol.sums import Sums, read_sums
from fedlda.store.blocks import BlockStore, Patience
from fedlda.store.reading import Payload, SectionReader
from fedlda.wire import messages
from fedlda.wire.manifest import Layout


class Inbox:
    """Each value reads what it rests on, so they can be asked for in any order."""

    def __init__(
        self, store: BlockStore, me: Identity, history: History, patience: Patience
    ) -> None:
        self.me, self.job, self.history = me, me.job, history
        self._store, self._patience = store, patience
        self._payloads: dict[tuple[Phase, int], Payload] = {}

    def payload(self, phase: Phase, sender: int, most_rows: int | None = None) -> Payload:
        """Once the rows are matched, their number caps a payload's size."""
        if (phase, sender) not in self._payloads:
            rows = most_rows or (self.extent.rows if phase > Phase.MATCH else MAX_ROWS)
            post = self.history.posts[phase, sender]
            opened = Payload(self._store, self.job, post, self._patience, rows)
            self._payloads[phase, sender] = opened
        return self._payloads[phase, sender]

    def hurried(self) -> Inbox:
        """Another that gives up sooner. What it fetches stays on our node."""
        inbox = copy(self)
        inbox._patience = Patience(self._patience.block / 4, self._patience.payload / 4)
        inbox._payloads = {}
        return inbox

    def read[Meaning](
        self, phase: Phase, sender: int, section: str, decode: Callable[[memoryview], Meaning]
    ) -> Meaning:
        return self.payload(phase, sender).read(self.me, section, decode)

    def matrix(self, phase: Phase, sender: int, section: str, width: int) -> SectionReader:
        layout = Layout.of_matrix(self.shapes.rows, width, self.shapes.bits)
        return self.payload(phase, sender).stream(self.me, section, layout)

    def keys(self) -> list[bytes]:
        return [self.history.word(Phase.JOIN, seat) for seat in self.job.seats]

    def tags(self, sender: int) -> Ring:
        return self.read(Phase.TAGS, sender, "tags", matching.read_tags)

    def held_out(self, tags: int) -> Flags | None:
        if not self.job.terms.holdout:
            return None
        return self.read(Phase.TAGS, INITIATOR, "held out", partial(messages.flags, count=tags))

    def waives(self, participant: int) -> bool:
        return self.read(Phase.TAGS, participant, "waiver", bytes) == b"\1"

    def _from_coordinator[Meaning](
        self, phase: Phase, section: str, decode: Callable[..., Meaning], *given: object
    ) -> Meaning:
        return self.read(phase, self.job.coordinator, section, partial(decode, *given))

    @cached_property
    def extent(self) -> Extent:
        return self._from_coordinator(Phase.MATCH, "extent", partial(messages.decode, kind=Extent))

    @cached_property
    def coverage(self) -> list[float]:
        """The fraction of the initiator's IDs that each data party holds."""
        return self._from_coordinator(Phase.MATCH, "coverage", matching.read_coverage, self.job)

    def indices(self, seat: int) -> Indices:
        return self._from_coordinator(
            Phase.MATCH, f"rows {seat}", matching.read_indices, self.extent
        )

    def held(self, seat: int) -> Flags:
        """Which of the training rows a data party holds."""
        if not self.job.terms.keep_unmatched:
            return np.ones(self.extent.training, bool)
        return self.indices(seat)[: self.extent.training] >= 0

    @cached_property
    def seeds(self) -> Seeds:
        words = self.history.posts[Phase.MATCH, self.job.coordinator].words
        return self._from_coordinator(Phase.MATCH, "seeds", matching.read_seeds, self.job, words)

    @cached_property
    def shapes(self) -> Shapes:
        terms, rows = self.job.terms, self.extent.training
        stated = [
            self.read(Phase.LABELS, seat, "shape", partial(read_shape, terms, rows, seat))
            for seat in self.job.data_parties
        ]
        return Shapes(terms, rows, stated)

    def sums[Sent: Sums](self, sender: int, kind: type[Sent]) -> Sent:
        return self.read(
            Phase.SUBMIT, sender, "sums", partial(read_sums, self.shapes, sender, kind)
        )

    @property
    def result_hash(self) -> bytes:
        return self.history.word(Phase.SOLVE, self.job.coordinator)

    @cached_property
    def result(self) -> Result:
        read = partial(publish.read_result, self.job, self.shapes, self.result_hash)
        return self._from_coordinator(Phase.SOLVE, "result", read)

    @cached_property
    def own_weights(self) -> OwnWeights:
        read = partial(publish.read_centroids, self.job, self.shapes, self.result)
        return self._from_coordinator(Phase.SOLVE, "centroids", read)

    @cached_property
    def working(self) -> Working:
        read = partial(publish.read_working, self.job, self.result)
        return self._from_coordinator(Phase.SOLVE, "working", read)
