"""The full audit of a job of format 1."""

from collections.abc import Callable
from functools import partial, reduce

import numpy as np
from msgspec.structs import astuple

from fedlda.audit import agreement
from fedlda.audit.findings import passed
from fedlda.audit.full import Recomputed, Replay
from fedlda.crypto import tags
from fedlda.crypto.keys import derive
from fedlda.errors import BadPayload, Reason, Refusal, blaming
from fedlda.format1 import messages as said
from fedlda.format1 import unmask
from fedlda.format1.unmask import CHECK_COLUMNS, Shapes1
from fedlda.jobs.phases import INITIATOR, Phase
from fedlda.limits import MAX_ROWS
from fedlda.maths.arrays import Floats, Ring
from fedlda.maths.lda import Moments, Projection, discriminants
from fedlda.maths.ring import add_up
from fedlda.maths.shapley import NoShares, contributions
from fedlda.store.reading import Payload
from fedlda.wire import messages
from fedlda.wire.manifest import Layout


class Replay1(Replay):
    def gaps(self) -> list[str]:
        return [
            "Each party's own scatter block, and the initiator's own class sums and counts: in "
            "format 1 they are self-reported, and only checked to be possible."
        ]

    def _payload(self, phase: Phase, sender: int) -> Payload:
        return self.inbox.payload(phase, sender, MAX_ROWS)

    def _read[Meaning](
        self, phase: Phase, sender: int, section: str, decode: Callable[[memoryview], Meaning]
    ) -> Meaning:
        return self._payload(phase, sender).read(self.inbox.me, section, decode)

    def _message[Meaning](
        self, phase: Phase, sender: int, section: str, kind: type[Meaning]
    ) -> Meaning:
        return self._read(phase, sender, section, lambda data: messages.decode(data, kind))

    def repeat(self) -> None:
        job, stage = self.inbox.job, self.inbox.history.stage
        if stage < Phase.MATCH:
            return
        held = (self._read(Phase.TAGS, seat, "tags", _tags) for seat in job.data_parties)
        ours = reduce(lambda common, own: common[tags.locate(own, common)[1]], held)
        if stage == Phase.MATCH:
            return
        theirs = self._read(Phase.MATCH, job.coordinator, "common", _tags)
        self.judge(
            "match",
            np.array_equal(ours, theirs),
            f"The {len(ours):,} common tags are just those that all parties sent.",
            f"The {len(theirs):,} tags sent as common are not the {len(ours):,} that are.",
        )
        if Phase.SOLVE not in self.inbox.history.deadlines:
            return
        stated = [self._message(Phase.LABELS, e, "shape", said.Shape) for e in job.data_parties]
        shapes = Shapes1(len(theirs), stated[INITIATOR].classes, [s.width for s in stated])
        if not shapes.rows or not sum(shapes.widths):
            raise Refusal(Reason.DEGENERATE, "There is nothing to solve.")
        moments, digest = self._scatter(shapes)
        found = discriminants(moments, job.terms.shrinkage)
        projection = found.keeping(moments, job.terms.components, job.terms.min_eigenvalue)
        worth = contributions(moments, shapes.widths)
        self.recomputed = Recomputed(shapes.rows, shapes.classes, shapes.widths, projection, worth)
        if stage > Phase.SOLVE:
            every, kept = found.keeping(moments, None, None), len(projection.eigenvalues)
            self._check_published(shapes, moments, digest, every, kept, worth)

    def _scatter(self, shapes: Shapes1) -> tuple[Moments, bytes]:
        job, sent, readers = self.inbox.job, [], []
        for seat, width in enumerate(shapes.widths):
            layout = Layout.of_matrix(shapes.rows, width + CHECK_COLUMNS)
            readers.append(self._payload(Phase.SUBMIT, seat).stream(self.inbox.me, "rows", layout))
            sums = self._message(Phase.SUBMIT, seat, "sums", said.Sums)
            with blaming(seat):
                sent.append(unmask.check_sums(job, shapes, seat, sums))
        commitment = self.inbox.history.word(Phase.LABELS, INITIATOR)
        opening = unmask.check_opening(job, commitment, sent[INITIATOR].opening)
        pad_key = None if job.terms.clear_labels else derive(opening.seed, "pad")
        work = partial(unmask.multiply, pad_key, job.terms.label_sets * shapes.classes, readers)
        masked = add_up(self.executor.map(work, range(readers[0].layout.segments)))
        found = unmask.unmask(job, shapes, opening, sent, masked)
        self.note_unmasked()
        return found

    def _check_published(
        self,
        shapes: Shapes1,
        moments: Moments,
        digest: bytes,
        every: Projection,
        components: int,
        worth: Floats | NoShares,
    ) -> None:
        job = self.inbox.job

        def published[Meaning](section: str, kind: type[Meaning], digest: bytes) -> Meaning:
            decode = partial(said.opened, job, kind, digest)
            return self._read(Phase.SOLVE, job.coordinator, section, decode)

        result = published("result", said.Result, self.inbox.result_hash)
        centroids = published("centroids", said.Centroids, result.centroids_hash)
        working = published("working", said.Working, result.working_hash)
        self.checks.append(passed("result hash", "The sealed result is the one on the chain."))
        kept = len(result.eigenvalues)
        with blaming(job.coordinator):
            theirs = Projection(
                messages.floats(result.scalings, sum(shapes.widths), kept),
                np.array(result.eigenvalues),
                np.array(result.explained_variance_ratio),
                messages.floats(centroids.values, shapes.classes, kept),
                result.shrinkage,
                result.singular,
            )

        def table(rows: list[said.Contribution]) -> Floats | NoShares:
            reasons = {reason.value: reason for reason in NoShares}
            return reasons.get(result.no_shares or "", np.array(list(map(astuple, rows))))

        self.judge_result(
            working.scatter_digest == digest,
            agreement.same_projection(moments.total, every, components, theirs),
            agreement.same_worth(worth, table(working.contributions))
            and agreement.same_worth(worth, table(result.contributions), steps=0.001),
        )


def _tags(data: memoryview) -> Ring:
    found = messages.ring(data, len(data) // tags.TAG_BYTES, 2)
    if not tags.is_sorted_set(found):
        raise BadPayload(Reason.MALFORMED, "its tags are repeated or out of order")
    return found
