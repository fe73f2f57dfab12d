"""The full audit of a job of format 2."""

from collections.abc import Sequence
from functools import cached_property, partial
from typing import ClassVar

import numpy as np

from fedlda.agents.inbox import Inbox
from fedlda.audit import agreement
from fedlda.audit.full import Replay
from fedlda.compute.tuning import TUNING
from fedlda.errors import blaming
from fedlda.format2 import solve
from fedlda.format2.shapes import Shapes2
from fedlda.format2.submit import read_sums
from fedlda.jobs.phases import Phase
from fedlda.maths.shapley import SHARE, NoShares
from fedlda.protocol import publish
from fedlda.protocol.matching import Match
from fedlda.protocol.sums import Sums
from fedlda.protocol.unmask import Scatter
from fedlda.wire import messages


class Inbox2(Inbox):
    """Reads the messages of format 2 as today's."""

    @cached_property
    def shapes(self) -> Shapes2:
        read = super().shapes
        return Shapes2(read.terms, read.rows, read.stated)

    def sums[Sent: Sums](self, sender: int, kind: type[Sent]) -> Sent:
        return self.read(
            Phase.SUBMIT, sender, "sums", partial(read_sums, self.shapes, sender, kind)
        )


class Replay2(Replay):
    reader: ClassVar[type[Inbox]] = Inbox2

    def check_membership(self) -> None:
        """No limit was stated."""

    def same_coverage(self, ours: Match) -> bool:
        """None was stated."""
        return True

    def _published[Body](self, section: str, kind: type[Body], digest: bytes) -> Body:
        job = self.inbox.job
        read = partial(publish.opened, job, kind, digest)
        return self.inbox.read(Phase.SOLVE, job.coordinator, section, read)

    def solve_again(self, scatter: Scatter, coverage: Sequence[float], published: bool) -> None:
        inbox, job, shapes = self.inbox, self.inbox.job, self.inbox.shapes
        with TUNING.dense_algebra(len(scatter.products)):
            ours = solve.solve(shapes, scatter, inbox.seeds.noise)
        self.note_solution(ours, ours.worth)
        if not published:
            return
        result = self._published("result", solve.Result, inbox.result_hash)
        centroids = self._published("centroids", solve.Centroids, result.centroids_hash)
        working = self._published("working", solve.Working, result.working_hash)
        with blaming(job.coordinator):
            result.check(shapes)
            kept = len(result.eigenvalues)
            means = messages.floats(centroids.values, shapes.classes, kept)
            spread = messages.floats(centroids.spread, kept, kept)
            told = [message.worth.read(job) for message in (working, centroids, result)]

        protected, theirs = job.terms.epsilon is not None, result.projection(shapes, means)
        same = self.same_components(ours, result, theirs)
        if same and job.terms.joint:
            covariance = theirs.scalings.T @ scatter.moments.total @ theirs.scalings
            same = agreement.same_covariance(covariance, spread, 2.0**-10 * protected)
        shown, step = ours.worth, 0.001
        if protected and not isinstance(shown, NoShares):  # participants got only the shares
            shown, step = shown.clip(-1, 2) * (np.arange(4) == SHARE), 0.01
        self.judge_solution(
            working.scatter_digest == ours.digest,
            same,
            agreement.same_worth(ours.worth, told[0])
            and agreement.same_worth(ours.worth, told[1], 0.001)
            and agreement.same_worth(shown, told[2], step),
        )
